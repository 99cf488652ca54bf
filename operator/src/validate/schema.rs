//! The part of `OpenAPI` that our CRDs use.

use std::{cell::OnceCell, collections::BTreeMap};

use anyhow::Context;
use regex::Regex;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{metadata, rules::Rule};
use crate::kind::Kind;

/// A keyword that isn't known here fails the tests, and so is never skipped in silence.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "the format has them")]
pub(super) struct Schema {
    #[serde(rename = "type")]
    pub(super) type_: Option<Type>,
    pub(super) format: Option<Format>,
    pub(super) nullable: bool,
    pub(super) default: Option<Value>,
    #[serde(rename = "enum")]
    pub(super) choices: Vec<Value>,
    pub(super) minimum: Option<f64>,
    pub(super) maximum: Option<f64>,
    #[serde(alias = "minLength", alias = "minItems", alias = "minProperties")]
    pub(super) min_size: Option<usize>,
    #[serde(alias = "maxLength", alias = "maxItems", alias = "maxProperties")]
    pub(super) max_size: Option<usize>,
    pattern: Option<String>,
    pub(super) items: Option<Box<Self>>,
    pub(super) properties: BTreeMap<String, Self>,
    pub(super) additional_properties: Option<Box<Self>>,
    pub(super) required: Vec<String>,
    #[serde(rename = "x-kubernetes-int-or-string")]
    pub(super) is_int_or_string: bool,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    pub(super) is_open: bool,
    /// Whether it has an `apiVersion`, a `kind` and `metadata`.
    #[serde(rename = "x-kubernetes-embedded-resource")]
    pub(super) is_resource: bool,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    pub(super) list_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-validations")]
    pub(super) rules: Vec<Rule>,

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
pub(super) enum Type {
    Array,
    Boolean,
    Integer,
    Object,
    String,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Format {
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
    pub(super) fn of(kind: Kind) -> anyhow::Result<Self> {
        let crd = json!(kind.crd());
        let mut schema =
            Self::deserialize(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"])
                .with_context(|| format!("can't use the schema of {kind:?}"))?;
        schema.is_resource = true;
        schema.declare_metadata(&metadata::fields())?;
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

    pub(super) fn field(&self, name: &str) -> Option<&Self> {
        self.properties
            .get(name)
            .or(self.additional_properties.as_deref())
    }

    pub(super) fn pattern(&self) -> Result<Option<&Regex>, regex::Error> {
        let compiled = |pattern| self.compiled.get_or_init(|| Regex::new(pattern)).as_ref();
        self.pattern
            .as_deref()
            .map(compiled)
            .transpose()
            .map_err(Clone::clone)
    }
}
