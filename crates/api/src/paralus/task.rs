use k8s_openapi::api::core::v1::ObjectReference;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_conditions::stages;

use super::{condition::StageCondition, stages, tasklet::TaskletSpec};
use crate::{
    TemplateMetadata, schema,
    steps::{Step, StepRecord, StepStatus},
};

/// The steps, and the Tasklet that follows them.
#[derive(
    CustomResource,
    Clone,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    JsonSchema,
    bon::Builder,
)]
#[kube(
    group = "cluster.paralus.dev",
    version = "v2",
    kind = "Task",
    namespaced,
    shortname = "rt",
    status = "TaskStatus",
    derive = "PartialEq",
    category = "windlass",
    doc = "A Task runs steps, then creates a Tasklet, and is ready when that is.",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
// The default is for server-side apply, which drops a spec whose last step is removed.
#[schemars(extend("default" = {}))]
#[schemars(extend("x-kubernetes-validations" = stages::step_limit(&["init", "preDelete", "tasklet.spec.init", "tasklet.spec.install", "tasklet.spec.postInstall", "tasklet.spec.preDelete"])))]
#[non_exhaustive]
pub struct TaskSpec {
    /// Steps that run before the Tasklet is created.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "stages::stage")]
    #[builder(default)]
    pub init: Vec<Step>,

    /// The Tasklet to create. Without one, the Task is ready after `init`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasklet: Option<TaskletTemplate>,

    /// Steps that run on deletion, before anything is removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "stages::stage")]
    #[builder(default)]
    pub pre_delete: Vec<Step>,

    /// The service account in this namespace that the steps act as. Defaults to the operator's
    /// `--default-service-account`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(schema::DNS_SUBDOMAIN))]
    #[builder(into)]
    pub service_account_name: Option<String>,

    /// With true, nothing is applied, run, restored or pruned. Deletion still tears down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspend: Option<bool>,
}

/// A Tasklet to create.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[non_exhaustive]
pub struct TaskletTemplate {
    /// Its name and namespace default to the Task's. In the Task's namespace it inherits the Task's
    /// service account. Elsewhere that account must be allowed to create it.
    #[serde(default, skip_serializing_if = "TemplateMetadata::is_empty")]
    #[builder(default)]
    pub metadata: TemplateMetadata,

    /// Its steps.
    pub spec: TaskletSpec,
}

/// How far the steps have come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = schema::unobserved_status()))]
#[non_exhaustive]
pub struct TaskStatus {
    /// The generation that this status is about, or -1 before the operator has seen the resource.
    #[serde(default = "schema::unobserved")]
    pub observed_generation: i64,

    /// One for each stage, Ready, and Stalled while a person must act.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<StageCondition>,

    /// The steps of `spec.init`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub init: Vec<StepStatus>,

    /// The step that applies the Tasklet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasklet_create: Vec<StepStatus>,

    /// The Tasklet, once it exists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::steps::reference")]
    pub tasklet_ref: Option<ObjectReference>,

    /// The steps of `spec.preDelete`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pre_delete: Vec<StepStatus>,

    /// What is being pruned, what was, and what was kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<StepRecord>,
}

impl Task {
    /// The conditions, which are none without a status.
    pub fn conditions(&self) -> &[StageCondition] {
        self.status
            .as_ref()
            .map_or(&[], |status| &status.conditions)
    }
}

stages! {
    /// The stages of a [`Task`].
    #[non_exhaustive]
    pub enum TaskStage for Task, StageCondition {
        Upsert = "TaskUpsert", Accept, is_upserted;
        Init = "TaskInit", Converge, is_inited;
        TaskletCreate = "TaskletCreate", Converge, is_tasklet_created;
        Ready = "TaskReady", Ready, is_ready;
        PreDelete = "TaskPreDelete", Teardown, is_pre_deleted;
    }
}
