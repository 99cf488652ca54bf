use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    criteria::{FailedWhen, ReadyWhen},
    hook::Hook,
    references::{ManifestSource, WaitFor},
};
use crate::JobTemplate;

/// Objects to apply or to wait for, a Job to run once, or the first and then the second.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase")]
// Atomic, or the managed fields would repeat the structure of every manifest.
#[schemars(extend("x-kubernetes-map-type" = "atomic", "x-kubernetes-validations" = [
    {
        "rule": "has(self.object) || has(self.jobTemplate) || has(self.manifestsFrom) || has(self.waitFor)",
        "message": "a step needs an object, manifestsFrom, waitFor or a jobTemplate",
    },
    {
        "rule": "has(self.waitFor) ? !has(self.object) && !has(self.manifestsFrom) : !has(self.object) || !has(self.manifestsFrom)",
        "message": "a step may have only one of object, manifestsFrom and waitFor",
    },
    {
        "rule": "has(self.object) || has(self.manifestsFrom) || !(has(self.ignoreFields) || has(self.restartOn) || (!has(self.waitFor) && (has(self.readyWhen) || has(self.failedWhen))))",
        "message": "readyWhen, failedWhen, ignoreFields and restartOn need an object",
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

    /// Secrets and ConfigMaps in this namespace, whose keys hold manifests. A key that ends in `.gz`
    /// is gzipped. The step's settings apply to each object.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 256))]
    #[builder(default)]
    pub manifests_from: Vec<ManifestSource>,

    /// An object that isn't ours, to wait for. It is never changed or deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_for: Option<WaitFor>,

    /// A Job to run once for each change of this template or of the step's objects.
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

    /// Fails the step at once, without waiting for its timeout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_when: Option<FailedWhen>,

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

    /// Earlier steps. When their objects change, the pods of this step's workloads are restarted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(min = 1, max = 253)))]
    #[builder(default)]
    pub restart_on: Vec<String>,

    /// Makes the step run once for each `spec.revision`, and leaves its objects alone in between.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<Hook>,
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

/// An object that doesn't serialize gives an empty manifest, which makes its step invalid.
impl<K: kube::Resource + Serialize> From<&K> for StepObject {
    fn from(object: &K) -> Self {
        Self::of(object).unwrap_or_default()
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
