//! Writes a status, and records the Event that the change deserves.

use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt, core::object::HasStatus};
use serde::Serialize;
use windlass_api::navarchos::{NodeReplacement, NodeReplacementStatus, Phase};
use windlass_conditions::{StandardStatus, Summary};
use windlass_runtime::{Cache, Cacheable, Events, StatusWriter};

use super::{inventory::Inventory, timeline};
use crate::{
    marks::RETRY,
    status::{Merge, ReplacementResult, WrittenOnce},
};

/// The replacement's status, with this summary of its present generation.
pub(super) fn status_saying(
    replacement: &NodeReplacement,
    summary: &Summary,
    now: Timestamp,
) -> NodeReplacementStatus {
    let mut status = replacement.status.clone().unwrap_or_default();
    status.observed_uid = replacement.uid();
    summary.write_status(&mut status, replacement.metadata.generation, now);
    status
}

/// The status of a replacement that is done.
pub(super) fn completed(
    replacement: &NodeReplacement,
    summary: &Summary,
    now: Timestamp,
) -> Result<NodeReplacementStatus, WrittenOnce> {
    let result = ReplacementResult {
        phase: Some(Phase::Completed),
        completion_timestamp: Some(now),
        failed_pods: Some(Vec::new()),
        ..ReplacementResult::default()
    };
    result.merge(&status_saying(replacement, summary, now), now)
}

/// Gives exactly this version of the replacement that status, and tells its node what has changed.
pub(super) async fn report(
    inventory: &Inventory,
    replacement: &NodeReplacement,
    next: NodeReplacementStatus,
) -> kube::Result<()> {
    let entries = timeline::entries(replacement, &next);
    write(
        &inventory.replacements,
        &inventory.events,
        replacement,
        next,
    )
    .await?;
    let node_uid = replacement.node_uid().unwrap_or_default();
    if let Some(node) = inventory.node(&replacement.spec.node_name, node_uid) {
        for entry in entries {
            entry.record(&inventory.events, &node);
        }
    }
    Ok(())
}

pub(super) async fn write<K>(
    cache: &Cache<K>,
    events: &Events,
    object: &K,
    mut next: K::Status,
) -> kube::Result<()>
where
    K: Cacheable<DynamicType = ()> + HasStatus,
    K::Status: Clone + Default + Serialize + StandardStatus,
{
    let (writer, summary) = (
        StatusWriter::for_cache(cache),
        Summary::read(next.conditions_mut()),
    );
    let replace = |status: &mut K::Status| *status = next;
    match summary {
        Some(summary) => writer.report(object, &summary, events, replace).await?,
        None => writer.compare_and_swap(object, replace).await?,
    };
    Ok(())
}

/// The value of the annotation by which a person asks for another attempt.
pub(super) fn retry_request(object: &impl Resource) -> Option<String> {
    object.annotations().get(RETRY).cloned()
}
