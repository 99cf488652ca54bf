//! Questions about built-in objects.

use std::sync::Arc;

use k8s_openapi::{
    api::core::v1::{Pod, Volume},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference},
};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};

/// Reads a field that is optional in only some of k8s-openapi's versions.
pub(crate) fn optional<T>(field: impl Into<Option<T>>) -> Option<T> {
    field.into()
}

pub(crate) fn borrowed<K>(objects: &[Arc<K>]) -> Vec<&K> {
    objects.iter().map(AsRef::as_ref).collect()
}

/// Whether the pod is meant to keep running, as opposed to running to completion.
pub(crate) fn restarts_always(pod: &Pod) -> bool {
    pod.spec
        .as_ref()
        .and_then(|spec| spec.restart_policy.as_deref())
        == Some("Always")
}

/// Whether a custom resource controls the pod, and can be expected to replace it.
pub(crate) fn has_custom_controller(pod: &Pod) -> bool {
    restarts_always(pod) && windlass_health::meta::controller(pod).is_some_and(is_custom)
}

/// The group of a custom resource must have a dot. Those of the built-in workloads have none.
pub(crate) fn is_custom(owner: &OwnerReference) -> bool {
    owner.api_version.contains('.')
}

/// An absent or malformed selector selects nothing, and an empty one everything.
pub(crate) fn selects(selector: Option<&LabelSelector>, pod: &Pod) -> bool {
    selector
        .and_then(|selector| Selector::try_from(selector.clone()).ok())
        .is_some_and(|selector| selector.matches(pod.labels()))
}

/// The ID of an in-tree disk that the pod names itself, without a claim.
pub(crate) fn inline_disk_id(volume: &Volume) -> Option<&String> {
    let ids = [
        (volume.aws_elastic_block_store.as_ref()).map(|disk| &disk.volume_id),
        volume.azure_disk.as_ref().map(|disk| &disk.disk_uri),
        volume.cinder.as_ref().map(|disk| &disk.volume_id),
        (volume.gce_persistent_disk.as_ref()).map(|disk| &disk.pd_name),
        volume.portworx_volume.as_ref().map(|disk| &disk.volume_id),
        volume.vsphere_volume.as_ref().map(|disk| &disk.volume_path),
    ];
    ids.into_iter().flatten().next()
}
