use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Phase, Procedure, ReplacementSpec, RolloutCondition};
use crate::schema;

/// Which nodes to drain, in which order, and how.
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
    group = "navarchos.pusher.com",
    version = "v1alpha1",
    kind = "NodeRollout",
    status = "NodeRolloutStatus",
    derive = "PartialEq",
    category = "windlass",
    shortname = "nroll",
    shortname = "nrolls",
    shortname = "nr",
    shortname = "nrs",
    doc = "A NodeRollout drains a set of nodes in order of priority, through one NodeReplacement each.",
    validation = Rule::new(
        "!has(oldSelf.status) || !has(oldSelf.status.replacementsCreatedCount) || oldSelf.status.replacementsCreatedCount == 0 || \
         (self.spec.nodeSelectors == oldSelf.spec.nodeSelectors && self.spec.nodeNames == oldSelf.spec.nodeNames && \
         self.spec.allNodes == oldSelf.spec.allNodes)"
    ).message("spec.nodeSelectors, spec.nodeNames and spec.allNodes are immutable once the nodes are resolved"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.replacementsCreatedCount"),
    printcolumn(name = "Completed", type_ = "integer", json_path = ".status.replacementsCompletedCount"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", priority = 1, json_path = ".status.conditions[?(@.type==\"Ready\")].message")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.allNodes || self.nodeSelectors.all(s, has(s.matchLabels) && size(s.matchLabels) > 0 || \
             has(s.matchExpressions) && size(s.matchExpressions) > 0)",
    "message": "an empty entry selects every node: set spec.allNodes to true if you mean that",
    "fieldPath": ".nodeSelectors",
}]))]
#[non_exhaustive]
pub struct NodeRolloutSpec {
    /// Selects nodes by label. A node that several entries match gets the highest of their priorities.
    #[serde(default)]
    #[schemars(length(max = 128))]
    #[builder(default, into)]
    pub node_selectors: Vec<NodeLabelSelector>,

    /// Selects nodes by name. A priority given here beats any selector's.
    #[serde(default)]
    #[schemars(length(max = 5000))]
    #[builder(default, into)]
    pub node_names: Vec<NodeName>,

    /// Allows an empty entry in `nodeSelectors`, which matches every node. With no selector and no
    /// name at all, it selects every node by itself.
    #[serde(default)]
    #[builder(default)]
    pub all_nodes: bool,

    /// How many nodes may fail before the rollout stops. With any failed node, it ends as Failed.
    #[serde(default)]
    #[schemars(range(max = i32::MAX), extend("format" = "int32"))]
    #[builder(default)]
    pub max_failed: u32,

    /// Deletes the rollout this long after it completed. The default is 48 hours for a rollout made
    /// with `generateName`, and never for a named one, which a tool such as Flux would create again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = i32::MAX), extend("format" = "int32"))]
    pub ttl_seconds_after_finished: Option<u32>,

    /// What is handed down to the replacements. An edit applies to those that haven't started.
    #[serde(flatten)]
    #[builder(default)]
    pub procedure: Procedure,
}

/// Nodes, by their labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[non_exhaustive]
pub struct NodeLabelSelector {
    /// The labels.
    #[serde(flatten)]
    #[schemars(schema_with = "schema::label_selector")]
    pub selector: LabelSelector,

    /// The settings for these nodes.
    #[serde(default)]
    #[builder(default)]
    pub replacement: ReplacementSpec,
}

/// One node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[non_exhaustive]
pub struct NodeName {
    /// The node's name.
    #[schemars(length(min = 1, max = 253))]
    #[builder(into)]
    pub name: String,

    /// The settings for this node.
    #[serde(default)]
    #[builder(default)]
    pub replacement: ReplacementSpec,
}

/// Which nodes the rollout has, and how far it has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = schema::unobserved_status()))]
#[non_exhaustive]
pub struct NodeRolloutStatus {
    /// The generation that this status is about, or -1 before the operator has seen the rollout.
    #[serde(default = "schema::unobserved")]
    pub observed_generation: i64,

    /// The UID of the object that this status is about. A restore from backup changes the UID.
    #[serde(rename = "observedUID", skip_serializing_if = "Option::is_none")]
    pub observed_uid: Option<String>,

    /// The value of the annotation `windlass.dev/retry` that was last acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_retry: Option<String>,

    /// The UID that the rollout first had, if it was restored from a backup.
    #[serde(rename = "originalUID", skip_serializing_if = "Option::is_none")]
    pub original_uid: Option<String>,

    /// The nodes that had started before a backup, and whose replacements have yet to be restored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaited_replacements: Vec<String>,

    /// New until the nodes are resolved, then `InProgress`, and at last Completed or Failed.
    #[serde(default)]
    pub phase: Phase,

    /// The nodes that the selection was resolved to. Written once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub selected_nodes: Vec<SelectedNode>,

    /// The names of those nodes. Written once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacements_created: Option<Vec<String>>,

    /// How many nodes there are.
    #[serde(default)]
    #[schemars(extend("format" = "int32"))]
    pub replacements_created_count: usize,

    /// The names of the nodes that are done or gone, in that order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replacements_completed: Vec<String>,

    /// How many nodes are done or gone.
    #[serde(default)]
    #[schemars(extend("format" = "int32"))]
    pub replacements_completed_count: usize,

    /// How many of those were skipped.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(extend("format" = "int32"))]
    pub replacements_skipped_count: usize,

    /// When the window next opens. Present while it is closed, and nodes are waiting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_window_opening: Option<Time>,

    /// When the last node was completed. Written once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_timestamp: Option<Time>,

    /// `ReplacementsCreated`, `ReplacementsInProgress`, Ready, and Stalled while a person must act.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<RolloutCondition>,
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes one")]
fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// A node of a rollout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct SelectedNode {
    /// The node's name.
    pub name: String,
    /// The node's UID. A later node of that name is no part of the rollout.
    pub uid: String,
    /// The node's priority.
    pub priority: i64,
    /// The name of its replacement, if Navarchos made that or it was restored. Otherwise it follows
    /// from the UIDs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement: Option<String>,
}

impl NodeRollout {
    /// The condition that is true once every node has its replacement.
    pub const REPLACEMENTS_CREATED: &str = "ReplacementsCreated";
    /// The condition that is true until the rollout has ended.
    pub const REPLACEMENTS_IN_PROGRESS: &str = "ReplacementsInProgress";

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
}
