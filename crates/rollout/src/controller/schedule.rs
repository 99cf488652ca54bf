//! Decides which replacements start. No I/O.

use std::{collections::HashSet, sync::Arc};

use k8s_openapi::{api::core::v1::Node, jiff::Timestamp};
use windlass_api::navarchos::{CapacityCheck, NodeReplacement, Phase};
use windlass_cluster::Verdict;
use windlass_health::meta::is_terminating;

use super::roster::{Entry, Roster};
use crate::{
    hold::Hold,
    order::{Busy, Candidate, Rules, opening_load},
};

#[derive(Default)]
pub(super) struct Decision {
    /// Each with the result of its capacity check.
    pub(super) starts: Vec<(Arc<NodeReplacement>, Option<Verdict>)>,
    pub(super) waits: Vec<(Arc<NodeReplacement>, Hold)>,
    /// The UIDs of the nodes that only wait for their turn, and not for a person or a window.
    pub(super) awaiting: HashSet<String>,
    /// When a window opens or closes, or a node is to be asked again.
    pub(super) recheck_at: Option<Timestamp>,
}

/// `busy` are all nodes in progress, in a roster or not, and `nodes` all nodes of the cluster.
/// `load` counts the pods that a node's drain would move.
/// `reserve` sets room aside for a node's pods, unless it is told that they must fit and they don't.
pub(super) fn decide<'a>(
    rosters: &'a [Roster],
    busy: Busy<'a>,
    nodes: Vec<&'a Node>,
    load: impl Fn(&str) -> usize,
    mut reserve: impl FnMut(&NodeReplacement, bool) -> Option<Verdict>,
    now: Timestamp,
) -> Decision {
    let mut decision = Decision::default();
    let mut changes: Vec<_> = rosters.iter().filter_map(Roster::next_change).collect();
    let (mut rules, mut queue, mut waits) = (Rules::new(nodes), Vec::new(), Vec::new());
    for roster in rosters {
        let (halt, running) = (roster.halt(), || roster.in_phase(Phase::InProgress));
        let priorities = running()
            .chain(roster.in_phase(Phase::New))
            .map(|entry| entry.selected.priority);
        let top_priority = priorities.max().filter(|_| halt.is_none());
        if top_priority.is_some() || running().next().is_some() {
            rules.add(
                roster.limit,
                top_priority,
                roster.procedure.topology_key.as_deref(),
            );
        }
        let limit = roster.limit.saturating_sub(roster.relapsed().count());
        let has_begun = roster.entries.iter().any(Entry::has_begun);
        if halt.is_none() {
            let awaiting = roster.entries.iter().filter(|entry| entry.awaits_drain());
            decision
                .awaiting
                .extend(awaiting.map(|entry| entry.selected.uid.clone()));
        }
        for entry in roster.in_phase(Phase::New) {
            let (selected, node) = (&entry.selected, entry.node.as_deref());
            let deferral = entry.deferral().filter(|(_, at)| now < *at);
            changes.extend(deferral.as_ref().map(|(_, at)| *at));
            match halt
                .clone()
                .or(deferral.map(|(job, at)| Hold::Deferred(job, at)))
            {
                Some(hold) => waits.push(((roster, entry), hold)),
                None => queue.push((
                    Candidate {
                        selected,
                        node,
                        limit,
                        load: opening_load(&roster.procedure, has_begun, || load(&selected.name)),
                    },
                    (roster, entry),
                )),
            }
        }
    }
    decision.recheck_at = changes.into_iter().min();
    let queued = rules.admit(queue, busy, |(roster, entry)| {
        decision.start(roster, entry, &mut reserve)
    });
    waits.extend(queued);
    decision.waits = (waits.into_iter())
        .filter_map(|((_, entry), hold)| Some((entry.replacement.clone()?, hold)))
        .collect();
    decision
}

