//! What a preview contains.

use serde::Serialize;

/// A whole rollout, played through. It displays as a report for people.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Preview {
    /// Whether any node has a blocker.
    pub would_block: bool,
    /// Whether a workload or a Service would be without a ready pod for a while, or a Job would fail.
    pub would_disrupt: bool,
    /// The number of the wave at which the rollout would stop. Later waves show what would follow
    /// once that is mended.
    pub stops_at_wave: Option<usize>,
    /// What delays the start.
    pub notes: Vec<String>,
    /// The nodes, in order.
    pub waves: Vec<Wave>,
}

/// Nodes that may be in progress together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Wave {
    /// Its position, from 1.
    pub number: usize,
    /// The nodes.
    pub nodes: Vec<NodePreview>,
    /// The Services that would be without a ready endpoint for a while, as `namespace/name`.
    pub services_at_risk: Vec<String>,
    /// The Ingress hosts, with their paths, that lead to those Services.
    pub hosts_at_risk: Vec<String>,
}

impl Wave {
    pub(super) fn disrupts(&self) -> bool {
        let has_loss = |node: &NodePreview| !node.outages.is_empty() || !node.lost_jobs.is_empty();
        !self.services_at_risk.is_empty() || self.nodes.iter().any(has_loss)
    }
}

/// The drain of one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NodePreview {
    /// The node's name.
    pub name: String,
    /// Its priority.
    pub priority: i64,
    /// The pods that leave. One that an earlier wave moved here keeps its old name.
    pub evicted: Vec<Eviction>,
    /// The pods that stay.
    pub ignored: Vec<Remark>,
    /// The pods that would make the node wait or fail.
    pub blockers: Vec<Remark>,
    /// The pods whose workloads would have no ready pod for a while.
    pub outages: Vec<Remark>,
    /// The pods whose eviction would make their Job fail for good.
    #[serde(rename = "lostJobs")]
    pub lost_jobs: Vec<Remark>,
    /// The pods whose `emptyDir` data would be deleted.
    #[serde(rename = "lostData")]
    pub lost_data: Vec<Remark>,
    /// Why the node wouldn't start, if the cause is other nodes.
    #[serde(rename = "heldBack", skip_serializing_if = "Option::is_none")]
    pub held_back: Option<String>,
}

impl NodePreview {
    pub(super) fn is_blocked(&self) -> bool {
        !self.blockers.is_empty() || self.held_back.is_some()
    }
}

/// A pod that leaves its node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Eviction {
    /// The pod, as `namespace/name`.
    pub pod: String,
    /// The node that has room for its replacement.
    pub to: Option<String>,
    /// Why there is no such node, or why it is uncertain.
    pub note: Option<String>,
    /// Whether it serves until its replacement is ready.
    pub surge: bool,
}

/// A pod, and what there is to say about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Remark {
    /// The pod, as `namespace/name`.
    pub pod: String,
    /// The cause, for people.
    pub reason: String,
}
