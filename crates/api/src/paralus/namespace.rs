use k8s_openapi::api::core::v1::ObjectReference;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_conditions::stages;

use super::{condition::StageCondition, stages};
use crate::{
    TemplateMetadata, schema,
    steps::{Step, StepRecord, StepStatus},
};

/// The namespace, and the steps around it.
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
    kind = "Namespace",
    namespaced,
    shortname = "rns",
    status = "NamespaceStatus",
    derive = "PartialEq",
    category = "windlass",
    doc = "A Namespace creates a real namespace, with steps before and after it.",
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
#[schemars(extend("x-kubernetes-validations" = stages::step_limit(&["init", "postCreate", "preDelete"])))]
#[non_exhaustive]
pub struct NamespaceSpec {
    /// Steps that run before the namespace is created.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "stages::stage")]
    #[builder(default)]
    pub init: Vec<Step>,

    /// The namespace's name, which defaults to this resource's, and its labels and annotations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_meta: Option<TemplateMetadata>,

    /// With true, the namespace and all in it is deleted with this resource, or when it is renamed.
    /// One that existed before is never deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_namespace: Option<bool>,

    /// Steps that run once the namespace exists. Their objects and Jobs default to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "stages::stage")]
    #[builder(default)]
    pub post_create: Vec<Step>,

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

/// How far the steps have come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = schema::unobserved_status()))]
#[non_exhaustive]
pub struct NamespaceStatus {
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

    /// The step that applies the namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespace_create: Vec<StepStatus>,

    /// The namespace, once it exists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::steps::reference")]
    pub namespace_ref: Option<ObjectReference>,

    /// The steps of `spec.postCreate`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub post_create: Vec<StepStatus>,

    /// The steps of `spec.preDelete`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pre_delete: Vec<StepStatus>,

    /// What is being pruned, what was, and what was kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<StepRecord>,
}

impl Namespace {
    /// The conditions, which are none without a status.
    pub fn conditions(&self) -> &[StageCondition] {
        self.status
            .as_ref()
            .map_or(&[], |status| &status.conditions)
    }
}

stages! {
    /// The stages of a [`Namespace`].
    #[non_exhaustive]
    pub enum NamespaceStage for Namespace, StageCondition {
        Upsert = "NamespaceUpsert", Accept, is_upserted;
        Init = "NamespaceInit", Converge, is_inited;
        Create = "NamespaceCreate", Converge, is_created;
        PostCreate = "NamespacePostCreate", Converge, is_post_created;
        Ready = "NamespaceReady", Ready, is_ready;
        PreDelete = "NamespacePreDelete", Teardown, is_pre_deleted;
    }
}
