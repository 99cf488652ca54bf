//! A step's own tests of an object's state.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The most characters in a CEL expression.
pub const MAX_EXPRESSION_LENGTH: usize = 2048;

/// When an object is ready: a condition has a status, a field has a value, or an expression is true.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.condition) ? !has(self.jsonPath) && !has(self.expression) : has(self.jsonPath) != has(self.expression) && !has(self.status)) && (has(self.jsonPath) || !has(self.value))",
    "message": "give either condition and status, or jsonPath and value, or an expression",
}]))]
#[non_exhaustive]
pub struct ReadyWhen {
    /// The type of a condition.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 316))]
    pub condition: Option<String>,

    /// The status that the condition must have, in quotes. Defaults to "True".
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub status: Option<String>,

    /// A field, as for `kubectl wait`: `{.status.phase}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub json_path: Option<String>,

    /// The value that the field must have, as text. Without it, the field must exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub value: Option<String>,

    /// CEL over the object's fields: `status.readyReplicas >= 2`. A missing field means "not yet".
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_EXPRESSION_LENGTH))]
    pub expression: Option<String>,
}

impl ReadyWhen {
    const UNSET: Self = Self {
        condition: None,
        status: None,
        json_path: None,
        value: None,
        expression: None,
    };

    /// Ready when that condition has that status.
    pub fn condition(type_: impl Into<String>, status: impl Into<String>) -> Self {
        Self {
            condition: Some(type_.into()),
            status: Some(status.into()),
            ..Self::UNSET
        }
    }

    /// Ready when that field has that value.
    pub fn field(json_path: impl Into<String>, value: impl Into<String>) -> Self {
        Self {
            json_path: Some(json_path.into()),
            value: Some(value.into()),
            ..Self::UNSET
        }
    }

    /// Ready when that CEL expression is true.
    pub fn expression(expression: impl Into<String>) -> Self {
        Self {
            expression: Some(expression.into()),
            ..Self::UNSET
        }
    }
}

/// When an object has failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FailedWhen {
    /// CEL over the object's fields: `status.phase == 'Error'`. A missing field means "no".
    #[schemars(length(min = 1, max = MAX_EXPRESSION_LENGTH))]
    pub expression: String,
}

impl FailedWhen {
    /// Failed when that CEL expression is true.
    pub fn expression(expression: impl Into<String>) -> Self {
        Self {
            expression: expression.into(),
        }
    }
}
