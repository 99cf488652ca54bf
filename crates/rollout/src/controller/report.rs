//! Writes a status, and records the Event that the change deserves.

use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt, core::object::HasStatus};
use serde::Serialize;
use windlass_api::navarchos::{NodeReplacement, NodeReplacementStatus};
use windlass_conditions::{StandardStatus, Summary};
use windlass_runtime::{Cache, Cacheable, Events, StatusWriter};

use super::inventory::Inventory;
use crate::marks::RETRY;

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

/// Gives exactly this version of the replacement that status.
pub(super) async fn report(
    inventory: &Inventory,
    replacement: &NodeReplacement,
    next: NodeReplacementStatus,
) -> kube::Result<()> {
    write(
        &inventory.replacements,
        &inventory.events,
        replacement,
        next,
    )
    .await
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
