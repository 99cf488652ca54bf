//! The rules for `apiVersion`, `kind` and `metadata`, which are built into the server.

use serde_json::{Value, json};
use windlass_health::name::{is_dns_label, is_dns_subdomain, is_label_value, is_qualified_name};

use crate::{Problem, problem::join};

const MAX_ANNOTATION_BYTES: usize = 256 * 1024;
const LABEL: &str =
    "must be at most 63 lower-case letters, digits and -, and start and end with a letter or digit";
const SUBDOMAIN: &str = "must be at most 253 lower-case letters, digits, - and ., and each part must start and end with a letter or digit";
const WORD: &str =
    "at most 63 letters, digits, -, _ and ., starting and ending with a letter or digit";

/// Their schemas.
pub(crate) fn fields() -> Value {
    let of = |type_| json!({ "type": type_ });
    let (text, flag, integer) = (of("string"), of("boolean"), of("integer"));
    let time = json!({ "type": "string", "format": "date-time" });
    // A null is read as an empty string, so its key still counts.
    let texts =
        json!({ "type": "object", "additionalProperties": { "type": "string", "nullable": true } });
    let object = |fields| json!({ "type": "object", "properties": fields });
    let list = |items| json!({ "type": "array", "items": items });
    let metadata = object(json!({
        "name": text, "generateName": text, "namespace": text, "selfLink": text, "uid": text,
        "resourceVersion": text, "generation": integer, "creationTimestamp": time,
        "deletionTimestamp": time, "deletionGracePeriodSeconds": integer,
        "labels": texts, "annotations": texts, "finalizers": list(text.clone()),
        "ownerReferences": list(object(json!({
            "apiVersion": text, "kind": text, "name": text, "uid": text,
            "controller": flag, "blockOwnerDeletion": flag,
        }))),
        "managedFields": list(object(json!({
            "manager": text, "operation": text, "apiVersion": text, "time": time, "fieldsType": text,
            "fieldsV1": {}, "subresource": text,
        }))),
    }));
    json!({ "apiVersion": text, "kind": text, "metadata": metadata })
}

/// Checks the object itself if `path` is empty, and otherwise one that is embedded in it. Values of
/// a wrong type are left to the schema.
pub(crate) fn check(object: &Value, path: &str, problems: &mut Vec<Problem>) {
    let mut refuse =
        |field: &str, message: &str| problems.push(Problem::new(join(path, field), message));
    let metadata = &object["metadata"];
    if path.is_empty() {
        own_name(metadata, &mut refuse);
    } else {
        embedded_identity(object, &mut refuse);
    }
    if text(&metadata["namespace"]).is_some_and(|namespace| !is_dns_label(namespace)) {
        refuse("metadata.namespace", LABEL);
    }
    labels_and_annotations(metadata, &mut refuse);
    dependencies(metadata, &mut refuse);
}

fn own_name(metadata: &Value, refuse: &mut impl FnMut(&str, &str)) {
    if is_absent(&metadata["name"]) && is_absent(&metadata["generateName"]) {
        refuse(
            "metadata.name",
            "is required, unless there is a generateName",
        );
    }
    if text(&metadata["name"]).is_some_and(|name| !is_dns_subdomain(name)) {
        refuse("metadata.name", SUBDOMAIN);
    }
    if let Some(prefix) = text(&metadata["generateName"]) {
        let masked = prefix.strip_suffix('-').map(|stem| format!("{stem}a"));
        if !is_dns_subdomain(masked.as_deref().unwrap_or(prefix)) {
            refuse("metadata.generateName", SUBDOMAIN);
        }
    }
}

