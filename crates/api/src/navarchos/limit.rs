use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

const RULE: &str = "must be a number from 1, or a percentage from 1% to 100%";

/// A number of nodes, or a share of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "IntOrString", into = "IntOrString")]
pub enum MaxUnavailable {
    /// That many nodes.
    Count(u32),
    /// That many in a hundred.
    Percent(u8),
}

impl MaxUnavailable {
    /// How many of `total` nodes that is. A share is rounded down, but never to nothing.
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count as usize,
            Self::Percent(percent) => total * usize::from(percent) / 100,
        }
        .max(1)
    }
}

impl Default for MaxUnavailable {
    fn default() -> Self {
        Self::Count(1)
    }
}

impl TryFrom<IntOrString> for MaxUnavailable {
    type Error = String;

    fn try_from(value: IntOrString) -> Result<Self, String> {
        match value {
            IntOrString::Int(count) => (count > 0).then(|| Self::Count(count.unsigned_abs())),
            IntOrString::String(text) => text
                .strip_suffix('%')
                .and_then(|digits| digits.parse().ok())
                .filter(|percent| (1..=100).contains(percent))
                .map(Self::Percent),
        }
        .ok_or_else(|| format!("maxUnavailable {RULE}"))
    }
}

impl From<MaxUnavailable> for IntOrString {
    fn from(limit: MaxUnavailable) -> Self {
        match limit {
            MaxUnavailable::Count(count) => Self::Int(count.try_into().unwrap_or(i32::MAX)),
            MaxUnavailable::Percent(percent) => Self::String(format!("{percent}%")),
        }
    }
}

impl JsonSchema for MaxUnavailable {
    fn schema_name() -> Cow<'static, str> {
        "MaxUnavailable".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "maxLength": 16,
            "x-kubernetes-validations": [{
                "rule": "type(self) == int ? self >= 1 && self <= 2147483647 : self.matches('^(100|[1-9][0-9]?)%$')",
                "message": RULE,
            }],
        })
    }
}
