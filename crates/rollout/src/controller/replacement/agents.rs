//! The node's own agents: each `DaemonSet` that had a ready pod on it must have one again.

use std::sync::Arc;

use k8s_openapi::{
    api::{
        apps::v1::DaemonSetSpec,
        core::v1::{Node, Pod, PodSpec},
    },
    jiff::Timestamp,
};
use windlass_api::navarchos::{Work, WorkloadRecord};
use windlass_cluster::selects_node;
use windlass_health::{allocation::State, explain_pods, meta::is_terminating, pod};

use crate::{
    controller::{cordon::UnverifiedJob, inventory::Inventory},
    objects::{borrowed, optional},
    recovery::describe,
    workloads::{add_new, controller_record, is_same, named},
};

/// The reason of a node that failed at this gate.
pub(super) const NOT_READY: &str = "DaemonSetPodsNotReady";

/// Adds the `DaemonSet` objects that have a ready pod on the node, or had one before an earlier Job.
pub(super) fn note(work: &mut Work, node: &Node, pods: &[&Pod]) {
    let ready = pods.iter().filter(|pod| pod::is_ready(pod));
    let owners = ready.filter_map(|pod| controller_record(pod));
    let earlier = UnverifiedJob::on(node)
        .into_iter()
        .flat_map(|job| job.daemon_sets);
    for record in owners
        .filter(|owner| owner.kind == "DaemonSet")
        .chain(earlier)
    {
        add_new(&mut work.daemon_sets, record);
    }
}

/// A `DaemonSet` that should have a ready pod on the node.
pub(super) struct Agent {
    record: WorkloadRecord,
    /// Its pods there that aren't being deleted.
    pods: Vec<Arc<Pod>>,
    /// For how many seconds its pod may still show as ready after it has broken.
    pub(super) probe_delay: u32,
}

/// The longest that a readiness probe with Kubernetes' default settings takes to fail.
const DEFAULT_PROBE_DELAY: u32 = 31;

/// The longest that one of the pod's readiness probes takes to fail, in seconds.
fn probe_delay(pod: &PodSpec) -> u32 {
    let containers = pod
        .containers
        .iter()
        .chain(pod.init_containers.iter().flatten());
    let delays = containers.filter_map(|container| {
        let probe = container.readiness_probe.as_ref()?;
        let timeout = probe.timeout_seconds.unwrap_or(1);
        let period = probe.period_seconds.unwrap_or(10).max(timeout);
        Some(
            period
                .saturating_mul(probe.failure_threshold.unwrap_or(3))
                .saturating_add(timeout),
        )
    });
    delays.max().unwrap_or(0).unsigned_abs()
}

/// Those of the record, less the ones that are deleted or no longer select the node.
pub(super) fn observe(
    inventory: &Inventory,
    work: &Work,
    node: &Node,
    pods: &[Arc<Pod>],
) -> Vec<Agent> {
    let agent = |record: &WorkloadRecord| {
        let is_its = |pod: &&Arc<Pod>| {
            !is_terminating(&***pod)
                && controller_record(pod).is_some_and(|owner| is_same(&owner, record))
        };
        let pods: Vec<_> = pods.iter().filter(is_its).cloned().collect();
        let set = named(&inventory.daemon_sets, record);
        let template = set.as_ref().and_then(|set| {
            optional::<&DaemonSetSpec>(&set.spec)?
                .template
                .spec
                .as_ref()
        });
        let is_wanted = record.custom || template.is_some_and(|pod| selects_node(pod, node));
        (is_wanted || !pods.is_empty()).then(|| Agent {
            record: record.clone(),
            pods,
            probe_delay: template.map_or(DEFAULT_PROBE_DELAY, probe_delay),
        })
    };
    work.daemon_sets.iter().filter_map(agent).collect()
}

impl Agent {
    pub(super) fn ready_since(&self) -> Option<Timestamp> {
        self.pods
            .iter()
            .filter_map(|pod| State::of(pod).ready_since)
            .min()
    }

    pub(super) fn ailment(&self) -> String {
        let cause = match explain_pods(borrowed(&self.pods)) {
            Some(why) => why.to_string(),
            None if self.pods.is_empty() => "it has no pod on the node".into(),
            None => "its pod hasn't been ready for long enough".into(),
        };
        describe(&self.record, &cause)
    }
}
