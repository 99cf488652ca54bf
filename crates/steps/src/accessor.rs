use std::collections::BTreeMap;

use kube::core::{GroupVersion, GroupVersionKind};
use serde_json::Value;
use windlass_api::steps::StepObject;

use crate::path::FieldPath;

/// The metadata that the server sets, and refuses or misreads in a request.
const SERVER_SET: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// Why a manifest can't be read or edited that way.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AccessorError {
    /// The field is absent, empty, or not text.
    #[error("the object has no {0}")]
    Missing(&'static str),
    /// Labels or annotations aren't all text. YAML needs quotes around `"true"` and `"1"`.
    #[error("metadata.{0} must map text to text")]
    NotText(&'static str),
    /// The path runs through a plain value, or through a list item that doesn't exist.
    #[error("{0} leads nowhere in the object")]
    Unreachable(String),
}

/// Reads and edits a step's manifest, of whatever kind.
///
/// ```
/// use serde_json::json;
/// use windlass_api::steps::StepObject;
/// use windlass_steps::Accessor;
///
/// let mut object = StepObject::of(&json!({ "apiVersion": "apps/v1", "kind": "Deployment" }))?;
/// object.set_name("web")?;
/// object.set_raw(&"spec.replicas".parse()?, json!(3))?;
/// assert_eq!((object.group_version_kind()?.group.as_str(), object.name()?), ("apps", "web"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[expect(
    clippy::missing_errors_doc,
    reason = "the variants of `AccessorError` say it for all"
)]
pub trait Accessor: sealed::Sealed {
    /// The value at that path. Null counts as absent.
    fn get_raw(&self, path: &FieldPath) -> Option<&Value>;

    /// Sets the value at that path, creating objects on the way.
    fn set_raw(&mut self, path: &FieldPath, value: Value) -> Result<(), AccessorError>;

    /// Removes the status, and the metadata that the server sets.
    fn reset_server_fields(&mut self);

    /// The `apiVersion`.
    fn api_version(&self) -> Result<&str, AccessorError> {
        text(self, "apiVersion")
    }

    /// Sets the `apiVersion`.
    fn set_api_version(&mut self, api_version: &str) -> Result<(), AccessorError> {
        self.set_raw(&FieldPath::of(["apiVersion"]), api_version.into())
    }

    /// The `kind`.
    fn kind(&self) -> Result<&str, AccessorError> {
        text(self, "kind")
    }

    /// Sets the `kind`.
    fn set_kind(&mut self, kind: &str) -> Result<(), AccessorError> {
        self.set_raw(&FieldPath::of(["kind"]), kind.into())
    }

    /// The group, the version and the kind.
    fn group_version_kind(&self) -> Result<GroupVersionKind, AccessorError> {
        let group_version = self.api_version()?.parse::<GroupVersion>();
        Ok(group_version
            .map_err(|_| AccessorError::Missing("apiVersion"))?
            .with_kind(self.kind()?))
    }

    /// The name.
    fn name(&self) -> Result<&str, AccessorError> {
        text(self, "metadata.name")
    }

    /// Sets the name.
    fn set_name(&mut self, name: &str) -> Result<(), AccessorError> {
        self.set_raw(&FieldPath::of(["metadata", "name"]), name.into())
    }

    /// The namespace, if the manifest names one.
    fn namespace(&self) -> Option<&str> {
        text(self, "metadata.namespace").ok()
    }

    /// Sets the namespace.
    fn set_namespace(&mut self, namespace: &str) -> Result<(), AccessorError> {
        self.set_raw(&FieldPath::of(["metadata", "namespace"]), namespace.into())
    }

    /// The labels.
    fn labels(&self) -> Result<BTreeMap<String, String>, AccessorError> {
        texts(self, "labels")
    }

    /// Adds labels, and overwrites those with the same key.
    fn merge_labels(
        &mut self,
        labels: impl IntoIterator<Item = (String, String)>,
    ) -> Result<(), AccessorError> {
        merge(self, "labels", labels)
    }

    /// The annotations.
    fn annotations(&self) -> Result<BTreeMap<String, String>, AccessorError> {
        texts(self, "annotations")
    }

    /// Adds annotations, and overwrites those with the same key.
    fn merge_annotations(
        &mut self,
        annotations: impl IntoIterator<Item = (String, String)>,
    ) -> Result<(), AccessorError> {
        merge(self, "annotations", annotations)
    }
}

impl Accessor for StepObject {
    fn get_raw(&self, path: &FieldPath) -> Option<&Value> {
        path.get(&self.0)
    }

    fn set_raw(&mut self, path: &FieldPath, value: Value) -> Result<(), AccessorError> {
        if path.put(&mut self.0, Some(value)) {
            Ok(())
        } else {
            Err(AccessorError::Unreachable(path.to_string()))
        }
    }

    fn reset_server_fields(&mut self) {
        self.0.remove("status");
        if let Some(Value::Object(metadata)) = self.0.get_mut("metadata") {
            metadata.retain(|key, _| !SERVER_SET.contains(&key.as_str()));
        }
    }
}

fn text<'a>(
    object: &'a (impl Accessor + ?Sized),
    path: &'static str,
) -> Result<&'a str, AccessorError> {
    let value = object
        .get_raw(&FieldPath::of(path.split('.')))
        .and_then(Value::as_str);
    value
        .filter(|text| !text.is_empty())
        .ok_or(AccessorError::Missing(path))
}

fn texts(
    object: &(impl Accessor + ?Sized),
    field: &'static str,
) -> Result<BTreeMap<String, String>, AccessorError> {
    match object.get_raw(&FieldPath::of(["metadata", field])) {
        Some(map) => serde_json::from_value(map.clone()).map_err(|_| AccessorError::NotText(field)),
        None => Ok(BTreeMap::new()),
    }
}

fn merge(
    object: &mut (impl Accessor + ?Sized),
    field: &'static str,
    entries: impl IntoIterator<Item = (String, String)>,
) -> Result<(), AccessorError> {
    let merged = texts(object, field)?.into_iter().chain(entries).collect();
    object.set_raw(&FieldPath::of(["metadata", field]), merged)
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for windlass_api::steps::StepObject {}
}
