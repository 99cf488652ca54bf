use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_conditions::stages;

use super::{condition::StageCondition, stages};
use crate::{
    schema,
    steps::{Step, StepRecord, StepStatus},
};

/// The steps, in three stages that run one after another.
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
    kind = "Tasklet",
    namespaced,
    shortname = "rtl",
    status = "TaskletStatus",
    derive = "PartialEq",
    category = "windlass",
    doc = "A Tasklet applies objects and runs Jobs in order, and removes them in reverse.",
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
#[schemars(extend("x-kubernetes-validations" = stages::step_limit(&["init", "install", "postInstall", "preDelete"])))]
#[non_exhaustive]
pub struct TaskletSpec {
    /// The first steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "stages::stage")]
    #[builder(default)]
    pub init: Vec<Step>,

    /// The main steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "stages::stage")]
    #[builder(default)]
    pub install: Vec<Step>,

    /// The last steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "stages::stage")]
    #[builder(default)]
    pub post_install: Vec<Step>,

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

    /// Names this version of the steps. Steps with a `hook` run once for each value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    #[builder(into)]
    pub revision: Option<String>,

    /// For going back: the `objectSpecHash` of Jobs that aren't to run again, and the revision if
    /// its hooks aren't. While it is set, only Jobs that succeeded are pruned, so that logs stay.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 2048), inner(length(min = 1, max = 64)))]
    #[builder(default)]
    pub already_run: Vec<String>,
}

/// How far the steps have come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = schema::unobserved_status()))]
#[non_exhaustive]
pub struct TaskletStatus {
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

    /// The steps of `spec.install`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub install: Vec<StepStatus>,

    /// The steps of `spec.postInstall`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub post_install: Vec<StepStatus>,

    /// The steps of `spec.preDelete`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pre_delete: Vec<StepStatus>,

    /// What is being pruned, what was, and what was kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<StepRecord>,
}

impl Tasklet {
    /// The conditions, which are none without a status.
    pub fn conditions(&self) -> &[StageCondition] {
        self.status
            .as_ref()
            .map_or(&[], |status| &status.conditions)
    }
}

stages! {
    /// The stages of a [`Tasklet`].
    #[non_exhaustive]
    pub enum TaskletStage for Tasklet, StageCondition {
        Upsert = "TaskletUpsert", Accept, is_upserted;
        Init = "TaskletInit", Converge, is_inited;
        Install = "TaskletInstall", Converge, is_installed;
        PostInstall = "TaskletPostInstall", Converge, is_post_installed;
        Ready = "TaskletReady", Ready, is_ready;
        PreDelete = "TaskletPreDelete", Teardown, is_pre_deleted;
    }
}
