//! Decodes one object of a list or a watch in such a way that it can't fail the others.
//!
//! kube's `DeserializeGuard` still fails on two things that any user can store: nesting beyond
//! `serde_json`'s 128 levels, and metadata that doesn't decode, such as a time late in the year 9999.

use std::{borrow::Cow, cell::Cell, fmt};

use kube::{
    Resource,
    api::ObjectMeta,
    core::{DeserializeGuard, error_boundary::InvalidObject},
};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

/// Leaves room below `serde_json`'s limit for the list, and for the managed fields of what we apply.
const MAX_DEPTH: usize = 100;

#[derive(Clone, Debug)]
pub(super) struct Guard<K>(pub(super) DeserializeGuard<K>);

impl<'de, K: DeserializeOwned> Deserialize<'de> for Guard<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let is_cut = &Cell::new(false);
        let value = Shallow {
            room: MAX_DEPTH,
            is_cut,
        }
        .deserialize(deserializer)?;
        let decoded = if is_cut.get() {
            Err(format!("it is nested more than {MAX_DEPTH} levels deep"))
        } else {
            K::deserialize(&value).map_err(|error| error.to_string())
        };
        Ok(Self(DeserializeGuard(decoded.map_err(|error| {
            InvalidObject {
                error,
                metadata: identity(&value["metadata"]),
            }
        }))))
    }
}

fn identity(metadata: &Value) -> ObjectMeta {
    let text = |field: &str| metadata[field].as_str().map(String::from);
    ObjectMeta::deserialize(metadata).unwrap_or_else(|_| ObjectMeta {
        name: text("name"),
        namespace: text("namespace"),
        uid: text("uid"),
        resource_version: text("resourceVersion"),
        generation: metadata["generation"].as_i64(),
        ..ObjectMeta::default()
    })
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
    type Scope = K::Scope;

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
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.meta_mut()
    }
}
