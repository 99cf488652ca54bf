use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::JobTemplate;

/// An object to apply and wait for, a Job to run once, or the first and then the second.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase")]
// Atomic, or the managed fields would repeat the structure of every manifest.
#[schemars(extend("x-kubernetes-map-type" = "atomic", "x-kubernetes-validations" = [
    { "rule": "has(self.object) || has(self.jobTemplate)", "message": "a step needs an object, a jobTemplate, or both" },
    {
        "rule": "has(self.object) || !(has(self.readyWhen) || has(self.ignoreFields))",
        "message": "readyWhen and ignoreFields need an object",
    },
]))]
#[non_exhaustive]
pub struct Step {
    /// Names the step in the status. Unique within its stage.
    #[schemars(length(min = 1, max = 253))]
    #[builder(start_fn, into)]
    pub name: String,

    /// Whether a failure stops the later steps. Defaults to StepBreak, which does.
    // The server refuses a null in a nullable enum, but drops one in any other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "OnFailed")]
    pub on_failed: Option<OnFailed>,

    /// A manifest to apply, server-side.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[builder(into)]
    pub object: Option<StepObject>,

    /// A Job to run once for each change of this template or of the step's object.
    /// `backoffLimit` defaults to 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[builder(into)]
    pub job_template: Option<JobTemplate>,

    /// How long the step may take before it counts as failed. Nothing is stopped. Defaults to 600.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 2_147_483_647), extend("format" = "int32"))]
    pub timeout_seconds: Option<u32>,

    /// With false, the next step starts at once, and this one is waited for at the end of the stage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<bool>,

    /// Replaces the built-in judgement of when the object is ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_when: Option<ReadyWhen>,

    /// With true, an existing object that isn't ours is taken over. Otherwise it is a conflict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adopt: Option<bool>,

    /// With true, a change that the server refuses as an update, but would accept in a new object,
    /// deletes the object and creates it again. Never for claims, volumes, Namespaces and CRDs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recreate: Option<bool>,

    /// With true, the object is never pruned, recreated or torn down. Defaults to true for claims,
    /// volumes, Namespaces and CustomResourceDefinitions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<bool>,

    /// Fields that are set at creation and then left to others, such as `spec.replicas`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(min = 1, max = 512)))]
    #[builder(default)]
    pub ignore_fields: Vec<String>,
}

/// What a failed step means for those after it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum OnFailed {
    /// They wait until it heals.
    #[default]
    StepBreak,
    /// They go on.
    StepContinue,
}

/// When an object is ready: a condition has a status, or a field has a value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.condition) ? !has(self.jsonPath) && !has(self.value) : has(self.jsonPath) && !has(self.status)",
    "message": "give either condition and status, or jsonPath and value",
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
}

impl ReadyWhen {
    /// Ready when that condition has that status.
    pub fn condition(type_: impl Into<String>, status: impl Into<String>) -> Self {
        Self {
            condition: Some(type_.into()),
            status: Some(status.into()),
            json_path: None,
            value: None,
        }
    }

    /// Ready when that field has that value.
    pub fn field(json_path: impl Into<String>, value: impl Into<String>) -> Self {
        Self {
            condition: None,
            status: None,
            json_path: Some(json_path.into()),
            value: Some(value.into()),
        }
    }
}

/// The manifest of any Kubernetes object. `windlass_steps::Accessor` reads and edits it.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StepObject(pub Map<String, Value>);

impl StepObject {
    /// The manifest of a typed or dynamic object.
    ///
    /// # Errors
    /// If it doesn't serialize to a JSON object.
    pub fn of(object: &impl Serialize) -> serde_json::Result<Self> {
        serde_json::from_value(serde_json::to_value(object)?)
    }
}

impl From<Map<String, Value>> for StepObject {
    fn from(fields: Map<String, Value>) -> Self {
        Self(fields)
    }
}

/// Leaves the content out, since it may be a Secret's.
impl std::fmt::Debug for StepObject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = self
            .0
            .get("metadata")
            .and_then(|metadata| metadata.get("name"));
        f.debug_struct("StepObject")
            .field("kind", &self.0.get("kind"))
            .field("name", &name)
            .finish_non_exhaustive()
    }
}

impl JsonSchema for StepObject {
    fn schema_name() -> Cow<'static, str> {
        "StepObject".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "object",
            "x-kubernetes-embedded-resource": true,
            "x-kubernetes-preserve-unknown-fields": true,
            "x-kubernetes-validations": [{
                "rule": "has(self.metadata) && has(self.metadata.name) && self.metadata.name != ''",
                "message": "metadata.name is required",
            }],
        })
    }
}
