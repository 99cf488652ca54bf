//! Reads the object references that a status stores. No I/O.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::GroupVersionKind;
use windlass_runtime::Key;

/// Whether both name one object. The version is no part of that, and a cluster-scoped object's
/// reference has a namespace only until discovery has answered.
pub(crate) fn same_object(a: &ObjectReference, b: &ObjectReference) -> bool {
    (&a.name, &a.kind, group(a)) == (&b.name, &b.kind, group(b))
        && (a.namespace == b.namespace || a.namespace.is_none() || b.namespace.is_none())
}

fn group_and_version(reference: &ObjectReference) -> (&str, &str) {
    let text = reference.api_version.as_deref().unwrap_or_default();
    text.split_once('/').unwrap_or(("", text))
}

pub(crate) fn group(reference: &ObjectReference) -> &str {
    group_and_version(reference).0
}

pub(crate) fn gvk_of(reference: &ObjectReference) -> GroupVersionKind {
    let (group, version) = group_and_version(reference);
    let kind = reference.kind.as_deref().unwrap_or_default();
    GroupVersionKind::gvk(group, version, kind)
}

pub(crate) fn key_of(reference: &ObjectReference) -> Key {
    Key {
        namespace: reference.namespace.clone(),
        name: reference.name.clone().unwrap_or_default(),
    }
}

/// Such as `Deployment shop/web`.
pub(crate) fn name_of(reference: &ObjectReference) -> String {
    let kind = reference.kind.as_deref().unwrap_or_default();
    format!("{kind} {}", key_of(reference))
}
