//! What a preview reports. No I/O.

use kube::api::DynamicObject;
use serde_json::Value;
use windlass_api::steps::StepObject;

use crate::{accessor::Accessor, cached::as_stored, manifest, marks::Marks, path::FieldPath};

/// One thing that the steps would do.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// What it is done to, such as `Deployment shop/web`.
    pub object: String,
    /// What is done.
    pub effect: Effect,
}

/// What would become of an object. Manifests here lack the status, our marks and Secrets' values.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Effect {
    /// It is created from this manifest.
    Create(Value),
    /// It changes from the first to the second, as the server's dry run shows.
    Update(Value, Value),
    /// It changes, but the server can't show how until earlier writes are made. The second is the
    /// first with the manifest merged in.
    Estimate(Value, Value),
    /// It is deleted and created again. The second is as for [`Estimate`](Self::Estimate).
    Recreate(Value, Value),
    /// It stays as it is, and becomes ours.
    Adopt,
    /// It is a Job, which runs. With its fingerprint, for `alreadyRun`.
    Run(String),
    /// It is deleted.
    Prune,
    /// It leaves the steps, and stays in the cluster.
    Keep,
    /// It is refused for this reason, and no earlier step can cure that.
    Refuse(String),
}

/// The object without what changes by itself, or says only who manages it.
pub(crate) fn essentials(object: &DynamicObject, marks: &Marks) -> Value {
    let mut object = as_stored(object);
    object.reset_server_fields();
    manifest::remove_marks(&mut object, marks);
    for part in ["labels", "annotations"].map(|part| FieldPath::of(["metadata", part])) {
        if object
            .get_raw(&part)
            .and_then(Value::as_object)
            .is_some_and(serde_json::Map::is_empty)
        {
            part.put(&mut object.0, None);
        }
    }
    Value::Object(object.0)
}

/// `before` as an apply of `manifest` roughly leaves it.
pub(crate) fn merged(before: &Value, manifest: StepObject) -> Value {
    let mut after = before.clone();
    json_patch::merge(&mut after, &Value::Object(manifest.0));
    after
}

/// Hides Secrets' values, and still shows which of them differ.
pub(crate) fn hide_secrets(mut before: Value, mut after: Value) -> (Value, Value) {
    if !after.as_object().is_some_and(manifest::is_secret) {
        manifest::redact(&mut before);
        manifest::redact(&mut after);
        return (before, after);
    }
    // An annotation can hold a copy, or a checksum.
    for part in ["/data", "/stringData", "/metadata/annotations"] {
        let [old, new] =
            [&before, &after].map(|own| own.pointer(part).cloned().unwrap_or_default());
        for (object, other, when) in [(&mut before, &new, "before"), (&mut after, &old, "after")] {
            match object.pointer_mut(part) {
                Some(Value::Object(values)) => {
                    for (key, value) in values {
                        let differs = other.get(key).is_some_and(|other| other != value);
                        *value = if differs {
                            format!("*** ({when})")
                        } else {
                            "***".into()
                        }
                        .into();
                    }
                }
                Some(malformed) => *malformed = "***".into(),
                None => {}
            }
        }
    }
    (before, after)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_shows_which_values_differ_and_none_of_them() {
        let secret = |data| json!({ "apiVersion": "v1", "kind": "Secret", "data": data });
        let (before, after) = (
            json!({ "a": "1", "b": "2" }),
            json!({ "a": "1", "b": "3", "c": "4" }),
        );
        let (before, after) = hide_secrets(secret(before), secret(after));
        assert_eq!(before["data"], json!({ "a": "***", "b": "*** (before)" }));
        assert_eq!(
            after["data"],
            json!({ "a": "***", "b": "*** (after)", "c": "***" })
        );

        let nested = json!({ "kind": "Tasklet", "spec": [secret(json!({ "a": "hunter2" }))] });
        assert!(
            !hide_secrets(Value::Null, nested)
                .1
                .to_string()
                .contains("hunter2")
        );
    }
}
