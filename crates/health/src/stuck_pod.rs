//! Finds the pod behind a `StatefulSet` update that will never finish by itself.

use std::fmt;

use k8s_openapi::api::{
    apps::v1::{StatefulSet, StatefulSetSpec},
    core::v1::Pod,
};

use crate::{
    Explanation, Problem,
    meta::{controls, is_terminating},
    pod::has_finished,
};

/// A broken pod of an old revision that holds up its `StatefulSet`. Its message gives the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StuckPod {
    /// The pod's name.
    pub pod: String,
    /// The revision that it was made from.
    pub revision: String,
    /// What is wrong with it.
    pub problem: Problem,
}

impl fmt::Display for StuckPod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            pod,
            revision,
            problem,
        } = self;
        write!(
            f,
            "pod {pod} of the old revision {revision} blocks the update ({problem}); \
             delete that pod to have it recreated from the new revision"
        )
    }
}

/// Names the old, broken pod that keeps a `StatefulSet` from updating.
///
/// The controller replaces no pod until all are ready, so fixing a bad template doesn't fix the pod
/// that was made from it. Only pods that the set controls by UID are considered, and only those
/// that deleting would help.
pub fn stuck_pod<'a>(
    set: &StatefulSet,
    pods: impl IntoIterator<Item = &'a Pod>,
) -> Option<StuckPod> {
    // Newer Kubernetes versions make `spec` required, and this conversion accepts both types.
    let spec = Option::<&StatefulSetSpec>::from(&set.spec)?;
    let status = set
        .status
        .as_ref()
        .filter(|s| s.observed_generation == set.metadata.generation)?;
    let update_revision = status.update_revision.as_ref()?;
    let rolling = spec
        .update_strategy
        .as_ref()
        .and_then(|s| s.rolling_update.as_ref());
    let first_ordinal = spec.ordinals.as_ref().and_then(|o| o.start).unwrap_or(0);
    let first_updated =
        first_ordinal.saturating_add(rolling.and_then(|r| r.partition).unwrap_or(0));

    let mut broken: Vec<_> = pods
        .into_iter()
        .filter(|pod| controls(set, *pod) && !is_terminating(*pod))
        // The controller does replace a pod that has ended.
        .filter(|pod| !has_finished(pod))
        .filter_map(|pod| {
            let revision = pod
                .metadata
                .labels
                .as_ref()?
                .get("controller-revision-hash")?;
            let explanation = Explanation::of(pod)?;
            let ordinal: i32 = explanation.pod.rsplit('-').next()?.parse().ok()?;
            Some((ordinal, revision, explanation))
        })
        .collect();
    broken.sort_by_key(|(ordinal, ..)| *ordinal);

    // With parallel management the controller is waiting for the new pod, not for an old one.
    let parallel = spec.pod_management_policy.as_deref() == Some("Parallel");
    if parallel
        && broken
            .iter()
            .any(|(_, revision, _)| *revision == update_revision)
    {
        return None;
    }
    let (_, revision, Explanation { pod, problem }) = broken
        .into_iter()
        .find(|(ordinal, revision, _)| *revision != update_revision && *ordinal >= first_updated)?;
    Some(StuckPod {
        pod,
        revision: revision.clone(),
        problem,
    })
}
