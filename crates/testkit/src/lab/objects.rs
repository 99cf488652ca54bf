//! Building and changing objects.

use std::fmt::Debug;

use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Sends a JSON merge patch.
///
/// # Errors
///
/// If the request fails.
pub async fn merge<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    name: &str,
    patch: Value,
) -> kube::Result<K> {
    api.patch(name, &PatchParams::default(), &Patch::Merge(patch))
        .await
}

/// Deletes an object, and leaves its dependents to the garbage collector.
///
/// # Errors
///
/// If the request fails.
pub async fn delete<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    name: &str,
) -> kube::Result<()> {
    api.delete(name, &DeleteParams::background())
        .await
        .map(drop)
}

/// `object` with the value at a path such as `spec.replicas` replaced.
pub fn with(mut object: Value, path: &str, value: impl Into<Value>) -> Value {
    *path
        .split('.')
        .fold(&mut object, |object, key| &mut object[key]) = value.into();
    object
}

/// `base` with the fields of `extra` merged in. A null removes a field.
pub fn overlaid(mut base: Value, extra: &Value) -> Value {
    match (&mut base, extra) {
        (Value::Object(fields), Value::Object(extra)) => {
            for (key, value) in extra {
                let merged = overlaid(fields.remove(key).unwrap_or_default(), value);
                fields.extend((!merged.is_null()).then(|| (key.clone(), merged)));
            }
            base
        }
        _ => extra.clone(),
    }
}
