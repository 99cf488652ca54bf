//! Questions about built-in objects.

use std::sync::Arc;

#[cfg(feature = "controller")]
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::OwnerReference};

/// Reads a field that is optional in only some of k8s-openapi's versions.
pub(crate) fn optional<T>(field: impl Into<Option<T>>) -> Option<T> {
    field.into()
}

pub(crate) fn borrowed<K>(objects: &[Arc<K>]) -> Vec<&K> {
    objects.iter().map(AsRef::as_ref).collect()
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
    restarts_always(pod) && windlass_health::meta::controller(pod).is_some_and(is_custom)
}

/// The group of a custom resource must have a dot. Those of the built-in workloads have none.
#[cfg(feature = "controller")]
pub(crate) fn is_custom(owner: &OwnerReference) -> bool {
    owner.api_version.contains('.')
}
