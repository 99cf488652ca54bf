//! The manifests in a Secret or ConfigMap of `manifestsFrom`. No I/O.

use std::{io::Read, ops::ControlFlow, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::read::MultiGzDecoder;
use kube::api::DynamicObject;
use serde_json::Value;
use windlass_api::{
    fingerprint,
    steps::{MAX_OBJECTS, StepObject},
};

use crate::{content::Content, marks::Marks};

/// The most values in one document. A large CRD has a twentieth of it.
const MAX_VALUES: u64 = 1_000_000;

/// How much the sources of one owner hold, or may still hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Size {
    /// Unzipped, or as JSON if that is more.
    bytes: usize,
    objects: usize,
}

impl Size {
    pub(crate) const LIMIT: Self = Self {
        bytes: 64 << 20,
        objects: MAX_OBJECTS,
    };

    /// What is left of this once `used` is taken, or which limit that passes.
    pub(crate) fn less(self, used: Self) -> Result<Self, String> {
        let Self { bytes, objects } = Self::LIMIT;
        Ok(Self {
            bytes: self.bytes.checked_sub(used.bytes).ok_or_else(|| {
                format!(
                    "the manifests pass the limit of {} MiB, unzipped",
                    bytes >> 20
                )
            })?,
            objects: (self.objects.checked_sub(used.objects))
                .ok_or_else(|| format!("the manifests pass the limit of {objects} objects"))?,
        })
    }
}

pub(crate) struct Source {
    pub(crate) objects: Vec<Arc<Content>>,
    pub(crate) size: Size,
    /// Of all its objects, with the values of Secrets. It stays in memory.
    pub(crate) hash: String,
    pub(crate) uid: Option<String>,
    pub(crate) resource_version: Option<String>,
    pub(crate) is_immutable: bool,
}

impl Source {
    /// No error quotes a value.
    pub(crate) fn parse(
        holder: &DynamicObject,
        default_namespace: Option<&str>,
        allowed: Size,
        marks: &Marks,
    ) -> Result<Self, String> {
        let is_secret = holder
            .types
            .as_ref()
            .is_some_and(|own| own.kind == "Secret");
        let mut source = Self {
            objects: Vec::new(),
            size: Size::default(),
            hash: String::new(),
            uid: holder.metadata.uid.clone(),
            resource_version: holder.metadata.resource_version.clone(),
            is_immutable: holder.data["immutable"] == true,
        };
        for (part, is_encoded) in [("data", is_secret), ("binaryData", true)] {
            for (key, value) in holder.data[part].as_object().into_iter().flatten() {
                let left = allowed.less(source.size)?;
                let bytes = decode(key, value, is_encoded, left);
                bytes
                    .and_then(|bytes| source.add(&bytes, default_namespace, left, marks))
                    .map_err(|why| format!("key {key}: {why}"))?;
            }
        }
        if source.objects.is_empty() {
            return Err("it holds no object".into());
        }
        source.hash = fingerprint(source.objects.iter().map(|own| own.hash.as_str()).collect());
        Ok(source)
    }

    fn add(
        &mut self,
        text: &[u8],
        default_namespace: Option<&str>,
        allowed: Size,
        marks: &Marks,
    ) -> Result<(), String> {
        let (mut size, mut json_bytes, mut problem) = (Size::default(), 0, None);
        size.bytes = text.len();
        allowed.less(size)?;
        let mut add = |object| {
            let Value::Object(fields) = object else {
                return Err("it is no Kubernetes object".to_owned());
            };
            let content = Content::new(StepObject(fields), default_namespace, marks)?;
            json_bytes += content.bytes();
            (size.bytes, size.objects) = (size.bytes.max(json_bytes), size.objects + 1);
            self.objects.push(content.into());
            allowed.less(size)
        };
        let parsed = windlass_manifests::parse_each(text, MAX_VALUES, |manifest| {
            let error = add(manifest.object).err();
            problem = error.map(|why| format!("{}: {why}", manifest.place));
            (problem.as_ref()).map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()))
        });
        parsed.map_err(|error| error.to_string())?;
        self.size.bytes += size.bytes;
        self.size.objects += size.objects;
        problem.map_or(Ok(()), Err)
    }
}

/// Unzips at most one byte more than is allowed.
fn decode(key: &str, value: &Value, is_encoded: bool, allowed: Size) -> Result<Vec<u8>, String> {
    let text = value.as_str().unwrap_or_default();
    let bytes = if is_encoded {
        STANDARD.decode(text).map_err(|_| "it isn't base64")?
    } else {
        text.into()
    };
    if key
        .rsplit_once('.')
        .is_none_or(|(_, ending)| ending != "gz")
    {
        return Ok(bytes);
    }
    let mut unzipped = Vec::new();
    let mut reader = MultiGzDecoder::new(&bytes[..]).take(allowed.bytes as u64 + 1);
    (reader.read_to_end(&mut unzipped))
        .map_err(|error| format!("it can't be unzipped: {error}"))?;
    Ok(unzipped)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::{Compression, write::GzEncoder};
    use serde_json::{from_value, json};

    use super::*;

    const MAP: &str = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n";

    fn zipped(text: &str) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    }

    fn count(keys: &[(&str, Vec<u8>)]) -> Result<usize, String> {
        let data: Value = keys
            .iter()
            .map(|(key, bytes)| (*key, STANDARD.encode(bytes)))
            .collect();
        let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": {}, "data": data });
        let (allowed, marks) = (
            Size {
                bytes: 1000,
                objects: 3,
            },
            Marks::new("a.b", "us"),
        );
        let source = Source::parse(&from_value(secret).unwrap(), None, allowed, &marks)?;
        Ok(source.objects.len())
    }

    #[test]
    fn keys_are_read_plain_or_zipped_and_each_fault_is_named() {
        let twice = [zipped(MAP), zipped(MAP)].concat();
        assert_eq!(count(&[("a", MAP.into()), ("b.gz", twice.clone())]), Ok(3));
        for (keys, expected) in [
            (vec![], "holds no object"),
            (vec![("a", "# nothing".into())], "holds no object"),
            (
                vec![("a", "hunter2".into())],
                "key a: document 1 at line 1: it is no Kubernetes object",
            ),
            (vec![("a", "kind: Pod".into())], "has no apiVersion"),
            (vec![("a.gz", MAP.into())], "can't be unzipped"),
            (
                vec![("a.gz", zipped(MAP)[..40].into())],
                "can't be unzipped",
            ),
            (vec![("a.gz", zipped(&" ".repeat(5000)))], "MiB, unzipped"),
            (vec![("a.gz", twice.clone()), ("b.gz", twice)], "objects"),
        ] {
            let error = count(&keys).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
