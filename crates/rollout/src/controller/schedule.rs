//! Decides which nodes start. No I/O.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use k8s_openapi::{api::core::v1::Node, jiff::Timestamp};
use kube::ResourceExt;
use windlass_api::navarchos::{CapacityCheck, NodeReplacement, Phase};
use windlass_cluster::Verdict as Fit;

use super::{
    roster::{Entry, Roster},
    verdict::Verdict,
};
use crate::{control_plane, objects::is_deleting, text::listing, window::BadWindow};

/// The record of the slots must fit in an annotation, whatever the length of the names.
const MOST_SLOTS: usize = 400;

/// Why a node doesn't start. None of these changes as the queue moves, or each step of a rollout
/// would rewrite every waiting replacement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Hold {
    Abandoned,
    Incomplete,
    Stopped,
    Paused,
    Relapsed,
    Window(Timestamp),
    BadWindow(BadWindow),
    Priority,
    NodeBusy,
    ControlPlane(control_plane::Obstacle),
    Topology(String),
    Slots(usize),
    NoRoom(Fit),
}

impl Hold {
    pub(super) fn verdict(&self) -> Verdict {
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
            Self::BadWindow(error) => return Verdict::stalled("InvalidWindow", error.to_string()),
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
            Self::ControlPlane(obstacle) => ("WaitingForControlPlane", obstacle.to_string()),
            Self::NoRoom(fit) => ("WaitingForCapacity", fit.to_string()),
            Self::Slots(limit) => (
                "WaitingForSlot",
                format!("the strictest active maxUnavailable is {limit}, and it is used up"),
            ),
        };
        Verdict::waiting(reason, message)
    }
}

#[derive(Default)]
pub(super) struct Decision {
    /// Each with the result of its capacity check.
    pub(super) starts: Vec<(Arc<NodeReplacement>, Option<Fit>)>,
    pub(super) waits: Vec<(Arc<NodeReplacement>, Hold)>,
    /// When a window opens or closes.
    pub(super) recheck_at: Option<Timestamp>,
}

/// What the active rosters together ask of the nodes in progress.
struct Terms<'a> {
    limit: usize,
    /// The highest priority that is yet to finish.
    top: i64,
    topology_keys: BTreeSet<&'a str>,
}

impl<'a> Terms<'a> {
    fn of(rosters: &'a [(&'a Roster, Option<Hold>)]) -> Self {
        let mut terms = Self {
            limit: MOST_SLOTS,
            top: i64::MIN,
            topology_keys: BTreeSet::new(),
        };
        for (roster, halt) in rosters {
            let unfinished = roster
                .in_phase(Phase::InProgress)
                .chain(roster.in_phase(Phase::New));
            let top = unfinished
                .map(|entry| entry.selected.priority)
                .max()
                .filter(|_| halt.is_none());
            if top.is_some() || roster.in_phase(Phase::InProgress).next().is_some() {
                terms.limit = terms.limit.min(roster.limit);
                terms.top = terms.top.max(top.unwrap_or(i64::MIN));
                terms
                    .topology_keys
                    .extend(roster.procedure.topology_key.as_deref());
            }
        }
        terms
    }

    /// The node's value of each key. Lacking the label is a value like any other.
    fn domain<'n>(&self, node: Option<&'n Node>) -> Option<Vec<Option<&'n String>>> {
        node.map(|node| {
            self.topology_keys
                .iter()
                .map(|key| node.labels().get(*key))
                .collect()
        })
    }
}

/// `busy` are all nodes in progress, in a roster or not, and `control_plane` all control-plane nodes.
/// `reserve` sets room aside for a node's pods, unless it is told that they must fit and they don't.
pub(super) fn decide<'a>(
    rosters: &'a [Roster],
    mut busy: HashMap<&'a str, Option<Arc<Node>>>,
    control_plane: &[&Node],
    mut reserve: impl FnMut(&NodeReplacement, bool) -> Option<Fit>,
) -> Decision {
    let mut decision = Decision {
        recheck_at: rosters.iter().filter_map(Roster::next_change).min(),
        ..Decision::default()
    };
    let rosters: Vec<_> = rosters
        .iter()
        .map(|roster| (roster, roster.halt()))
        .collect();
    let terms = Terms::of(&rosters);
    let mut queue = Vec::new();
    for &(roster, ref halt) in &rosters {
        let relapsed = roster.relapsed().count();
        for entry in roster.in_phase(Phase::New) {
            match halt {
                Some(hold) => decision.hold(entry, hold.clone()),
                None => queue.push((entry, terms.domain(entry.node.as_deref()), roster, relapsed)),
            }
        }
    }
    // By domain, so that one is finished before the next begins.
    queue.sort_by_cached_key(|&(entry, ref domain, ..)| {
        (
            Reverse(entry.selected.priority),
            domain.clone(),
            &entry.selected.name,
        )
    });

    for (entry, domain, roster, relapsed) in queue {
        let mut others = busy
            .values()
            .filter_map(|node| terms.domain(node.as_deref()));
        if entry.selected.priority < terms.top {
            decision.hold(entry, Hold::Priority);
        } else if busy.contains_key(&*entry.selected.name) {
            decision.hold(entry, Hold::NodeBusy);
        } else if !terms.topology_keys.is_empty()
            && domain.is_some_and(|domain| others.any(|other| other != domain))
        {
            decision.hold(entry, Hold::Topology(listing(&terms.topology_keys)));
        } else if busy.len() >= terms.limit || busy.len() + relapsed >= roster.limit {
            decision.hold(entry, Hold::Slots(terms.limit));
        } else if let Some(obstacle) = entry.node.as_deref().and_then(|node| {
            control_plane::obstacle(node, control_plane, |name| busy.contains_key(name))
        }) {
            decision.hold(entry, Hold::ControlPlane(obstacle));
        } else if decision.admit(roster, entry, &mut reserve) {
            busy.insert(&entry.selected.name, entry.node.clone());
        }
    }
    decision
}

impl Decision {
    /// Starts a node whose turn it is, if it can. Returns whether it takes a place.
    fn admit(
        &mut self,
        roster: &Roster,
        entry: &Entry,
        reserve: impl FnOnce(&NodeReplacement, bool) -> Option<Fit>,
    ) -> bool {
        let is_ready = |replacement: &Arc<NodeReplacement>| {
            entry.node.is_some()
                && roster.has_handed_down(replacement)
                && !is_deleting(&**replacement)
        };
        let Some(replacement) = entry.replacement.clone().filter(is_ready) else {
            // Its replacement is still being made or updated, and others mustn't slip in before it.
            return true;
        };
        let check = roster.procedure.capacity_check;
        match (
            check,
            reserve(&replacement, check == CapacityCheck::Enforce),
        ) {
            (CapacityCheck::Enforce, Some(fit @ Fit::NoFit { .. })) => {
                self.hold(entry, Hold::NoRoom(fit));
                return false;
            }
            (CapacityCheck::Skip, _) => self.starts.push((replacement, None)),
            (_, fit) => self.starts.push((replacement, fit)),
        }
        true
    }

    fn hold(&mut self, entry: &Entry, hold: Hold) {
        self.waits.extend(
            entry
                .replacement
                .clone()
                .map(|replacement| (replacement, hold)),
        );
    }
}
