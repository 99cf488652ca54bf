//! What the evicted pods leave to wait for: their volumes, and their successors.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use windlass_api::navarchos::{Work, WorkloadRecord};
use windlass_health::{
    allocation::{AllocVolumes, Judge, State, Verdict as Health},
    explain_pods,
};
use windlass_runtime::Key;

use super::{observe::Observed, plan::Planned};
use crate::{
    controller::{
        Inventory,
        verdict::{Verdict, until},
        workloads::Standing,
    },
    drain::Record,
    objects::{borrowed, has_finished, is_deleting, uid},
    text::listing,
};

/// Adds the workloads and volumes of the pods that the drain has newly found. They are written
/// with those pods, and so before their eviction.
pub(super) async fn note_dependents(
    inventory: &Inventory,
    work: &mut Work,
    record: &Record,
    pods: &[&Pod],
) -> kube::Result<()> {
    for &pod in pods {
        let is_new = work.evictions.iter().all(|known| known.uid != uid(pod));
        if !is_new
            || record
                .targets
                .iter()
                .all(|target| target.pod.uid != uid(pod))
        {
            continue;
        }
        for volume in csi_volumes(inventory, pod) {
            if !work.volumes.contains(&volume) {
                work.volumes.push(volume);
            }
        }
        if !has_finished(pod)
            && !is_deleting(pod)
            && let Some(workload) = inventory.workloads.of(pod).await?
            && work.workloads.iter().all(|known| known.uid != workload.uid)
        {
            work.workloads.push(workload);
        }
    }
    Ok(())
}

/// The evicted pods' volumes that the node still has, apart from those of a pod that stays.
pub(super) fn still_attached(
    inventory: &Inventory,
    work: &Work,
    node: &str,
    pods: &[&Pod],
) -> BTreeSet<String> {
    let in_use: BTreeSet<_> = pods
        .iter()
        .flat_map(|pod| csi_volumes(inventory, pod))
        .collect();
    let attachments = inventory.attachments_by_node.get(node);
    let attached = attachments
        .iter()
        .filter_map(|attachment| attachment.spec.source.persistent_volume_name.clone());
    attached
        .filter(|volume| work.volumes.contains(volume) && !in_use.contains(volume))
        .collect()
}

fn csi_volumes(inventory: &Inventory, pod: &Pod) -> Vec<String> {
    let claims: Vec<_> = AllocVolumes::claim_names(pod)
        .filter_map(|name| inventory.claims.get(&Key::beside(pod, name)))
        .collect();
    let names = claims
        .iter()
        .filter_map(|claim| claim.spec.as_ref()?.volume_name.as_ref());
    let volumes: Vec<_> = names
        .filter_map(|name| inventory.volumes.get(&Key::cluster(name)))
        .collect();
    let stubs = AllocVolumes::of(pod, borrowed(&claims), borrowed(&volumes)).csi_volumes;
    stubs.into_values().map(|stub| stub.volume_id).collect()
}

impl Observed<'_> {
    /// Waits until each workload is as healthy as it was, or has shrunk to fit.
    pub(super) fn recover(&self) -> Planned {
        let (recovery, deadline) = (&self.procedure().recovery, self.deadline());
        let judge = Judge::new(
            Duration::from_secs(recovery.min_healthy_seconds.into()),
            deadline,
        );
        let (mut wake, mut ailing) = (deadline, Vec::new());
        for (record, standing) in self
            .work
            .workloads
            .iter()
            .zip(&self.standings)
            .filter(|_| !recovery.disabled)
        {
            let mut healthy = 0;
            for pod in &standing.pods {
                match judge.verdict(&State::of(pod), self.now) {
                    Health::Healthy => healthy += 1,
                    Health::Pending { look_again, .. } => wake = wake.min(look_again),
                    Health::Unhealthy(_) => {}
                }
            }
            if healthy < record.ready.min(standing.desired) {
                ailing.push(ailment(record, standing, healthy));
            }
        }
        if ailing.is_empty() {
            self.complete()
        } else if self.now >= deadline {
            self.fail(
                "NotRecovered",
                format!("not recovered in time: {}", listing(ailing)),
            )
        } else {
            let verdict =
                Verdict::waiting("Recovering", format!("waiting for {}", listing(ailing)));
            self.report(self.work.clone(), &verdict, Some(until(wake, self.now)))
        }
    }
}

fn ailment(record: &WorkloadRecord, standing: &Standing, healthy: u32) -> String {
    let WorkloadRecord {
        kind,
        namespace,
        name,
        ..
    } = record;
    let needed = record.ready.min(standing.desired);
    let mut pods = borrowed(&standing.pods);
    pods.sort_by_key(|pod| pod.name_any());
    let cause = explain_pods(pods)
        .map(|why| why.to_string())
        .or_else(|| standing.complaint.clone());
    let cause = cause.unwrap_or_else(|| {
        let is_short = standing.pods.len() < needed as usize;
        if is_short {
            "a pod has yet to be created"
        } else {
            "a pod hasn't been ready for long enough"
        }
        .into()
    });
    format!("{kind} {namespace}/{name} ({healthy} of {needed} pods are healthy; {cause})")
}
