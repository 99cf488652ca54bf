//! Why a node waits for its turn.

use k8s_openapi::jiff::Timestamp;
use windlass_cluster::Verdict;
use windlass_conditions::Summary;

use crate::{text::listing, window::BadWindow};

/// The reason of a node whose `beforeDrain` Job told it to wait.
pub(crate) const DEFERRED: &str = "Deferred";

/// Why a node doesn't start. None of these changes as the queue moves, or each step of a rollout
/// would rewrite every waiting replacement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Hold {
    Abandoned,
    Incomplete,
    Stopped,
    Paused,
    Relapsed,
    Window(Timestamp),
    BadWindow(BadWindow),
    /// Its `beforeDrain` Job, which has this name, told it to wait until then.
    Deferred(String, Timestamp),
    Priority,
    NodeBusy,
    ControlPlaneBusy,
    /// The control-plane nodes that aren't Ready.
    ControlPlaneNotReady(Vec<String>),
    Topology(String),
    Slots(usize),
    NoRoom(Verdict),
}

impl Hold {
    pub(crate) fn summary(&self) -> Summary {
        let (reason, message) = match self {
            Self::Abandoned => (
                "NotInRollout",
                "its rollout is deleted, is yet to be restored, or doesn't list it".into(),
            ),
            Self::Incomplete => (
                "RolloutIncomplete",
                "some of its rollout's replacements are missing or out of date".into(),
            ),
            Self::Stopped => (
                "RolloutStopped",
                "its rollout has stopped at a failed node".into(),
            ),
            Self::Paused => ("Paused", "spec.paused is set".into()),
            Self::Relapsed => (
                "ReopenedNodesNotReady",
                "nodes that the rollout reopened aren't Ready, and use up maxUnavailable".into(),
            ),
            Self::Window(at) => ("WaitingForWindow", format!("the window next opens at {at}")),
            Self::Deferred(job, at) => (
                DEFERRED,
                format!("beforeDrain Job {job} said to wait, so the node is asked again from {at}"),
            ),
            Self::BadWindow(error) => return Summary::stalled("InvalidWindow", error.to_string()),
            Self::Topology(keys) => (
                "WaitingForTopology",
                format!("nodes with another value of {keys} are in progress"),
            ),
            Self::Priority => (
                "WaitingForPriority",
                "nodes of a higher priority go first".into(),
            ),
            Self::NodeBusy => (
                "WaitingForNode",
                "another replacement is working on the node".into(),
            ),
            Self::ControlPlaneBusy => (
                "WaitingForControlPlane",
                "another control-plane node is in progress".into(),
            ),
            Self::ControlPlaneNotReady(names) => (
                "WaitingForControlPlane",
                format!("other control-plane nodes aren't Ready: {}", listing(names)),
            ),
            Self::NoRoom(fit) => ("WaitingForCapacity", fit.to_string()),
            Self::Slots(limit) => (
                "WaitingForSlot",
                format!("the strictest active maxUnavailable is {limit}, and it is used up"),
            ),
        };
        Summary::waiting(reason, message)
    }
}
