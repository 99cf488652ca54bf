//! When a rollout's next status is written. No I/O.
//!
//! The status names every node, and the server stores all of it at each write. So a large rollout is
//! written a fixed number of times, and the bytes grow only with its nodes.

use windlass_api::navarchos::NodeRolloutStatus;
use windlass_conditions::Summary;

/// A rollout of more nodes is large.
const SMALL: usize = 100;

/// In how many steps a large rollout counts its completed nodes.
const STEPS: usize = 20;

pub(super) fn is_large(nodes: usize) -> bool {
    nodes > SMALL
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Due {
    Now,
    /// It only reports progress.
    InALull,
    /// With a later one.
    NotYet,
}

pub(super) fn due(stored: &NodeRolloutStatus, next: &NodeRolloutStatus) -> Due {
    let [before, after] = [stored, next].map(|status| Summary::read(&status.conditions));
    let is_routine = (after.as_ref()).is_some_and(|own| own.reason == "Progressing")
        && facts(stored) == facts(next);
    let nodes = next.selected_nodes.len();
    let step = |status: &NodeRolloutStatus| status.replacements_completed_count * STEPS / nodes;
    if stored == next {
        Due::NotYet
    } else if !is_routine {
        Due::Now
    } else if !is_large(nodes) {
        Due::InALull
    } else if before == after && step(stored) == step(next) {
        Due::NotYet
    } else {
        Due::Now
    }
}

/// All but the completed nodes and the wording.
fn facts(status: &NodeRolloutStatus) -> NodeRolloutStatus {
    let mut facts = status.clone();
    (
        facts.replacements_completed,
        facts.replacements_completed_count,
    ) = (Vec::new(), 0);
    facts.replacements_skipped_count = 0;
    for condition in &mut facts.conditions {
        (condition.message, condition.last_update_time) = Default::default();
    }
    facts
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;
    use windlass_api::navarchos::SelectedNode;

    use super::*;

    fn status(nodes: usize, completed: usize, summary: &Summary) -> NodeRolloutStatus {
        let mut status = NodeRolloutStatus::default();
        status.selected_nodes = vec![
            SelectedNode::builder()
                .name("a")
                .uid("a")
                .priority(0)
                .build();
            nodes
        ];
        status.replacements_completed_count = completed;
        status.replacements_skipped_count = completed / 2;
        summary.write_status(&mut status, Some(1), Timestamp::UNIX_EPOCH);
        status
    }

    #[test]
    fn a_large_rollout_is_written_as_often_whatever_its_size() {
        let going = Summary::waiting("Progressing", "under way");
        for nodes in [101, 1000] {
            let (mut stored, mut writes) = (status(nodes, 0, &going), 0);
            for completed in 0..=nodes {
                let next = status(nodes, completed, &going);
                if due(&stored, &next) != Due::NotYet {
                    (stored, writes) = (next, writes + 1);
                }
            }
            assert_eq!(writes, 20, "{nodes} nodes");
        }
    }

    #[test]
    fn trouble_never_waits_and_a_small_rollouts_progress_only_for_a_lull() {
        let going = Summary::waiting("Progressing", "a: draining");
        let onward = Summary::waiting("Progressing", "b: draining");
        for (nodes, next, expected) in [
            (5, &onward, Due::InALull),
            (5, &Summary::waiting("Paused", "a: draining"), Due::Now),
            (500, &Summary::stalled("DrainRefused", "a"), Due::Now),
            (500, &onward, Due::Now),
        ] {
            let (stored, next) = (status(nodes, 0, &going), status(nodes, 1, next));
            assert_eq!(due(&stored, &next), expected, "{:?}", next.conditions);
        }
    }
}
