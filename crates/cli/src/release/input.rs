//! The objects that a release is made from.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use serde_json::Value;
use windlass_api::steps::StepObject;
use windlass_manifests::{MAX_BYTES, ReadError};
use windlass_steps::Accessor;

use crate::output::one_line;

/// Rendered manifests, such as the output of `helm template` or `kubectl kustomize`.
pub struct Manifests(pub(super) Vec<StepObject>);

impl Manifests {
    /// Reads files, folders and `-` for standard input.
    ///
    /// # Errors
    /// If a file can't be read or holds something that is no object, or there is no object at all.
    pub fn read(
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        is_recursive: bool,
    ) -> anyhow::Result<Self> {
        let (mut objects, mut bytes) = (Vec::new(), 0);
        for path in paths {
            for file in windlass_manifests::files(path.as_ref(), is_recursive)? {
                let name = || one_line(&file.display().to_string());
                for manifest in windlass_manifests::read(&file).with_context(name)? {
                    bytes += manifest.object.to_string().len() as u64;
                    ensure!(bytes <= MAX_BYTES, ReadError::TooLarge);
                    let place = || format!("{}: {}", name(), manifest.place);
                    objects.push(checked(manifest.object).with_context(place)?);
                }
            }
        }
        // Most often the command before the pipe has failed, and applying nothing would prune everything.
        ensure!(
            !objects.is_empty(),
            "the input is empty: it has no object to apply"
        );
        Ok(Self(objects))
    }
}

pub(super) fn checked(object: Value) -> anyhow::Result<StepObject> {
    let Value::Object(fields) = object else {
        return Err(anyhow!("it is no Kubernetes object"));
    };
    let mut object = StepObject(fields);
    object.group_version_kind()?;
    object.labels()?;
    // Argo CD's hooks often have only this. Ours have one name, and each run replaces the last.
    if object
        .annotations()?
        .contains_key("argocd.argoproj.io/hook")
        && object.name().is_err()
    {
        let stem = object.0["metadata"]["generateName"]
            .as_str()
            .unwrap_or_default();
        let name = stem.trim_end_matches(['-', '.']).to_owned();
        object.set_name(&name)?;
    }
    object.name()?;
    Ok(object)
}

/// Such as `Deployment shop/web`.
pub(super) fn title(object: &StepObject) -> String {
    let (kind, name) = (
        object.kind().unwrap_or_default(),
        object.name().unwrap_or_default(),
    );
    crate::output::title(kind, object.namespace(), name)
}
