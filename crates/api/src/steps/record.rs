use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::ObjectReference, apimachinery::pkg::apis::meta::v1::Time};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::inventory::ObjectGroup;
use crate::fingerprint::fingerprint;

/// The state of one step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StepStatus {
    /// The step's name.
    #[serde(default)]
    pub name: String,

    /// The step as a whole.
    #[serde(default)]
    pub state: StepState,

    /// Why.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,

    /// The object. It has a UID once it is applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "reference")]
    pub object_ref: Option<ObjectReference>,

    /// The objects from `manifestsFrom`, in the order of their kinds. Its Jobs have statuses of their own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inventory: Vec<ObjectGroup>,

    /// The object's part of the step. It is complete if there is no object.
    #[serde(default)]
    pub object_state: ObjectState,

    /// Why. For an object that has been ready, this is why it has now been unready for too long.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub object_reason: String,

    /// Whether an object counted as ready without a rule for its kind, or a `readyWhen`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub guessed: bool,

    /// The fingerprint of the manifest that was last applied, without the values of Secrets.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub object_spec_hash: String,

    /// The fingerprint of which fields we manage. When others edit one, the object's differs.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub object_fields_hash: String,

    /// The fingerprint of an inline Secret's values, if the step has a Job that their change reruns.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub object_secret_hash: String,

    /// The state of the run, if the object is itself a Job.
    // The server refuses a null in a nullable enum, but drops one in any other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "JobState")]
    pub object_run: Option<JobState>,

    /// Set while the object is recreated: the fields that its replacement takes over, as JSON by path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recreating: Option<BTreeMap<String, String>>,

    /// Whether the object is expected back from a backup, and so isn't created anew.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_restore: bool,

    /// The latest Job. It has a UID once it is created.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "reference")]
    pub job_ref: Option<ObjectReference>,

    /// The Job's part of the step. It is complete if there is no Job.
    #[serde(default)]
    pub job_state: JobState,

    /// Why.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub job_reason: String,

    /// The fingerprint of the template and the object that the latest Job is for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub job_spec_hash: String,

    /// When the step began to wait. Its timeout counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_since: Option<Time>,

    /// Whether the object stays when the step is pruned or torn down.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep: bool,
}

/// The state of a whole step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum StepState {
    /// It hasn't been reached.
    #[default]
    #[serde(rename = "StepNotExecuted")]
    NotExecuted,
    /// It has started, and waits.
    #[serde(rename = "StepExecuted")]
    Executed,
    /// It has failed or timed out.
    #[serde(rename = "StepFailed")]
    Failed,
    /// It is done.
    #[serde(rename = "StepComplete")]
    Complete,
}

/// The state of a step's object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum ObjectState {
    /// It hasn't been applied.
    #[default]
    #[serde(rename = "StepObjectNotCreated")]
    NotCreated,
    /// It is applied, and not known to be ready.
    #[serde(rename = "StepObjectCreated")]
    Created,
    /// It was refused, or has failed.
    #[serde(rename = "StepObjectFailed")]
    Failed,
    /// It has been ready.
    #[serde(rename = "StepObjectComplete")]
    Complete,
    /// Applying it met a passing error, and is tried again.
    #[serde(rename = "StepObjectRetry")]
    Retry,
}

/// The state of a step's Job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum JobState {
    /// It hasn't been created.
    #[default]
    #[serde(rename = "StepJobNotCreated")]
    NotCreated,
    /// It runs.
    #[serde(rename = "StepJobCreated")]
    Created,
    /// It was refused, or has failed.
    #[serde(rename = "StepJobFailed")]
    Failed,
    /// It has succeeded.
    #[serde(rename = "StepJobComplete")]
    Complete,
}

/// All that the executor knows from earlier calls. Keep it in your resource's status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Progress {
    /// The statuses of the steps, by the name of their stage.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stages: BTreeMap<String, Vec<StepStatus>>,

    /// What is being pruned, what was, and what was kept.
    #[serde(default)]
    pub record: StepRecord,
}

/// What is remembered about the steps beside their statuses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StepRecord {
    /// Identifies the generation and the retry request that the steps were last started for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub attempt: String,

    /// The attempt with which the steps resumed from a backup. It goes with the next retry request.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub resumed: String,

    /// The last `spec.revision` whose steps have all succeeded.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,

    /// How many Jobs have been named. It makes each name a new one.
    #[serde(default)]
    #[schemars(extend("format" = "int64"))]
    pub job_count: u32,

    /// Steps whose object or Job is yet to be deleted, from the oldest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retired: Vec<StepStatus>,

    /// The names of the steps that were pruned last, at most 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pruned: Vec<String>,

    /// The objects that were left in place when their step went, at most 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<String>,

    /// The objects that a teardown had to leave behind, at most 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub orphaned: Vec<String>,

    /// Whether the teardown is past its own steps, and removes objects.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub removing: bool,
}

impl StepRecord {
    /// The value of [`attempt`](Self::attempt) once the steps have been started for that generation
    /// and retry request.
    pub fn attempt_for(generation: Option<i64>, retry: &str) -> String {
        fingerprint(serde_json::json!([generation, retry]))[..12].into()
    }
}

/// `ObjectReference` without its two pages of description, which a Task would repeat ten times.
pub(crate) fn reference(_: &mut SchemaGenerator) -> Schema {
    let fields = [
        "apiVersion",
        "kind",
        "namespace",
        "name",
        "uid",
        "resourceVersion",
        "fieldPath",
    ];
    let properties: serde_json::Value = fields
        .into_iter()
        .map(|field| (field, serde_json::json!({ "type": "string" })))
        .collect();
    json_schema!({ "type": "object", "properties": properties })
}
