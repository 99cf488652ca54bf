//! Whether a pod could run on another node.

use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use kube::ResourceExt;
use windlass_cluster::{can_mount, selects_node, selects_replicas, tolerates};
use windlass_health::pod::claim_names;

use super::surroundings::{Surroundings, find};

/// Whether no node but `node` could ever take the pod's replacement.
///
/// Room doesn't count, and neither do cordons and readiness: those pass, or an autoscaler mends them.
pub(crate) fn is_tied_to(node: &str, pod: &Pod, around: &Surroundings) -> bool {
    has_no_other(node, pod, around, |_, _| true)
}

/// The same, for as long as a pod like it still runs on `node`.
pub(super) fn cannot_overlap(node: &str, pod: &Pod, around: &Surroundings) -> bool {
    has_no_other(node, pod, around, |home, other| {
        may_stand_beside(pod, home, other)
    })
}

fn has_no_other(
    node: &str,
    pod: &Pod,
    around: &Surroundings,
    suits: impl Fn(&Node, &Node) -> bool,
) -> bool {
    let (Some(spec), Some(home)) = (&pod.spec, find(&around.nodes, None, node)) else {
        return true;
    };
    let volumes: Vec<_> = claim_names(pod)
        .filter_map(|name| find(&around.claims, pod.metadata.namespace.as_deref(), name))
        .filter_map(|claim| claim.spec.as_ref()?.volume_name.as_deref())
        .filter_map(|name| find(&around.volumes, None, name))
        .collect();
    !around.nodes.iter().any(|other| {
        other.metadata.name != home.metadata.name
            && selects_node(spec, other)
            && lasting_taints(other).all(|taint| tolerates(spec, taint))
            && volumes.iter().all(|volume| can_mount(other, volume))
            && suits(home, other)
    })
}

fn lasting_taints(node: &Node) -> impl Iterator<Item = &Taint> {
    let taints = node
        .spec
        .iter()
        .flat_map(|spec| spec.taints.iter().flatten());
    taints.filter(|taint| {
        taint.effect != "PreferNoSchedule" && !taint.key.starts_with("node.kubernetes.io/")
    })
}

/// Whether the pod's required affinity and anti-affinity to its own kind allow `other`, with one on `home`.
fn may_stand_beside(pod: &Pod, home: &Node, other: &Node) -> bool {
    let affinity = pod.spec.as_ref().and_then(|spec| spec.affinity.as_ref());
    let apart = affinity.and_then(|own| {
        own.pod_anti_affinity
            .as_ref()?
            .required_during_scheduling_ignored_during_execution
            .as_ref()
    });
    let together = affinity.and_then(|own| {
        own.pod_affinity
            .as_ref()?
            .required_during_scheduling_ignored_during_execution
            .as_ref()
    });
    [(apart, false), (together, true)]
        .into_iter()
        .all(|(terms, must_share)| {
            let mut own = terms
                .into_iter()
                .flatten()
                .filter(|term| selects_replicas(term, pod));
            own.all(|term| {
                let domain = home.labels().get(&term.topology_key);
                domain.is_none() || (domain == other.labels().get(&term.topology_key)) == must_share
            })
        })
}

/// Whether the scheduler would put the pod on a cordoned node.
pub(super) fn tolerates_cordon(pod: &Pod) -> bool {
    pod.spec
        .as_ref()
        .is_some_and(windlass_cluster::tolerates_cordon)
}
