//! A drain, and what it would do.

use std::{collections::BTreeSet, fmt, sync::Arc};

use serde::Serialize;

use crate::{ObjectKey, Placement, Refusal, Route, Unmodelled, records::PodRecord};

/// Nodes to be drained at the same time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Drain {
    pub(super) nodes: BTreeSet<Arc<str>>,
    pub(super) spared: BTreeSet<ObjectKey>,
    pub(super) overlapped: BTreeSet<ObjectKey>,
}

impl Drain {
    /// A drain of these nodes, which evicts all pods but static ones and those of `DaemonSet`s.
    pub fn of(nodes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self {
            nodes: nodes.into_iter().map(|node| node.as_ref().into()).collect(),
            spared: BTreeSet::new(),
            overlapped: BTreeSet::new(),
        }
    }

    /// Leaves these pods where they are, too.
    pub fn sparing(mut self, pods: impl IntoIterator<Item = ObjectKey>) -> Self {
        self.spared.extend(pods);
        self
    }

    /// Keeps these pods serving until another has taken over, so that they put no Service at risk.
    pub fn overlapping(mut self, pods: impl IntoIterator<Item = ObjectKey>) -> Self {
        self.overlapped.extend(pods);
        self
    }

    /// The nodes, in order.
    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().map(AsRef::as_ref)
    }
}

/// A node that the ledger doesn't have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no node {node}")]
#[non_exhaustive]
pub struct NoSuchNode {
    /// The name that was asked for.
    pub node: String,
}

/// What a drain would do to pods and to traffic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DrainPlan {
    /// Whether the pods fit elsewhere.
    pub verdict: Verdict,
    /// Every pod on the drained nodes, by node and then by name.
    pub moves: Vec<Move>,
    /// The pods that held drains meant to send to these nodes, and which now need other room.
    pub displaced: Vec<Move>,
    /// The Services that would have no ready endpoint until a replacement pod is ready.
    pub services_at_risk: Vec<ObjectKey>,
    /// The Ingress hosts and paths that lead to those Services.
    pub routes_at_risk: Vec<Route>,
}

/// What happens to one pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Move {
    /// The pod.
    pub pod: ObjectKey,
    /// The node that it is on.
    pub from: Arc<str>,
    /// What becomes of it.
    pub fate: Fate,
}

/// What becomes of a pod in a drain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Fate {
    /// It is evicted, and its controller makes another, which needs room.
    Replaced(Placement),
    /// It is evicted, and has no controller to make another.
    NotReplaced,
    /// It is already terminating, and its controller has already made another.
    AlreadyReplaced,
    /// It isn't evicted: it is static, belongs to a `DaemonSet`, or was [spared](Drain::sparing).
    Stays,
}

/// Whether the pods of a drain fit elsewhere. It displays as a sentence for a status message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "type")]
pub enum Verdict {
    /// Every pod has a node.
    Fits,
    /// At least one pod has none. This outranks `Unknown`.
    #[non_exhaustive]
    NoFit {
        /// The first such pod.
        pod: ObjectKey,
        /// Each node's reason.
        refusal: Refusal,
    },
    /// Every pod has a node as far as the ledger can tell, and for at least one it can't tell all.
    #[non_exhaustive]
    Unknown {
        /// The first such pod.
        pod: ObjectKey,
        /// What wasn't checked.
        constraint: Unmodelled,
    },
}

impl Verdict {
    pub(super) fn of<'a>(moves: impl IntoIterator<Item = &'a Move>) -> Self {
        let mut verdict = Self::Fits;
        for Move { pod, fate, .. } in moves {
            match fate {
                Fate::Replaced(Placement::NoFit(refusal)) => {
                    return Self::NoFit {
                        pod: pod.clone(),
                        refusal: refusal.clone(),
                    };
                }
                Fate::Replaced(Placement::Unknown { constraint, .. }) if verdict == Self::Fits => {
                    verdict = Self::Unknown {
                        pod: pod.clone(),
                        constraint: *constraint,
                    };
                }
                _ => {}
            }
        }
        verdict
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fits => f.write_str("every pod fits on another node"),
            Self::NoFit { pod, refusal } => write!(f, "pod {pod} fits on no node: {refusal}"),
            Self::Unknown { pod, constraint } => {
                write!(
                    f,
                    "whether pod {pod} fits depends on {constraint}, which is not modelled"
                )
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HeldDrain {
    pub(crate) drain: Drain,
    pub(crate) places: Vec<Place>,
}

/// Room held for the replacement of a pod.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Place {
    pub(crate) pod: Arc<PodRecord>,
    pub(crate) to: Arc<str>,
    pub(super) from: Arc<str>,
}
