use k8s_openapi::{
    api::core::v1::PersistentVolumeClaimSpec,
    apimachinery::pkg::apis::meta::v1::{LabelSelector, Time},
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PoolCondition;
use crate::{JobTemplate, TemplateMetadata, schema};

/// How many spares to keep, and how to make one.
#[derive(
    CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder,
)]
#[kube(
    group = "pvpool.puppet.com",
    version = "v1alpha1",
    kind = "Pool",
    namespaced,
    status = "PoolStatus",
    derive = "PartialEq",
    category = "windlass",
    doc = "A Pool keeps spare volumes provisioned and filled, for claims and Checkouts to take.",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(
        name = "Available",
        type_ = "integer",
        json_path = ".status.availableReplicas"
    ),
    printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.waiting"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Settlement\")].reason"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "Max",
        type_ = "integer",
        priority = 1,
        json_path = ".spec.maxReplicas"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = ".status.conditions[?(@.type==\"Settlement\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.selector.matchLabels) || self.selector.matchLabels.all(key, \
                 has(self.template.metadata) && has(self.template.metadata.labels) && \
                 key in self.template.metadata.labels && \
                 self.template.metadata.labels[key] == self.selector.matchLabels[key])",
        "message": "must match spec.template.metadata.labels",
        "fieldPath": ".selector.matchLabels",
    },
    {
        "rule": "!has(self.selector.matchExpressions) || self.selector.matchExpressions.all(e, \
                 (e.operator in ['In', 'Exists']) == (\
                 has(self.template.metadata) && has(self.template.metadata.labels) && \
                 e.key in self.template.metadata.labels && \
                 (e.operator in ['Exists', 'DoesNotExist'] || \
                 has(e.values) && self.template.metadata.labels[e.key] in e.values)))",
        "message": "must match spec.template.metadata.labels",
        "fieldPath": ".selector.matchExpressions",
    },
    {
        "rule": "!has(self.maxReplicas) || self.maxReplicas >= self.replicas",
        "message": "must be at least spec.replicas",
        "fieldPath": ".maxReplicas",
    },
]))]
#[non_exhaustive]
pub struct PoolSpec {
    /// How many spares to keep. A volume that is checked out no longer counts.
    #[serde(default = "one")]
    #[schemars(range(max = 10_000), extend("format" = "int32"))]
    #[builder(default = one())]
    pub replicas: u32,

    /// Lets the pool grow to this many spares: by one for each claim or Checkout that waits, and to
    /// as many as were recently asked for within one fill time.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 10_000), extend("format" = "int32"))]
    pub max_replicas: Option<u32>,

    /// For how long demand keeps the pool above `replicas`. Defaults to 600.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX), extend("format" = "int32"))]
    pub scale_down_after_seconds: Option<u32>,

    /// Selects the pool's spares. It must match the template's labels, and can't be changed.
    #[schemars(schema_with = "schema::label_selector", extend("x-kubernetes-validations" = [
        {
            "rule": "has(self.matchLabels) && size(self.matchLabels) > 0 || \
                     has(self.matchExpressions) && size(self.matchExpressions) > 0",
            "message": "must not be empty",
        },
        { "rule": "self == oldSelf", "message": "is immutable" },
    ]))]
    pub selector: LabelSelector,

    /// The claim that each spare is made from. Changing it replaces the spares gradually.
    pub template: ClaimTemplate,

    /// A Job that fills each volume before it is offered. Changing it replaces the spares gradually.
    /// Setting or changing it needs the right to create Jobs in this namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub init_job: Option<InitJob>,

    /// Spares that have been available for this long are replaced gradually, and served meanwhile.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX), extend("format" = "int32"))]
    pub max_age_seconds: Option<u32>,
}

fn one() -> u32 {
    1
}

/// A claim to create.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.metadata) || !has(self.metadata.annotations) || self.metadata.annotations.all(key, \
             !key.startsWith('pvpool.puppet.com/') && !key.startsWith('windlass.dev/'))",
    "message": "keys under pvpool.puppet.com/ and windlass.dev/ are set by the operator",
    "fieldPath": ".metadata.annotations",
}]))]
#[non_exhaustive]
pub struct ClaimTemplate {
    /// The spares' labels and annotations.
    #[serde(default, skip_serializing_if = "TemplateMetadata::is_empty")]
    #[builder(default)]
    pub metadata: TemplateMetadata,

