//! The recovery gate: the evicted pods' workloads must be as healthy as they were. No I/O.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use windlass_api::navarchos::{Recovery, WorkloadRecord};
use windlass_conditions::Summary;
use windlass_health::{
    allocation::{Judge, State, Verdict},
    explain_pods,
};

use crate::{objects::borrowed, text::listing, workloads::Standing};

/// What a gate still waits for.
pub(crate) struct Shortfall {
    /// One description for each workload.
    pub(crate) ailing: Vec<String>,
    /// When to look again if no pod changes.
    pub(crate) wake: Timestamp,
}

impl Shortfall {
    /// Compares each workload of the record with its standing.
    pub(crate) fn of(
        workloads: &[WorkloadRecord],
        standings: &[Standing],
        is_restored: bool,
        recovery: &Recovery,
        deadline: Timestamp,
        now: Timestamp,
    ) -> Self {
        let judge = Judge::new(
            Duration::from_secs(recovery.min_healthy_seconds.into()),
            deadline,
        );
        let (mut wake, mut ailing) = (deadline, Vec::new());
        let workloads = workloads.iter().zip(standings);
        for (record, standing) in workloads.filter(|_| !recovery.disabled) {
            let mut healthy = 0;
            for pod in &standing.pods {
                match judge.verdict(&State::of(pod), now) {
                    Verdict::Healthy => healthy += 1,
                    Verdict::Pending { look_again, .. } => wake = wake.min(look_again),
                    Verdict::Unhealthy(_) => {}
                }
            }
            if healthy < record.ready.min(standing.desired) {
                ailing.push(ailment(record, standing, healthy));
            } else if is_restored && !standing.exists && record.ready > 0 && now < deadline {
                ailing.push(describe(record, "it is yet to be restored"));
            }
        }
        Self { ailing, wake }
    }

    /// Why the node isn't complete. It is stalled if the time is up.
    pub(crate) fn summary(&self, is_overdue: bool) -> Option<Summary> {
        let ailing = listing(&self.ailing);
        (!self.ailing.is_empty()).then(|| {
            if is_overdue {
                Summary::stalled("NotRecovered", format!("not recovered in time: {ailing}"))
            } else {
                Summary::waiting("Recovering", format!("waiting for {ailing}"))
            }
        })
    }
}

pub(crate) fn describe(record: &WorkloadRecord, state: &str) -> String {
    format!(
        "{} {}/{} ({state})",
        record.kind, record.namespace, record.name
    )
}

fn ailment(record: &WorkloadRecord, standing: &Standing, healthy: u32) -> String {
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
    describe(
        record,
        &format!("{healthy} of {needed} pods are healthy; {cause}"),
    )
}
