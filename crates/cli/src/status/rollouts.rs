use std::{cmp::Reverse, collections::HashMap};

use windlass_api::navarchos::{NodeReplacement, NodeRollout, NodeRolloutSchedule, Phase};
use windlass_conditions::{Status, get};
use windlass_manifests::Kind;

use super::{
    snapshot::Snapshot,
    tree::{State, Tree},
};

/// With its rollouts.
pub(super) fn schedule(schedule: &NodeRolloutSchedule, snapshot: &Snapshot) -> Tree {
    let rollouts = snapshot
        .owned_by(Kind::NodeRollout, schedule)
        .map(|found| Tree::decoded(found, |one| rollout(one, snapshot)));
    let spec = &schedule.spec;
    Tree::resource(schedule)
        .summary(format!("{} ({})", spec.schedule.trim(), spec.time_zone))
        .with(rollouts)
}

/// With its nodes, by priority and then by name.
pub(super) fn rollout(rollout: &NodeRollout, snapshot: &Snapshot) -> Tree {
    let mut status = rollout.status.clone().unwrap_or_default();
    let replacements: HashMap<_, _> = snapshot
        .owned_by(Kind::NodeReplacement, rollout)
        .map(|replacement| (replacement.data["spec"]["nodeName"].as_str(), replacement))
        .collect();
    status
        .selected_nodes
        .sort_by_key(|node| (Reverse(node.priority), node.name.clone()));
    let nodes =
        status
            .selected_nodes
            .iter()
            .map(|node| match replacements.get(&Some(&*node.name)) {
                Some(found) => Tree::decoded(found, replacement),
                None if status.replacements_completed.contains(&node.name) => {
                    Tree::part("Node", &node.name, State::Complete)
                }
                None => Tree::part("Node", &node.name, State::Pending),
            });
    let summary = format!(
        "{} of {} nodes complete",
        status.replacements_completed_count,
        status.selected_nodes.len()
    );
    in_phase(Tree::resource(rollout), status.phase)
        .summary(summary)
        .with(nodes)
}

/// With the pods that can't be evicted.
pub(super) fn replacement(replacement: &NodeReplacement) -> Tree {
    let status = replacement.status.clone().unwrap_or_default();
    let mut summary = vec![format!("node {}", replacement.spec.node_name)];
    if replacement.is_skipped() {
        summary.push("skipped".into());
    } else if status.node_pods.is_some() {
        let to_evict = status
            .node_pods_count
            .saturating_sub(status.ignored_pods_count);
        let evicted = status.evicted_pods_count;
        // Pods that arrive after the cordon are evicted too.
        summary.push(format!(
            "{evicted} of {} pods evicted",
            to_evict.max(evicted)
        ));
    }
    let blocked = if status.phase == Phase::Failed {
        State::Failed
    } else {
        State::InProgress
    };
    let pods = status
        .failed_pods
        .iter()
        .map(|pod| Tree::part("Pod", &pod.name, blocked).message(&pod.reason));
    let shortage = get(&status.conditions, NodeReplacement::CAPACITY_AVAILABLE)
        .filter(|capacity| capacity.status == Status::False && status.phase != Phase::Completed)
        .map(|capacity| Tree::part("Check", "capacity", State::Failed).message(&capacity.message));
    in_phase(Tree::resource(replacement), status.phase)
        .summary(summary.join(", "))
        .with(shortage)
        .with(pods)
}

/// These kinds wait their turn and come to an end, which `Ready` alone doesn't tell.
fn in_phase(mut tree: Tree, phase: Phase) -> Tree {
    match (tree.state, phase) {
        (State::InProgress, Phase::New) => tree.state = State::Pending,
        (State::Ready, _) => {
            tree.state = State::Complete;
            return tree.message("");
        }
        _ => {}
    }
    tree
}
