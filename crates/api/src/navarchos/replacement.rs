use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Phase, Procedure, RolloutCondition, Work};
use crate::schema;

/// Which node to drain, and how.
#[derive(
    CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder,
)]
#[kube(
    group = "navarchos.pusher.com",
    version = "v1alpha1",
    kind = "NodeReplacement",
    status = "NodeReplacementStatus",
    derive = "PartialEq",
    category = "windlass",
    shortname = "nrep",
    shortname = "nreps",
    shortname = "nrp",
    shortname = "nrps",
    doc = "A NodeReplacement cordons and drains one node, for a NodeRollout or on its own.",
    printcolumn(name = "Node", type_ = "string", json_path = ".spec.nodeName"),
    printcolumn(
        name = "Priority",
        type_ = "integer",
        json_path = ".spec.replacement.priority"
    ),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(
        name = "Evicted",
        type_ = "integer",
        json_path = ".status.evictedPodsCount"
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
        priority = 1,
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    { "rule": "self.nodeName == oldSelf.nodeName", "message": "is immutable", "fieldPath": ".nodeName" },
    {
        "rule": "has(self.nodeUID) == has(oldSelf.nodeUID) && (!has(self.nodeUID) || self.nodeUID == oldSelf.nodeUID)",
        "message": "is immutable",
        "fieldPath": ".nodeUID",
    },
]))]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct NodeReplacementSpec {
    /// The node's name.
    #[schemars(length(min = 1, max = 253), pattern(schema::DNS_SUBDOMAIN))]
    pub node_name: String,

    /// The node's UID. If no node has it, the replacement is complete. Without it, the node that
    /// has the name when the replacement is first seen is meant.
    #[serde(rename = "nodeUID", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub node_uid: Option<String>,

    /// The settings for this node.
    #[serde(default)]
    #[builder(default)]
    pub replacement: ReplacementSpec,

    /// When the node may start, and what is done to it.
    #[serde(flatten)]
    #[builder(default)]
    pub procedure: Procedure,
}

/// The settings that can differ between the nodes of one rollout.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, bon::Builder,
)]
#[non_exhaustive]
pub struct ReplacementSpec {
    /// Nodes of a higher priority finish before any of a lower one starts, across rollouts.
    #[serde(default)]
    #[builder(default)]
    pub priority: i64,
}

/// What has been done to the node, and what it waits for.
///
/// A pod is listed by its name, or as `namespace/name` if a namesake comes before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = schema::unobserved_status()))]
#[non_exhaustive]
pub struct NodeReplacementStatus {
    /// The generation that this status is about, or -1 before the operator has seen the replacement.
    #[serde(default = "schema::unobserved")]
    pub observed_generation: i64,

    /// The UID of the object that this status is about. A restore from backup changes the UID.
    #[serde(rename = "observedUID", skip_serializing_if = "Option::is_none")]
    pub observed_uid: Option<String>,

    /// The value of the annotation `windlass.dev/retry` that was last acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_retry: Option<String>,

    /// New until it is the node's turn, then `InProgress`, and at last Completed or Failed.
    #[serde(default)]
    pub phase: Phase,

    /// The UID of the node that was found by name: if the spec gives none, or after a restore.
    #[serde(rename = "nodeUID", skip_serializing_if = "Option::is_none")]
    pub node_uid: Option<String>,

    /// The pods that the node had when it was cordoned. Written once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_pods: Option<Vec<String>>,

    /// How many pods the node had.
    #[serde(default)]
    #[schemars(extend("format" = "int32"))]
    pub node_pods_count: usize,

    /// The pods that have left, in that order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evicted_pods: Vec<String>,

    /// How many pods have left.
    #[serde(default)]
    #[schemars(extend("format" = "int32"))]
    pub evicted_pods_count: usize,

    /// The pods that stay.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored_pods: Vec<PodReason>,

    /// How many pods stay.
    #[serde(default)]
    #[schemars(extend("format" = "int32"))]
    pub ignored_pods_count: usize,

    /// The pods that can't be evicted at present, or that made the drain fail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_pods: Vec<PodReason>,

    /// How many pods can't be evicted.
    #[serde(default)]
    #[schemars(extend("format" = "int32"))]
    pub failed_pods_count: usize,

    /// The operator's record of the work, from which it resumes after a restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,

    /// When the node was completed. Written once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_timestamp: Option<Time>,

    /// `CapacityAvailable`, `NodeCordoned`, Ready, and Stalled while a person must act.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<RolloutCondition>,
}

/// A pod, and why it is listed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PodReason {
    /// The pod's name.
    pub name: String,
    /// The cause, for people.
    pub reason: String,
}

impl PodReason {
    /// A pod and its reason.
    pub fn new(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            reason: reason.into(),
        }
    }
}

impl NodeReplacement {
    /// The condition that says whether the node is cordoned.
    pub const NODE_CORDONED: &str = "NodeCordoned";
    /// The condition that says whether the node's pods would fit elsewhere, as of its start.
    pub const CAPACITY_AVAILABLE: &str = "CapacityAvailable";
    /// The reason of `Ready` for a node that was completed without being worked on.
    pub const SKIPPED: &str = "Skipped";

    /// Whether its `beforeDrain` Job or a person has skipped the node.
    pub fn is_skipped(&self) -> bool {
        windlass_conditions::get(self.conditions(), windlass_conditions::READY)
            .is_some_and(|ready| ready.reason == Self::SKIPPED)
    }

    /// The phase, which is New without a status.
    pub fn phase(&self) -> Phase {
        self.status
            .as_ref()
            .map(|status| status.phase)
            .unwrap_or_default()
    }

    /// The conditions, which are none without a status.
    pub fn conditions(&self) -> &[RolloutCondition] {
        self.status
            .as_ref()
            .map_or(&[], |status| &status.conditions)
    }

    /// The record of the work, once that has started.
    pub fn work(&self) -> Option<&Work> {
        self.status.as_ref()?.work.as_ref()
    }

    /// The node's UID, from the status or else from the spec.
    pub fn node_uid(&self) -> Option<&str> {
        let found = self
            .status
            .as_ref()
            .and_then(|status| status.node_uid.as_deref());
        found.or(self.spec.node_uid.as_deref().filter(|uid| !uid.is_empty()))
    }
}