impl Decision {
    /// Starts a node whose turn it is, unless its pods must fit elsewhere and don't.
    fn start(
        &mut self,
        roster: &Roster,
        entry: &Entry,
        reserve: impl FnOnce(&NodeReplacement, bool) -> Option<Verdict>,
    ) -> Result<(), Hold> {
        let is_current = |replacement: &Arc<NodeReplacement>| {
            entry.node.is_some()
                && roster.is_up_to_date(replacement)
                && !is_terminating(&**replacement)
        };
        let Some(replacement) = entry.replacement.clone().filter(is_current) else {
            // Its replacement is still being created or updated. It keeps its turn meanwhile.
            self.awaiting.remove(&entry.selected.uid);
            return Ok(());
        };
        let check = roster.procedure.capacity_check;
        match (
            check,
            reserve(&replacement, check == CapacityCheck::Enforce),
        ) {
            (CapacityCheck::Enforce, Some(fit @ Verdict::NoFit { .. })) => {
                return Err(Hold::NoRoom(fit));
            }
            (CapacityCheck::Skip, _) => self.starts.push((replacement, None)),
            (_, fit) => self.starts.push((replacement, fit)),
        }
        if roster.procedure.before_drain.is_none() {
            self.awaiting.remove(&entry.selected.uid);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use windlass_api::navarchos::Phase::{Completed, Failed, InProgress, New};

    use super::*;
    use crate::controller::fixtures::{NOW, roster};

    fn decision(rosters: &[Roster]) -> Decision {
        let running = rosters
            .iter()
            .flat_map(|roster| roster.in_phase(InProgress));
        let busy = running.map(|entry| (&*entry.selected.name, entry.node.as_deref()));
        decide(
            rosters,
            busy.collect(),
            Vec::new(),
            |name| usize::from(name == "a"),
            |_, _| None,
            NOW,
        )
    }

    /// The nodes that start, and then the others with their reasons.
    fn outcome(rosters: &[Roster]) -> String {
        let Decision { starts, waits, .. } = decision(rosters);
        let starts = starts.iter().map(|(one, _)| one.spec.node_name.clone());
        let waits = waits
            .iter()
            .map(|(one, hold)| format!("{}:{}", one.spec.node_name, hold.summary().reason));
        starts.chain(waits).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_higher_priority_finishes_first_across_rollouts() {
        let wide = json!({ "maxUnavailable": 2 });
        for (phase, expected) in [
            (New, "b a:WaitingForPriority"),
            (InProgress, "a:WaitingForPriority"),
            (Completed, "a"),
        ] {
            assert_eq!(
                outcome(&[
                    roster(&wide, 1, &[("a", New)]),
                    roster(&wide, 2, &[("b", phase)])
                ]),
                expected
            );
        }
    }

    #[test]
    fn no_rollout_waits_for_one_that_is_stopped_paused_or_outside_its_window() {
        let rosters = [
            roster(&json!({}), 9, &[("a", Failed), ("b", New)]),
            roster(&json!({ "paused": true }), 9, &[("c", New)]),
            roster(
                &json!({ "window": { "start": "09:00", "end": "10:00" } }),
                9,
                &[("d", New)],
            ),
            roster(
                &json!({ "maxUnavailable": 2 }),
                0,
                &[("e", New), ("f", New)],
            ),
        ];
        assert_eq!(
            outcome(&rosters),
            "e f b:RolloutStopped c:Paused d:WaitingForWindow"
        );
        assert_eq!(
            decision(&rosters).recheck_at,
            Some(NOW + std::time::Duration::from_hours(1))
        );
    }

    #[test]
    fn the_strictest_active_limit_wins_and_a_node_is_never_worked_on_twice() {
        let five = ["a", "b", "c", "d", "e"].map(|name| (name, New));
        for (phase, expected) in [
            (
                New,
                "a b a:WaitingForNode c:WaitingForSlot d:WaitingForSlot e:WaitingForSlot",
            ),
            (Completed, "a b c d:WaitingForSlot e:WaitingForSlot"),
        ] {
            let strict = roster(&json!({ "maxUnavailable": 2 }), 0, &[("a", phase)]);
            assert_eq!(
                outcome(&[
                    roster(&json!({ "maxUnavailable": "79%" }), 0, &five),
                    strict
                ]),
                expected
            );
        }
    }

    #[test]
    fn the_emptiest_node_opens_a_rollout_that_reopens_its_nodes_and_the_rest_go_by_name() {
        let first = |settings, phase| {
            let nodes = [("a", New), ("b", phase), ("c", New)];
            let decision = decision(&[roster(&settings, 0, &nodes)]);
            let started = decision.starts[0].0.spec.node_name.clone();
            assert!(decision.awaiting.len() == 1 + usize::from(phase == New));
            assert!(!decision.awaiting.contains(&started));
            started
        };
        assert_eq!(first(json!({ "uncordon": true }), New), "b");
        assert_eq!(first(json!({ "uncordon": true }), Completed), "a");
        assert_eq!(first(json!({}), New), "a");
    }

    #[test]
    fn max_failed_tolerates_that_many() {
        for (tolerated, expected) in [(1, "c:RolloutStopped"), (2, "c")] {
            let nodes = [("a", Failed), ("b", Failed), ("c", New)];
            assert_eq!(
                outcome(&[roster(&json!({ "maxFailed": tolerated }), 0, &nodes)]),
                expected
            );
        }
    }

    #[test]
    fn a_topology_key_binds_the_nodes_of_other_rollouts_too() {
        let zonal = json!({ "maxUnavailable": 3, "topologyKey": "zone" });
        let plain = roster(
            &json!({ "maxUnavailable": 3 }),
            0,
            &[("b2", New), ("c1", New)],
        );
        assert_eq!(
            outcome(&[roster(&zonal, 0, &[("a1", InProgress)]), plain]),
            "c1 b2:WaitingForTopology"
        );
    }

    #[test]
    fn sixty_nodes_in_three_zones_roll_one_zone_at_a_time() {
        let names: Vec<_> = ('a'..='t')
            .flat_map(|letter| [0, 1, 2].map(|zone| format!("{letter}{zone}")))
            .collect();
        let nodes: Vec<_> = names.iter().map(|name| (&**name, New)).collect();
        let mut rosters = [roster(
            &json!({ "maxUnavailable": 3, "topologyKey": "zone" }),
            0,
            &nodes,
        )];
        let (mut zones, mut most) = (Vec::new(), 0);
        for _ in &names {
            for (started, _) in decision(&rosters).starts {
                let position = names
                    .iter()
                    .position(|name| *name == started.spec.node_name);
                rosters[0].entries[position.unwrap()].phase = InProgress;
            }
            let mut running: Vec<_> = rosters[0]
                .entries
                .iter_mut()
                .filter(|entry| entry.phase == InProgress)
                .collect();
            zones.extend(
                running
                    .iter()
                    .map(|entry| entry.selected.name[1..].to_owned()),
            );
            most = most.max(running.len());
            running[0].phase = Completed;
        }
        zones.dedup();
        assert_eq!((&*zones.concat(), most), ("012", 3));
    }

    #[test]
    fn the_nodes_of_one_rollout_start_by_priority() {
        let nodes = ["a", "b", "c", "d"].map(|name| (name, New));
        let mut rosters = [roster(&json!({}), 0, &nodes)];
        for (entry, priority) in rosters[0].entries.iter_mut().zip([0, 10, 20, -1]) {
            entry.selected.priority = priority;
        }
        for next in [2, 1, 0, 3] {
            let starts = decision(&rosters).starts;
            assert!(
                starts
                    .iter()
                    .map(|(one, _)| &*one.spec.node_name)
                    .eq([nodes[next].0])
            );
            rosters[0].entries[next].phase = Completed;
        }
    }
}
