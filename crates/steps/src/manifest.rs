//! Turns a manifest, as written or as exported from a cluster, into what is applied.

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::core::GroupVersionKind;
use serde_json::{Map, Value};
use windlass_api::{fingerprint, paralus, steps::StepObject};

use crate::{accessor::Accessor, marks::Marks, path::FieldPath};

/// Annotations in which other controllers keep notes on the exported object.
const BOOKKEEPING: [&str; 7] = [
    paralus::ORIGINAL,
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.kubernetes.io/selected-node",
];

pub(crate) fn normalize(object: &mut StepObject, gvk: &GroupVersionKind, marks: &Marks) {
    let is_export = object
        .get_raw(&FieldPath::of(["metadata", "uid"]))
        .is_some();
    if is_export {
        drop_assigned_fields(object, gvk);
    }
    object.reset_server_fields();
    remove_marks(object, marks);
    remove(object, &["metadata", "namespace"]);
    remove(object, &["metadata", "ownerReferences"]);
    if is_secret(&object.0) {
        encode_string_data(&mut object.0);
    }
}

/// Takes off our marks, and other controllers' notes.
pub(crate) fn remove_marks(object: &mut StepObject, marks: &Marks) {
    let ours = [
        &marks.owner_annotation,
        &marks.content_annotation,
        &marks.adopted_annotation,
        &marks.resume_annotation,
    ]
    .map(String::as_str);
    for key in BOOKKEEPING.into_iter().chain(ours) {
        remove(object, &["metadata", "annotations", key]);
    }
    remove(object, &["metadata", "labels", &marks.owner_label]);
}

/// What the cluster gave the exported object, and would refuse or get wrong for another.
fn drop_assigned_fields(object: &mut StepObject, gvk: &GroupVersionKind) {
    remove(object, &["metadata", "finalizers"]);
    let has = |object: &StepObject, path: &[&str]| {
        object
            .get_raw(&FieldPath::of(path.iter().copied()))
            .cloned()
    };
    match (gvk.group.as_str(), gvk.kind.as_str()) {
        ("", "Service") if has(object, &["spec", "clusterIP"]) != Some("None".into()) => {
            remove(object, &["spec", "clusterIP"]);
            remove(object, &["spec", "clusterIPs"]);
        }
        ("", "PersistentVolumeClaim")
            if has(
                object,
                &[
                    "metadata",
                    "annotations",
                    "pv.kubernetes.io/bound-by-controller",
                ],
            )
            .is_some() =>
        {
            remove(object, &["spec", "volumeName"]);
        }
        ("batch", "Job") if has(object, &["spec", "manualSelector"]) != Some(true.into()) => {
            remove(object, &["spec", "selector"]);
            for label in [
                "controller-uid",
                "batch.kubernetes.io/controller-uid",
                "job-name",
                "batch.kubernetes.io/job-name",
            ] {
                remove(object, &["metadata", "labels", label]);
                remove(object, &["spec", "template", "metadata", "labels", label]);
            }
        }
        _ => {}
    }
}

fn remove(object: &mut StepObject, path: &[&str]) {
    FieldPath::of(path.iter().copied()).put(&mut object.0, None);
}

pub(crate) fn is_secret(fields: &Map<String, Value>) -> bool {
    fields.get("kind").is_some_and(|kind| kind == "Secret")
        && fields
            .get("apiVersion")
            .is_some_and(|version| version == "v1")
}

/// The server doesn't track `stringData`, so a key that is dropped from it would stay in `data`.
fn encode_string_data(secret: &mut Map<String, Value>) {
    let Some(Value::Object(strings)) = secret.get("stringData") else {
        return;
    };
    let encode =
        |(key, value): (&String, &Value)| Some((key.clone(), STANDARD.encode(value.as_str()?)));
    // Anything but text stays as it is, for the server to refuse.
    if let Some(encoded) = strings.iter().map(encode).collect::<Option<Vec<_>>>() {
        secret.remove("stringData");
        for (key, value) in encoded {
            FieldPath::of(["data", &key]).put(secret, Some(value.into()));
        }
    }
}

/// The fingerprints of the Secrets that are written out anywhere in `value`.
pub(crate) fn secrets(value: &Value) -> Vec<String> {
    match value {
        Value::Object(fields) if is_secret(fields) => vec![fingerprint(value.clone())],
        Value::Object(fields) => fields.values().flat_map(secrets).collect(),
        Value::Array(items) => items.iter().flat_map(secrets).collect(),
        _ => Vec::new(),
    }
}

/// Blanks every Secret's values, also in steps of a nested resource. Returns whether there was one.
pub(crate) fn redact(value: &mut Value) -> bool {
    match value {
        Value::Object(fields) if is_secret(fields) => {
            // Annotations can hold a copy, or a checksum.
            fields.retain(|key, _| {
                ["apiVersion", "kind", "metadata", "type", "immutable"].contains(&key.as_str())
            });
            FieldPath::of(["metadata", "annotations"]).put(fields, None);
            true
        }
        Value::Object(fields) => {
            fields
                .values_mut()
                .map(redact)
                .filter(|&found| found)
                .count()
                > 0
        }
        Value::Array(items) => items.iter_mut().map(redact).filter(|&found| found).count() > 0,
        _ => false,
    }
}

/// Whether a field holds only its place. `Cg==` is the line break that charts give as a `caBundle`.
pub(crate) fn is_blank(value: &Value) -> bool {
    value == "" || value == "Cg==" || value.as_array().is_some_and(Vec::is_empty)
}

pub(crate) fn has_blanks(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(|own| is_blank(own) || has_blanks(own)),
        Value::Array(items) => items.iter().any(has_blanks),
        _ => false,
    }
}
