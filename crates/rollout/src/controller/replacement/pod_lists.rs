//! Between a drain and the pod lists of a replacement's status.

use windlass_api::navarchos::{EvictionRecord, NodeReplacement, NodeReplacementStatus, PodReason};
use windlass_conditions::{READY, Summary};

use crate::{
    drain::{Outcome, PodRef, Progress, Record, Target},
    status::ReplacementResult,
};

/// Whether the drain's first look at the node is recorded.
pub(super) fn has_begun(replacement: &NodeReplacement) -> bool {
    replacement.work().is_some()
        && replacement
            .status
            .as_ref()
            .is_some_and(|status| status.node_pods.is_some())
}

/// Whether `next` only says which pods have left and what the rest wait for, which a restart finds out again.
pub(super) fn is_mere_progress(
    stored: &NodeReplacementStatus,
    next: &NodeReplacementStatus,
) -> bool {
    let facts = |status: &NodeReplacementStatus| {
        let reason = Summary::read(&status.conditions)?.reason;
        let mut facts = status.clone();
        (facts.evicted_pods, facts.evicted_pods_count) = Default::default();
        (facts.failed_pods, facts.failed_pods_count) = Default::default();
        facts.conditions.retain(|own| own.type_ != READY);
        matches!(&*reason, "Draining" | "DrainBlocked").then_some(facts)
    };
    stored != next && facts(stored).is_some_and(|own| Some(own) == facts(next))
}

pub(super) fn record(replacement: &NodeReplacement) -> Option<Record> {
    let work = replacement.work().filter(|_| has_begun(replacement))?;
    let target = |stored: &EvictionRecord| Target {
        pod: PodRef {
            namespace: stored.namespace.clone(),
            name: stored.name.clone(),
            uid: stored.uid.clone(),
        },
        controller: stored.controller.clone(),
        tolerates_cordon: stored.tolerates_cordon,
        late: stored.late,
    };
    Some(Record::new(
        work.since.0,
        work.evictions.iter().map(target).collect(),
    ))
}

pub(super) fn evictions(record: &Record) -> Vec<EvictionRecord> {
    let store = |target: &Target| {
        EvictionRecord::builder()
            .namespace(target.pod.namespace.clone())
            .name(target.pod.name.clone())
            .uid(target.pod.uid.clone())
            .maybe_controller(target.controller.clone())
            .tolerates_cordon(target.tolerates_cordon)
            .late(target.late)
            .build()
    };
    record.targets.iter().map(store).collect()
}

pub(super) fn result(
    replacement: &NodeReplacement,
    progress: &Progress,
    record: &Record,
) -> ReplacementResult {
    let untargeted = progress
        .ignored
        .iter()
        .map(|(pod, _)| pod)
        .chain(progress.refused.iter().map(|(pod, _)| pod));
    let all: Vec<_> = record
        .targets
        .iter()
        .map(|target| &target.pod)
        .chain(untargeted)
        .collect();
    // Bare names, as Navarchos wrote them, unless that would merge the pods of two namespaces.
    let name = |pod: &PodRef| match all.iter().find(|first| first.name == pod.name) {
        Some(first) if first.namespace != pod.namespace => pod.to_string(),
        _ => pod.name.clone(),
    };
    let has_timed_out = progress.outcome == Outcome::TimedOut;
    let stuck = progress
        .waiting
        .iter()
        .filter(|(_, wait)| has_timed_out || wait.is_blocked());
    let refused = progress
        .refused
        .iter()
        .map(|(pod, why)| PodReason::new(name(pod), why.to_string()));
    let is_first = replacement
        .status
        .as_ref()
        .is_none_or(|status| status.node_pods.is_none());
    ReplacementResult {
        node_pods: is_first.then(|| all.iter().map(|pod| name(pod)).collect()),
        evicted_pods: progress.drained.iter().map(name).collect(),
        ignored_pods: Some(
            progress
                .ignored
                .iter()
                .map(|(pod, why)| PodReason::new(name(pod), why.to_string()))
                .collect(),
        ),
        failed_pods: Some(
            refused
                .chain(stuck.map(|(pod, why)| PodReason::new(name(pod), why.to_string())))
                .collect(),
        ),
        ..ReplacementResult::default()
    }
}
