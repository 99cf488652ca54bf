//! Where a pod would go, or why no node takes it.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::Serialize;

use crate::{Quantity, Resource};

/// Where a pod would go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Placement {
    /// This node has room for it and meets all its constraints.
    Fits(Arc<str>),
    /// No node does.
    NoFit(Refusal),
    /// A node meets the constraints that are modelled, but there is one that isn't.
    #[non_exhaustive]
    Unknown {
        /// The node.
        node: Arc<str>,
        /// The constraint.
        constraint: Unmodelled,
    },
}

impl Placement {
    /// The node that was chosen, if any was.
    pub fn node(&self) -> Option<&Arc<str>> {
        match self {
            Self::Fits(node) | Self::Unknown { node, .. } => Some(node),
            Self::NoFit(_) => None,
        }
    }
}

/// Each node's reason for not taking a pod. It displays as a count of nodes for each reason, such as
/// `1 cordoned, 2 short of cpu`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal(pub(super) Arc<[(Arc<str>, Objection)]>);

impl Refusal {
    /// The nodes that were considered, in order, each with its first objection.
    pub fn objections(&self) -> impl Iterator<Item = (&str, &Objection)> {
        self.0
            .iter()
            .map(|(node, objection)| (node.as_ref(), objection))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Taints and volumes can differ from node to node, and the text must fit in a status.
        const MAX_REASONS: usize = 8;
        let mut counts = BTreeMap::<_, usize>::new();
        for (_, objection) in self.objections() {
            *counts.entry(objection.to_string()).or_default() += 1;
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let rest: usize = counts
            .iter()
            .skip(MAX_REASONS)
            .map(|(_, count)| count)
            .sum();
        counts.truncate(MAX_REASONS);
        counts.extend((rest > 0).then(|| ("for other reasons".to_owned(), rest)));
        if counts.is_empty() {
            return f.write_str("there are no nodes");
        }
        let parts: Vec<_> = counts
            .iter()
            .map(|(reason, count)| format!("{count} {reason}"))
            .collect();
        f.write_str(&parts.join(", "))
    }
}

impl Serialize for Refusal {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.objections())
    }
}

/// Why one node won't take a pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Objection {
    /// The request names a node that doesn't exist.
    NoSuchNode,
    /// The node is part of this drain, or of one that is held.
    Draining,
    /// The node's `Ready` condition is not true.
    NotReady,
    /// The node is cordoned.
    Cordoned,
    /// The pod doesn't tolerate the taint with this key.
    Taint(Arc<str>),
    /// The node's labels don't match the selector.
    Selector,
    /// The node doesn't match the required node affinity.
    NodeAffinity,
    /// The persistent volume of this name can't be used on the node.
    VolumeAffinity(Arc<str>),
    /// The node has too little of a resource left.
    #[non_exhaustive]
    Insufficient {
        /// The resource.
        resource: Resource,
        /// What the pod requests.
        requested: Quantity,
        /// What the node has left.
        free: Quantity,
    },
    /// This host port is taken.
    HostPort(i32),
    /// The pod and one on the node must not share it.
    AntiAffinity,
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSuchNode => f.write_str("not in the cluster"),
            Self::Draining => f.write_str("being drained"),
            Self::NotReady => f.write_str("not ready"),
            Self::Cordoned => f.write_str("cordoned"),
            Self::Taint(key) => write!(f, "tainted with {key}"),
            Self::Selector => f.write_str("outside the node selector"),
            Self::NodeAffinity => f.write_str("outside the node affinity"),
            Self::VolumeAffinity(volume) => write!(f, "out of reach of volume {volume}"),
            Self::Insufficient {
                resource: Resource::Pods,
                ..
            } => f.write_str("short of pod slots"),
            Self::Insufficient { resource, .. } => write!(f, "short of {resource}"),
            Self::HostPort(port) => write!(f, "already using host port {port}"),
            Self::AntiAffinity => f.write_str("ruled out by pod anti-affinity"),
        }
    }
}

/// A scheduling constraint that the ledger recognises and doesn't evaluate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Unmodelled {
    /// The pod names a scheduler other than the default one.
    OtherScheduler,
    /// The pod has a scheduling gate.
    SchedulingGate,
    /// The pod has required pod affinity.
    PodAffinity,
    /// The pod has required anti-affinity that isn't by hostname or that selects namespaces by label,
    /// or another pod has such a term against it.
    AntiAffinity,
    /// The pod has a topology spread constraint with `DoNotSchedule`.
    TopologySpread,
    /// The pod claims devices through dynamic resource allocation.
    ResourceClaim,
    /// A toleration has an operator other than `Equal` and `Exists`.
    TolerationOperator,
    /// A claim is missing or unbound, or is made anew for each pod.
    UnboundClaim,
    /// A volume gives its zone by labels, with no node affinity.
    VolumeZoneLabels,
    /// A volume may be held by another pod: an inline disk, or a new pod's `ReadWriteOncePod` claim.
    ExclusiveVolume,
}

impl fmt::Display for Unmodelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OtherScheduler => "a scheduler other than the default one",
            Self::SchedulingGate => "a scheduling gate",
            Self::PodAffinity => "required pod affinity",
            Self::AntiAffinity => "pod anti-affinity by a wider topology or by namespace labels",
            Self::TopologySpread => "a topology spread constraint",
            Self::ResourceClaim => "a dynamic resource claim",
            Self::TolerationOperator => "a toleration that compares numbers",
            Self::UnboundClaim => "a claim whose volume isn't known yet",
            Self::VolumeZoneLabels => "a volume that gives its zone by labels",
            Self::ExclusiveVolume => "a volume that another pod may hold",
        })
    }
}