/// Other kinds have other rules for names, so the server asks only that they fit in a URL.
fn embedded_identity(object: &Value, refuse: &mut impl FnMut(&str, &str)) {
    for field in ["apiVersion", "kind"] {
        if is_absent(&object[field]) {
            refuse(field, "is required");
        }
    }
    if text(&object["apiVersion"]).is_some_and(|version| version.matches('/').count() > 1) {
        refuse("apiVersion", "must be VERSION or GROUP/VERSION");
    }
    let is_kind =
        |kind: &str| is_dns_label(&kind.to_lowercase()) && kind.starts_with(char::is_alphabetic);
    if text(&object["kind"]).is_some_and(|kind| !is_kind(kind)) {
        refuse(
            "kind",
            "must be at most 63 letters, digits and -, starting with a letter",
        );
    }
    let metadata = &object["metadata"];
    for field in ["name", "generateName"] {
        if text(&metadata[field]).is_some_and(|name| name.contains(['/', '%'])) {
            refuse(&join("metadata", field), "may contain neither / nor %");
        }
    }
    if matches!(text(&metadata["name"]), Some("." | "..")) {
        refuse("metadata.name", "may be neither . nor ..");
    }
    if metadata["generation"]
        .as_i64()
        .is_some_and(i64::is_negative)
    {
        refuse("metadata.generation", "must be at least 0");
    }
}

fn labels_and_annotations(metadata: &Value, refuse: &mut impl FnMut(&str, &str)) {
    let entries = |field: &str| metadata[field].as_object().into_iter().flatten();
    let bad_key = format!("the key must be {WORD}, after an optional DOMAIN/");
    for (key, value) in entries("labels") {
        let field = join("metadata.labels", key);
        if !is_qualified_name(key) {
            refuse(&field, &bad_key);
        }
        if text(value).is_some_and(|value| !is_label_value(value)) {
            refuse(&field, &format!("must be {WORD}"));
        }
    }
    let mut bytes = 0;
    for (key, value) in entries("annotations") {
        bytes += key.len() + text(value).map_or(0, str::len);
        if !is_qualified_name(&key.to_lowercase()) {
            refuse(&join("metadata.annotations", key), &bad_key);
        }
    }
    if bytes > MAX_ANNOTATION_BYTES {
        let message = format!("has {bytes} bytes, and may have at most {MAX_ANNOTATION_BYTES}");
        refuse("metadata.annotations", &message);
    }
}

fn dependencies(metadata: &Value, refuse: &mut impl FnMut(&str, &str)) {
    let items = |field: &str| metadata[field].as_array().into_iter().flatten();
    for (index, finalizer) in items("finalizers").enumerate() {
        if finalizer
            .as_str()
            .is_some_and(|name| !is_qualified_name(name))
        {
            let message = format!("must be {WORD}, after an optional DOMAIN/");
            refuse(&format!("metadata.finalizers[{index}]"), &message);
        }
    }
    let has = |wanted: &str| items("finalizers").any(|finalizer| finalizer == wanted);
    if has("orphan") && has("foregroundDeletion") {
        refuse(
            "metadata.finalizers",
            "can't have both orphan and foregroundDeletion",
        );
    }

    for (index, owner) in items("ownerReferences").enumerate() {
        let path = format!("metadata.ownerReferences[{index}]");
        for field in ["apiVersion", "kind", "name", "uid"] {
            if is_absent(&owner[field]) {
                refuse(&join(&path, field), "is required");
            }
        }
        if text(&owner["apiVersion"])
            .is_some_and(|version| version.ends_with('/') || version.matches('/').count() > 1)
        {
            refuse(
                &join(&path, "apiVersion"),
                "must be VERSION or GROUP/VERSION",
            );
        }
        if owner["apiVersion"] == "v1" && owner["kind"] == "Event" {
            refuse(&path, "an Event can't be an owner");
        }
    }
    // The server drops an exact repetition.
    let mut controllers = items("ownerReferences").filter(|owner| owner["controller"] == true);
    if controllers
        .next()
        .is_some_and(|first| controllers.any(|other| other != first))
    {
        refuse("metadata.ownerReferences", "only one may be the controller");
    }
}

/// To the server, an empty string is an absent one.
fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn is_absent(value: &Value) -> bool {
    value.is_null() || value == ""
}
