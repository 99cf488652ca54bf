//! Reads a claim that has a pool as its data source.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, TypedObjectReference};
use kube::Resource;
use windlass_api::pvpool::Pool;
use windlass_health::meta;
use windlass_runtime::Key;

use crate::{handover, marks};

pub(crate) fn reference(claim: &PersistentVolumeClaim) -> Option<&TypedObjectReference> {
    let source = claim.spec.as_ref()?.data_source_ref.as_ref()?;
    (source.kind == Pool::kind(&()) && *source.api_group.as_ref()? == Pool::group(&()))
        .then_some(source)
}

/// The pool that the claim names. It is always in the claim's own namespace.
pub(crate) fn pool(claim: &PersistentVolumeClaim) -> Option<Key> {
    Some(Key::beside(claim, &reference(claim)?.name))
}

/// That pool, while the claim can still get a volume from it.
pub(crate) fn awaited_pool(claim: &PersistentVolumeClaim) -> Option<Key> {
    pool(claim).filter(|_| handover::volume_name(claim).is_none() && !meta::is_terminating(claim))
}

/// The node that the scheduler has chosen for the claim's pod.
pub(crate) fn selected_node(claim: &PersistentVolumeClaim) -> Option<&str> {
    marks::get(claim, marks::SELECTED_NODE).filter(|name| !name.is_empty())
}

/// Asks the scheduler to choose a node again, as a provisioner does that can't serve the chosen one.
pub(crate) fn reschedule(claim: &mut PersistentVolumeClaim) {
    marks::remove(claim, marks::SELECTED_NODE);
}
