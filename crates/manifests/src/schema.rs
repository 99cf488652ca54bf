//! The part of `OpenAPI` that our CRDs use.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashMap},
};

use regex::Regex;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::{Kind, SchemaError, metadata, rules::Rule};

/// A keyword that isn't known here fails the tests, and so is never skipped in silence.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "the format has them")]
pub(crate) struct Schema {
    #[serde(rename = "type")]
    pub(crate) type_: Option<Type>,
    pub(crate) format: Option<Format>,
    pub(crate) nullable: bool,
    pub(crate) default: Option<Value>,
    #[serde(rename = "enum")]
    pub(crate) choices: Vec<Value>,
    pub(crate) minimum: Option<f64>,
    pub(crate) maximum: Option<f64>,
    #[serde(alias = "minLength", alias = "minItems", alias = "minProperties")]
    pub(crate) min_size: Option<usize>,
    #[serde(alias = "maxLength", alias = "maxItems", alias = "maxProperties")]
    pub(crate) max_size: Option<usize>,
    pattern: Option<String>,
    pub(crate) items: Option<Box<Self>>,
    pub(crate) properties: BTreeMap<String, Self>,
    pub(crate) additional_properties: Option<Box<Self>>,
    pub(crate) required: Vec<String>,
    #[serde(rename = "x-kubernetes-int-or-string")]
    pub(crate) is_int_or_string: bool,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    pub(crate) is_open: bool,
    /// Whether it has an `apiVersion`, a `kind` and `metadata`.
    #[serde(rename = "x-kubernetes-embedded-resource")]
    pub(crate) is_resource: bool,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    pub(crate) list_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-validations")]
    pub(crate) rules: Vec<Rule>,

    #[serde(rename = "x-kubernetes-list-type")]
    _list_type: Option<ListType>,
    #[serde(rename = "x-kubernetes-map-type")]
    _map_type: IgnoredAny,
    #[serde(rename = "description")]
    _description: IgnoredAny,
    #[serde(rename = "title")]
    _title: IgnoredAny,
    #[serde(skip)]
    compiled: OnceCell<Result<Regex, regex::Error>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Type {
    Array,
    Boolean,
    Integer,
    Object,
    String,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Format {
    DateTime,
    Int32,
    Int64,
}

/// Those that need no check beyond their keys.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum ListType {
    Atomic,
    Map,
}

impl Schema {
    pub(crate) fn of(kind: Kind) -> Result<Self, SchemaError> {
        let crd = json!(kind.crd());
        let mut schema =
            Self::deserialize(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"])
                .map_err(SchemaError::new)?;
        schema.is_resource = true;
        schema
            .declare_metadata(&metadata::fields())
            .map_err(SchemaError::new)?;
        Ok(schema)
    }

    /// The server knows these fields without being told.
    fn declare_metadata(&mut self, fields: &Value) -> serde_json::Result<()> {
        let nested = self.items.iter_mut().chain(&mut self.additional_properties);
        for child in nested
            .map(|child| &mut **child)
            .chain(self.properties.values_mut())
        {
            child.declare_metadata(fields)?;
        }
        if self.is_resource {
            self.properties.extend(BTreeMap::deserialize(fields)?);
        }
        Ok(())
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Self> {
        self.properties
            .get(name)
            .or(self.additional_properties.as_deref())
    }

    pub(crate) fn pattern(&self) -> Result<Option<&Regex>, SchemaError> {
        let compiled = |pattern| self.compiled.get_or_init(|| Regex::new(pattern)).as_ref();
        self.pattern
            .as_deref()
            .map(compiled)
            .transpose()
            .map_err(SchemaError::new)
    }
}

/// What a rule sees of a value: only declared fields, and none that is null.
pub(crate) fn visible(schema: &Schema, value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(truth) => cel::Value::Bool(*truth),
        Value::Number(number) => number.as_i64().map_or(cel::Value::Null, cel::Value::Int),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => {
            let item = |item| Some(visible(schema.items.as_ref()?, item));
            items.iter().filter_map(item).collect::<Vec<_>>().into()
        }
        Value::Object(fields) => {
            let mut seen = HashMap::new();
            for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                let Some(field) = schema.field(name) else {
                    continue;
                };
                // The only word that CEL reserves and our schemas use.
                let is_reserved = name == "namespace" && schema.properties.contains_key(name);
                let name = if is_reserved { "__namespace__" } else { name };
                seen.insert(name.to_owned(), visible(field, value));
            }
            seen.into()
        }
    }
}