    /// The spares' spec. They are always provisioned dynamically, so `selector`, `volumeName` and an
    /// empty `storageClassName` are ignored. `accessModes` defaults to ReadWriteOnce.
    pub spec: PersistentVolumeClaimSpec,
}

/// A Job that runs with a new volume mounted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.template.spec.template.spec.restartPolicy) || \
                 self.template.spec.template.spec.restartPolicy in ['', 'Never']",
        "message": "must be Never",
        "fieldPath": ".template.spec.template.spec.restartPolicy",
    },
    {
        "rule": "!has(self.template.spec.template.spec.volumes) || \
                 self.template.spec.template.spec.volumes.all(v, v.name != self.volumeName || has(v.persistentVolumeClaim))",
        "message": "the volume that volumeName names is added by the operator, and can't be of another type",
        "fieldPath": ".template.spec.template.spec.volumes",
    },
]))]
#[non_exhaustive]
pub struct InitJob {
    /// The Job. `restartPolicy` is always Never, and `activeDeadlineSeconds` defaults to 300.
    #[builder(into)]
    pub template: JobTemplate,

    /// The name under which the spare is added to the pod's volumes. Containers mount it by that name.
    #[serde(default = "workspace")]
    #[schemars(length(min = 1, max = 63), pattern(schema::DNS_LABEL))]
    #[builder(default = workspace(), into)]
    pub volume_name: String,
}

fn workspace() -> String {
    "workspace".into()
}

/// What the pool holds, and what it waits for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = schema::unobserved_status()))]
#[non_exhaustive]
pub struct PoolStatus {
    /// The generation that this status is about, or -1 before the operator has seen the pool.
    #[serde(default = "schema::unobserved")]
    pub observed_generation: i64,

    /// How many spares are available or initializing.
    #[serde(default)]
    #[schemars(extend("format" = "int32"))]
    pub replicas: u32,

    /// How many spares can be checked out now.
    #[serde(default)]
    #[schemars(extend("format" = "int32"))]
    pub available_replicas: u32,

    /// How many claims and Checkouts wait for a spare.
    #[serde(default)]
    #[schemars(extend("format" = "int32"))]
    pub waiting: u32,

    /// Present while a pool with `maxReplicas` has served anyone within `scaleDownAfterSeconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recent_demand: Option<RecentDemand>,

    /// The selector as text, for the scale subresource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,

    /// Present while the init Job keeps failing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub init_backoff: Option<InitBackoff>,

    /// Available, Settlement, Ready, and Stalled while a person must act.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<PoolCondition>,
}

/// The recent peak of a pool's demand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RecentDemand {
    /// The most spares that were asked for within one fill time.
    #[schemars(extend("format" = "int32"))]
    pub spares: u32,

    /// When that last happened.
    pub peak_at: Time,
}

/// The record of an init Job that fails. Until one succeeds, the pool tries one spare at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct InitBackoff {
    /// How many attempts in a row have failed.
    #[schemars(extend("format" = "int32"))]
    pub failures: u32,

    /// When the next attempt starts.
    pub retry_at: Time,

    /// Why the last attempt failed.
    #[schemars(length(max = 32768))]
    pub message: String,

    /// The revision of the templates that failed. Changing them ends the backoff.
    #[schemars(length(max = 64))]
    pub revision: String,
}

impl Pool {
    /// Holds a deleted pool until its spares are gone.
    pub const FINALIZER: &str = "pvpool.puppet.com/pool-reconciler";
    /// The condition that is true while at least one spare can be checked out.
    pub const AVAILABLE: &str = "Available";
    /// The condition that is true while the pool holds exactly the spares that it wants.
    pub const SETTLEMENT: &str = "Settlement";

    /// The conditions, which are none without a status.
    pub fn conditions(&self) -> &[PoolCondition] {
        self.status
            .as_ref()
            .map_or(&[], |status| &status.conditions)
    }
}
