//! Decodes one object of a list or a watch in such a way that it can't fail the others.
//!
//! kube's `DeserializeGuard` still fails on two things that any user can store: nesting beyond
//! `serde_json`'s 128 levels, and metadata that doesn't decode, such as a time late in the year 9999.

use std::{borrow::Cow, cell::Cell, fmt, marker::PhantomData};

use kube::{
    Resource,
    api::ObjectMeta,
    core::{DeserializeGuard, DynamicResourceScope, error_boundary::InvalidObject},
};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use crate::redact;

/// Leaves room below `serde_json`'s limit for the list, and for the managed fields of what we apply.
const MAX_DEPTH: usize = 100;

/// An object that is still text. A page of them takes a tenth of the memory of decoded ones.
#[derive(Clone, Debug)]
pub(super) struct Guard<K> {
    identity: ObjectMeta,
    json: String,
    is_cut: bool,
    kind: PhantomData<K>,
}

impl<'de, K> Deserialize<'de> for Guard<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let is_cut = &Cell::new(false);
        let value = Shallow {
            room: MAX_DEPTH,
            is_cut,
        }
        .deserialize(deserializer)?;
        Ok(Self {
            identity: identity(&value["metadata"]),
            json: serde_json::to_string(&value).map_err(D::Error::custom)?,
            is_cut: is_cut.get(),
            kind: PhantomData,
        })
    }
}

impl<K: DeserializeOwned> Guard<K> {
    pub(super) fn decode(self) -> DeserializeGuard<K> {
        let decoded = if self.is_cut {
            Err(format!("it is nested more than {MAX_DEPTH} levels deep"))
        } else {
            // From bytes, as everywhere: each kind of input adds a copy of every decoder to the binary.
            serde_json::from_slice(self.json.as_bytes())
                .map_err(|error| explain(&error, &self.json))
        };
        DeserializeGuard(decoded.map_err(|error| {
            let value: Value = self.json.parse().unwrap_or_default();
            let metadata = ObjectMeta::deserialize(&value["metadata"]).unwrap_or(self.identity);
            InvalidObject { error, metadata }
        }))
    }
}

/// Names the field and not its value, which may be a Secret's.
fn explain(error: &serde_json::Error, json: &str) -> String {
    let path = path_at(&json.parse().unwrap_or_default(), error.column());
    match path.strip_prefix('.') {
        Some(path) => format!("{path}: {}", redact::decoding(error)),
        None => redact::decoding(error),
    }
}

/// The path of the innermost value that takes in the byte at `column`, in compact JSON.
fn path_at(value: &Value, column: usize) -> String {
    let children: Vec<_> = match value {
        Value::Object(fields) => (fields.iter())
            .map(|(key, field)| {
                let key_and_colon = Value::from(&**key).to_string().len() + 1;
                (format!(".{key}"), key_and_colon, field)
            })
            .collect(),
        Value::Array(items) => (items.iter().enumerate())
            .map(|(index, item)| (format!("[{index}]"), 0, item))
            .collect(),
        _ => Vec::new(),
    };
    let mut end = 0;
    for (step, lead, child) in children {
        // After the opening bracket, or the comma.
        let start = end + 1 + lead;
        end = start + child.to_string().len();
        if (start..=end).contains(&column) {
            return step + &path_at(child, column - start);
        }
    }
    String::new()
}

fn identity(metadata: &Value) -> ObjectMeta {
    let text = |field: &str| metadata[field].as_str().map(String::from);
    ObjectMeta {
        name: text("name"),
        namespace: text("namespace"),
        uid: text("uid"),
        resource_version: text("resourceVersion"),
        generation: metadata["generation"].as_i64(),
        ..ObjectMeta::default()
    }
}

/// Reads JSON down to a depth. What is deeper is skipped, which takes no recursion.
#[derive(Clone, Copy)]
struct Shallow<'a> {
    room: usize,
    is_cut: &'a Cell<bool>,
}

impl<'de> DeserializeSeed<'de> for Shallow<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        let Some(room) = self.room.checked_sub(1) else {
            self.is_cut.set(true);
            return IgnoredAny::deserialize(deserializer).map(|_| Value::Null);
        };
        deserializer.deserialize_any(Self { room, ..self })
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Shallow<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = source.next_element_seed(self)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = source.next_key()? {
            fields.insert(key, source.next_value_seed(self)?);
        }
        Ok(fields.into())
    }
}

impl<K: Resource> Resource for Guard<K> {
    type DynamicType = K::DynamicType;
    /// The cache knows the scope at run time. kube's `Api` then allows both kinds of URL.
    type Scope = DynamicResourceScope;

    fn kind(kind: &K::DynamicType) -> Cow<'_, str> {
        K::kind(kind)
    }

    fn group(kind: &K::DynamicType) -> Cow<'_, str> {
        K::group(kind)
    }

    fn version(kind: &K::DynamicType) -> Cow<'_, str> {
        K::version(kind)
    }

    fn plural(kind: &K::DynamicType) -> Cow<'_, str> {
        K::plural(kind)
    }

    fn metadata_api() -> bool {
        K::metadata_api()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.identity
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.identity
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use kube::api::DynamicObject;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_complaint_names_the_field_and_not_its_value() {
        let port =
            |port| json!({ "containers": [{ "name": "é" }, { "name": "b", "ports": [port] }] });
        for (spec, expected) in [
            (
                port(json!({ "containerPort": "tangerine" })),
                "spec.containers[1].ports[0].containerPort: invalid type: string, expected i32",
            ),
            (
                json!({ "hostname": { "a": "tangerine" } }),
                "spec.hostname: invalid type: map, expected a string",
            ),
        ] {
            let text = json!({ "metadata": {}, "spec": spec }).to_string();
            let guard: Guard<Pod> = serde_json::from_str(&text).unwrap();
            assert_eq!(guard.decode().0.unwrap_err().error, expected);
        }
    }

    #[test]
    fn fractions_keep_every_digit() {
        let fractions: Vec<_> = (1..1000).map(|count| 1e-9 / f64::from(count)).collect();
        let text = json!({ "metadata": {}, "spec": fractions }).to_string();
        let guard: Guard<DynamicObject> = serde_json::from_str(&text).unwrap();
        assert_eq!(guard.decode().0.unwrap().data["spec"], json!(fractions));
    }
}
