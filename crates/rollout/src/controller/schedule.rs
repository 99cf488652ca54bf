//! Decides which nodes start. No I/O.

use std::{cmp::Reverse, collections::HashSet, sync::Arc};

use windlass_api::navarchos::{CapacityCheck, NodeReplacement, Phase};
use windlass_cluster::Verdict as Fit;

use super::{
    roster::{Entry, Roster},
    verdict::Verdict,
};
use crate::objects::is_deleting;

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
    Priority,
    NodeBusy,
    Slots(usize),
    NoRoom(Fit),
}

impl Hold {
    pub(super) fn verdict(&self) -> Verdict {
        let (reason, message) = match self {
            Self::Abandoned => (
                "NotInRollout",
                "the rollout that it names as its owner is deleted, or doesn't list it".into(),
            ),
            Self::Incomplete => (
                "RolloutIncomplete",
                "its rollout can't create or update all of its replacements".into(),
            ),
            Self::Stopped => (
                "RolloutStopped",
                "its rollout has stopped at a failed node".into(),
            ),
            Self::Paused => ("Paused", "spec.paused is set".into()),
            Self::Priority => (
                "WaitingForPriority",
                "nodes of a higher priority go first".into(),
            ),
            Self::NodeBusy => (
                "WaitingForNode",
                "another replacement is working on the node".into(),
            ),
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
}

/// `running` are all replacements in progress, in a roster or not. `reserve` sets room aside for a
/// node's pods, unless it is told that they must fit and they don't.
pub(super) fn decide(
    rosters: &[Roster],
    running: &[Arc<NodeReplacement>],
    mut reserve: impl FnMut(&NodeReplacement, bool) -> Option<Fit>,
) -> Decision {
    let mut decision = Decision::default();
    let (mut limit, mut top, mut queue) = (MOST_SLOTS, i64::MIN, Vec::new());
    for roster in rosters {
        if let Some(hold) = roster.halt() {
            roster
                .in_phase(Phase::New)
                .for_each(|entry| decision.hold(entry, hold.clone()));
            if roster.in_phase(Phase::InProgress).next().is_some() {
                limit = limit.min(roster.limit);
            }
            continue;
        }
        for entry in roster
            .in_phase(Phase::InProgress)
            .chain(roster.in_phase(Phase::New))
        {
            limit = limit.min(roster.limit);
            top = top.max(entry.selected.priority);
        }
        queue.extend(roster.in_phase(Phase::New).map(|entry| (roster, entry)));
    }
    queue.sort_by_key(|(_, entry)| (Reverse(entry.selected.priority), &entry.selected.name));

    let mut busy: HashSet<_> = running
        .iter()
        .map(|replacement| &replacement.spec.node_name)
        .collect();
    for (roster, entry) in queue {
        if entry.selected.priority < top {
            decision.hold(entry, Hold::Priority);
        } else if busy.contains(&entry.selected.name) {
            decision.hold(entry, Hold::NodeBusy);
        } else if busy.len() >= limit {
            decision.hold(entry, Hold::Slots(limit));
        } else {
            let is_ready = |replacement: &Arc<NodeReplacement>| {
                entry.node.is_some()
                    && roster.has_handed_down(replacement)
                    && !is_deleting(&**replacement)
            };
            if let Some(replacement) = entry.replacement.clone().filter(is_ready) {
                let check = roster.procedure.capacity_check;
                match (
                    check,
                    reserve(&replacement, check == CapacityCheck::Enforce),
                ) {
                    (CapacityCheck::Enforce, Some(fit @ Fit::NoFit { .. })) => {
                        decision.hold(entry, Hold::NoRoom(fit));
                        continue;
                    }
                    (CapacityCheck::Skip, _) => decision.starts.push((replacement, None)),
                    (_, fit) => decision.starts.push((replacement, fit)),
                }
            }
            // One whose replacement is still being made or updated keeps its place.
            busy.insert(&entry.selected.name);
        }
    }
    decision
}

impl Decision {
    fn hold(&mut self, entry: &Entry, hold: Hold) {
        self.waits.extend(
            entry
                .replacement
                .clone()
                .map(|replacement| (replacement, hold)),
        );
    }
}
