//! Reads and makes the inventory in which a status lists the objects of a set. No I/O.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::ObjectReference;
use windlass_api::steps::{ObjectGroup, StepStatus};

use crate::{reference::ObjectSet, wanted::WantedObject};

/// The `fieldsHash` of a group of which something is applied, but not known to be all.
pub(crate) const PARTLY_APPLIED: &str = "-";

/// The members of each group of the inventory, in its order.
pub(crate) fn groups(members: &[WantedObject]) -> impl Iterator<Item = &[WantedObject]> {
    members.chunk_by(|a, b| a.group_key() == b.group_key())
}

/// A group that `earlier` has too keeps its `fieldsHash`.
pub(crate) fn of(members: &[WantedObject], earlier: &[ObjectGroup]) -> Vec<ObjectGroup> {
    let key = |own: &ObjectGroup| {
        (
            own.api_version.clone(),
            own.kind.clone(),
            own.namespace.clone(),
            own.keep,
        )
    };
    let hashes: HashMap<_, _> = earlier
        .iter()
        .map(|own| (key(own), &own.fields_hash))
        .collect();
    let listed = groups(members).map(|members| {
        let (first, mut group) = (&members[0], ObjectGroup::default());
        (group.api_version, group.kind) = (first.gvk.api_version(), first.gvk.kind.clone());
        (group.namespace, group.keep) = (first.namespace.clone(), first.policy.keep);
        group.fields_hash = hashes
            .get(&key(&group))
            .copied()
            .cloned()
            .unwrap_or_default();
        for member in members {
            group.push(&member.name);
        }
        group
    });
    listed.collect()
}

/// An inventory stores no UIDs. The reference gets an empty UID if the object may have been applied.
pub(crate) fn reference(group: &ObjectGroup, name: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some(group.api_version.clone()),
        kind: Some(group.kind.clone()),
        namespace: group.namespace.clone(),
        name: Some(name.into()),
        uid: (!group.fields_hash.is_empty()).then(String::new),
        ..ObjectReference::default()
    }
}

/// The status's object, or those of its inventory, each with whether it is kept.
pub(crate) fn with_keep(status: &StepStatus) -> impl Iterator<Item = (ObjectReference, bool)> {
    let groups = status.inventory.iter();
    let listed = groups.flat_map(|group| {
        group
            .names()
            .map(|name| (reference(group, name), group.keep))
    });
    (status
        .object_ref
        .clone()
        .map(|own| (own, status.keep))
        .into_iter())
    .chain(listed)
}

pub(crate) fn references(status: &StepStatus) -> impl Iterator<Item = ObjectReference> {
    with_keep(status).map(|(reference, _)| reference)
}

/// Takes the objects that others have out of a status.
pub(crate) fn give_up(status: &mut StepStatus, others: &ObjectSet) {
    status.object_ref.take_if(|own| others.contains(own));
    status.inventory.retain_mut(|group| {
        let kind = reference(group, "");
        let named = |name: &str| ObjectReference {
            name: Some(name.into()),
            ..kind.clone()
        };
        group.retain(|name| !others.contains(&named(name)))
    });
}
