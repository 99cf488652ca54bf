//! Keeps a replacement's checkpoint, and gives a restored one its status back.

use k8s_openapi::{api::core::v1::Node, jiff::Timestamp};
use kube::ResourceExt;
use windlass_api::navarchos::{NodeReplacement, NodeReplacementStatus, Phase, Stage};
use windlass_conditions::Summary;
use windlass_health::{meta::is_terminating, node::is_cordoned};
use windlass_runtime::{Key, Next, time::until};

use crate::{
    controller::{
        checkpoint::{Link, PATIENCE, ReplacementCheckpoint, after_restore},
        cordon,
        inventory::{Inventory, hold},
        report::{report, retry_request, status_saying},
        roster::label,
    },
    status::on_the_wire,
};

/// Brings the checkpoint and the labels up to date, and puts our finalizer on a replacement that has started.
/// Returns whether it had to: the write then calls for another reconcile.
pub(super) async fn save(
    inventory: &Inventory,
    replacement: &NodeReplacement,
) -> kube::Result<bool> {
    let mut next = replacement.clone();
    if replacement.phase() == Phase::InProgress && !is_terminating(replacement) {
        hold(&mut next, true);
    }
    // With a checkpoint and no status of its own, it would pass for restored.
    if (replacement.status.as_ref())
        .is_some_and(|status| status.observed_uid == replacement.metadata.uid)
    {
        let node = inventory.node(
            &replacement.spec.node_name,
            replacement.node_uid().unwrap_or_default(),
        );
        let has_cordon = node.is_some_and(|node| cordon::is_held_by(&node, replacement));
        let rollout = inventory.rollout_of(replacement);
        label(&mut next, rollout.as_deref());
        ReplacementCheckpoint::of(replacement, rollout.as_deref(), has_cordon).write(&mut next);
    }
    let is_outdated = next.metadata != replacement.metadata;
    if is_outdated {
        (inventory.replacements)
            .patch(replacement, |stored| *stored = next)
            .await?;
    }
    Ok(is_outdated)
}

/// Takes the next step from a checkpoint to a status. Nodes may have new UIDs, so the name decides.
pub(super) async fn resume(
    inventory: &Inventory,
    replacement: &NodeReplacement,
    mut checkpoint: ReplacementCheckpoint,
) -> kube::Result<Next> {
    // First, because once it has a status, the lack of an owner would mean that it was orphaned.
    if let Some(rollout) = checkpoint
        .rollout
        .as_mut()
        .filter(|rollout| rollout.link == Link::Owned)
    {
        rollout.link = Link::Restored;
        (inventory.replacements)
            .patch(replacement, |stored| checkpoint.write(stored))
            .await?;
        return Ok(Next::OnChange);
    }
    let (name, now) = (&replacement.spec.node_name, Timestamp::now());
    let is_unmatched = checkpoint.phase == Phase::New && checkpoint.outcome.is_some();
    let has_node = !is_unmatched
        && checkpoint
            .work
            .as_ref()
            .is_none_or(|work| !work.node_deleted);
    let node = inventory
        .nodes
        .refresh(&Key::cluster(name))
        .await?
        .filter(|_| has_node);

    let patience = after_restore(replacement, PATIENCE);
    if has_node && node.is_none() && checkpoint.phase != Phase::Completed && now < patience {
        let message =
            format!("node {name} is yet to be restored, and counts as deleted at {patience}");
        let mut status = status_saying(replacement, &Summary::waiting("Restoring", message), now);
        status.observed_uid = None;
        report(inventory, replacement, status).await?;
        return Ok(Next::After(until(patience, now)));
    }
    // A node that has registered anew has lost its cordon.
    if let Some(node) = node
        .as_deref()
        .filter(|node| checkpoint.keeps_cordon && !is_cordoned(node))
    {
        inventory
            .nodes
            .patch(node, |node| cordon::close(node, replacement))
            .await?;
    }
    let mut status = status_from(replacement, checkpoint, node.as_deref(), now);
    if is_unmatched {
        status.node_uid = None;
    }
    report(inventory, replacement, status).await?;
    Ok(Next::OnChange)
}

fn status_from(
    replacement: &NodeReplacement,
    checkpoint: ReplacementCheckpoint,
    node: Option<&Node>,
    now: Timestamp,
) -> NodeReplacementStatus {
    let summary = (checkpoint.outcome)
        .unwrap_or_else(|| Summary::waiting("Restoring", "resuming from a backup"));
    let mut status = status_saying(replacement, &summary, now);
    status.phase = checkpoint.phase;
    status.observed_retry = retry_request(replacement);
    status.completion_timestamp = checkpoint.completion_timestamp;
    // No node has the empty UID.
    status.node_uid = Some(node.and_then(ResourceExt::uid).unwrap_or_default());
    status.work = checkpoint.work.map(|mut work| {
        (work.since, work.restored) = (on_the_wire(now), true);
        if work.stage > Stage::Draining {
            status.node_pods.get_or_insert_default();
        }
        work
    });
    status
}
