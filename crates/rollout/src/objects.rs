//! Questions about built-in objects.

use std::sync::Arc;

use k8s_openapi::{
    api::core::v1::{Node, Pod},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{Resource, ResourceExt};

pub(crate) fn uid(object: &impl Resource) -> &str {
    object.meta().uid.as_deref().unwrap_or_default()
}

pub(crate) fn is_deleting(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

pub(crate) fn controller(object: &impl Resource) -> Option<&OwnerReference> {
    object
        .owner_references()
        .iter()
        .find(|owner| owner.controller == Some(true))
}

/// Reads a field that is optional in only some of k8s-openapi's versions.
pub(crate) fn optional<T>(field: impl Into<Option<T>>) -> Option<T> {
    field.into()
}

pub(crate) fn borrowed<K>(objects: &[Arc<K>]) -> Vec<&K> {
    objects.iter().map(AsRef::as_ref).collect()
}

pub(crate) fn has_finished(pod: &Pod) -> bool {
    matches!(
        pod.status
            .as_ref()
            .and_then(|status| status.phase.as_deref()),
        Some("Succeeded" | "Failed")
    )
}

pub(crate) fn is_pod_ready(pod: &Pod) -> bool {
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub(crate) fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().and_then(|spec| spec.unschedulable) == Some(true)
}

#[cfg(feature = "controller")]
pub(crate) fn is_node_ready(node: &Node) -> bool {
    let mut conditions = node
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

#[cfg(feature = "controller")]
pub(crate) fn node_name(pod: &Pod) -> Option<&str> {
    pod.spec
        .as_ref()?
        .node_name
        .as_deref()
        .filter(|name| !name.is_empty())
}

/// Whether the pod is meant to keep running, as opposed to running to completion.
#[cfg(feature = "controller")]
pub(crate) fn restarts_always(pod: &Pod) -> bool {
    pod.spec
        .as_ref()
        .and_then(|spec| spec.restart_policy.as_deref())
        == Some("Always")
}

/// Whether a custom resource controls the pod, and can be expected to replace it.
#[cfg(feature = "controller")]
pub(crate) fn has_custom_controller(pod: &Pod) -> bool {
    restarts_always(pod) && controller(pod).is_some_and(is_custom)
}

/// The group of a custom resource must have a dot. Those of the built-in workloads have none.
#[cfg(feature = "controller")]
pub(crate) fn is_custom(owner: &OwnerReference) -> bool {
    owner.api_version.contains('.')
}
