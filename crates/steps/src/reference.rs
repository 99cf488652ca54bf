//! Reads the object references that a status stores. No I/O.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::GroupVersionKind;
use windlass_health::name::is_built_in_group;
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

pub(crate) fn to(gvk: &GroupVersionKind, namespace: Option<&str>, name: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some(gvk.api_version()),
        kind: Some(gvk.kind.clone()),
        namespace: namespace.map(Into::into),
        name: Some(name.into()),
        ..ObjectReference::default()
    }
}

pub(crate) fn id_of(group: &str, kind: &str, namespace: Option<&str>, name: &str) -> String {
    format!("{group}/{kind}/{}/{name}", namespace.unwrap_or_default())
}

/// A set of references, which it compares as [`same_object`] does.
#[derive(Default)]
pub(crate) struct ObjectSet {
    ids: HashSet<String>,
    /// The same, all without their namespace.
    bare: HashSet<String>,
}

fn ids(reference: &ObjectReference) -> [String; 2] {
    let [kind, name] = [&reference.kind, &reference.name].map(|own| own.as_deref().unwrap_or(""));
    [reference.namespace.as_deref(), None].map(|own| id_of(group(reference), kind, own, name))
}

impl ObjectSet {
    pub(crate) fn contains(&self, reference: &ObjectReference) -> bool {
        let [id, bare] = ids(reference);
        self.ids.contains(&id) || self.ids.contains(&bare) || self.bare.contains(&id)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }
}

impl FromIterator<ObjectReference> for ObjectSet {
    fn from_iter<I: IntoIterator<Item = ObjectReference>>(references: I) -> Self {
        let (ids, bare) = references.into_iter().map(|own| ids(&own).into()).unzip();
        Self { ids, bare }
    }
}

/// Whether deleting an object of this kind destroys data.
pub(crate) fn holds_data(gvk: &GroupVersionKind) -> bool {
    matches!(
        (gvk.group.as_str(), gvk.kind.as_str()),
        (
            "",
            "PersistentVolumeClaim" | "PersistentVolume" | "Namespace"
        ) | ("apiextensions.k8s.io", "CustomResourceDefinition")
    )
}

/// Whether a new object would lack something that the one in a backup has. `is_shared` says that
/// it is kept, or has fields that others set.
pub(crate) fn has_state(group: &str, kind: &str, is_shared: bool) -> bool {
    match (group, kind) {
        ("", "PersistentVolumeClaim" | "PersistentVolume") | ("snapshot.storage.k8s.io", _) => true,
        // A restore fills these whoever has created them.
        ("", "Namespace") | ("apiextensions.k8s.io", _) => false,
        _ => is_shared || !is_built_in_group(group),
    }
}
