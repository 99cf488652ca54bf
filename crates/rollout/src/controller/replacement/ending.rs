//! What is left to do for a replacement that has ended, or is deleted.

use std::sync::Arc;

use k8s_openapi::{api::core::v1::Node, jiff::Timestamp};
use kube::ResourceExt;
use windlass_api::navarchos::{NodeReplacement, Phase, Stage};
use windlass_conditions::Summary;
use windlass_health::{
    meta::is_terminating,
    meta::uid,
    node::{self, is_cordoned},
};
use windlass_runtime::Key;

use super::agents;
use crate::controller::{
    cordon::{self, UnverifiedJob},
    inventory::{Inventory, is_held, set_held},
    jobs,
    report::{completed, report, status_saying},
    surges,
};
use crate::{marks::SKIP, status::UpdateError};

/// Lets go of a completed replacement and of its cordon.
pub(super) async fn conclude(
    inventory: &Inventory,
    replacement: &NodeReplacement,
) -> kube::Result<()> {
    if !is_held(replacement) {
        return restate(inventory, replacement).await;
    }
    let name = &replacement.spec.node_name;
    let node = inventory.node(name, replacement.node_uid().unwrap_or_default());
    if let Some(node) = node.filter(|_| !replacement.is_skipped()) {
        let (stays_closed, job) = (
            !replacement.spec.procedure.uncordon,
            job_result(replacement),
        );
        let edit = |node: &mut Node| {
            // The node was asked to stay cordoned, so no later abort or `uncordon` may open it.
            if stays_closed && cordon::holder(node).is_some() {
                cordon::disown(node);
            } else if job == Some(JobResult::Verified)
                && cordon::holder(node).is_none()
                && UnverifiedJob::on(node).is_some()
            {
                UnverifiedJob::clear(node);
            }
        };
        inventory.nodes.patch(&node, edit).await?;
    }
    // Were it deleted before its rollout has counted it, the node would be drained again.
    let is_uncounted = inventory.rollout_of(replacement).is_some_and(|rollout| {
        let is_missing = rollout.status.as_ref().is_some_and(|status| {
            status.selected_nodes.iter().any(|node| node.name == *name)
                && !status.replacements_completed.contains(name)
        });
        is_missing && !is_terminating(&*rollout)
    });
    set_held(&inventory.replacements, replacement, is_uncounted).await
}

/// Keeps the summary of a replacement that has ended up with its generation.
pub(super) async fn restate(
    inventory: &Inventory,
    replacement: &NodeReplacement,
) -> kube::Result<()> {
    let by_navarchos = (replacement.phase() == Phase::Completed)
        .then(|| Summary::ready("Completed", "the node is drained"));
    match Summary::read(replacement.conditions())
        .or(by_navarchos)
        .filter(|_| replacement.phase() != Phase::New)
    {
        Some(summary) => {
            report(
                inventory,
                replacement,
                status_saying(replacement, &summary, Timestamp::now()),
            )
            .await
        }
        None => Ok(()),
    }
}

/// How a node has come out of its Jobs after the drain.
#[derive(Clone, Copy, PartialEq)]
enum JobResult {
    Verified,
    /// The Job has yet to end, has failed, or has left the node unhealthy.
    Unverified,
}

/// `None` if no Job is known to have started.
fn job_result(replacement: &NodeReplacement) -> Option<JobResult> {
    let work = replacement.work()?;
    jobs::on_closed_node(work).filter(|job| job.uid.is_some() || work.restored)?;
    let is_unverified = match replacement.phase() {
        Phase::Completed => false,
        Phase::Failed if work.stage == Stage::Recovering => Summary::read(replacement.conditions())
            .is_some_and(|summary| summary.reason == agents::NOT_READY),
        Phase::Failed => true,
        _ => work.stage < Stage::Reopening,
    };
    Some(if is_unverified {
        JobResult::Unverified
    } else {
        JobResult::Verified
    })
}

/// The mark that the node needs and lacks, so that no deletion reopens it.
pub(super) fn missing_mark(replacement: &NodeReplacement, node: &Node) -> Option<UnverifiedJob> {
    let is_needed = job_result(replacement) == Some(JobResult::Unverified)
        && cordon::is_held_by(node, replacement);
    let mark = UnverifiedJob::of(replacement.work()?).filter(|_| is_needed)?;
    (UnverifiedJob::on(node).as_ref() != Some(&mark)).then_some(mark)
}

/// Whether a deleted or skipped replacement must go on, because its Job has started and the node isn't through it.
pub(super) async fn must_finish(
    inventory: &Inventory,
    replacement: &NodeReplacement,
) -> kube::Result<bool> {
    let Some((work, record)) = replacement
        .work()
        .and_then(|work| Some((work, jobs::on_closed_node(work)?)))
    else {
        return Ok(false);
    };
    if replacement.phase() != Phase::InProgress || !is_held(replacement) {
        return Ok(false);
    }
    let node_uid = replacement.node_uid().unwrap_or_default();
    let Some(node) = inventory
        .find_node(&replacement.spec.node_name, node_uid)
        .await?
    else {
        return Ok(false);
    };
    Ok(match work.stage {
        // A Job whose creation got no reply isn't in the cache.
        Stage::RunningJob if record.uid.is_none() => {
            (inventory.jobs.refresh(&jobs::key(record)).await?)
                .is_some_and(|job| jobs::is_ours(&job, replacement, record))
        }
        Stage::Reopening => !node::is_ready(&node),
        stage => stage < Stage::Reopening,
    })
}

/// Lifts our cordon, unless the Job has harmed the node, and lets the replacement go.
pub(super) async fn abort(
    inventory: &Inventory,
    replacement: &NodeReplacement,
) -> kube::Result<()> {
    if !is_held(replacement) {
        return Ok(());
    }
    if let Some(node) = stop_work(inventory, replacement).await? {
        cordon::release(inventory, &node, Some(replacement)).await?;
    }
    set_held(&inventory.replacements, replacement, false).await
}

pub(super) fn is_to_be_skipped(replacement: &NodeReplacement) -> bool {
    replacement.phase() != Phase::Completed
        && replacement
            .annotations()
            .get(SKIP)
            .is_some_and(|value| value == "true")
}

/// Leaves the node as an abort would, and counts it as done.
pub(super) async fn skip(
    inventory: &Inventory,
    replacement: &NodeReplacement,
) -> Result<(), UpdateError> {
    let node = stop_work(inventory, replacement).await?;
    if let Some(node) =
        node.filter(|node| is_cordoned(node) && cordon::is_held_by(node, replacement))
    {
        cordon::let_go(inventory, &node, Some(replacement)).await?;
    }
    let summary = Summary::ready(
        NodeReplacement::SKIPPED,
        format!("the annotation {SKIP} is set"),
    );
    let status = completed(replacement, &summary, Timestamp::now())?;
    Ok(report(inventory, replacement, status).await?)
}

/// Undoes the surges, and returns the node once it shows whether a Job may have harmed it.
async fn stop_work(
    inventory: &Inventory,
    replacement: &NodeReplacement,
) -> kube::Result<Option<Arc<Node>>> {
    surges::undo_for(inventory, replacement).await?;
    // A cordon whose reply was lost isn't in the cache.
    let node = inventory
        .nodes
        .refresh(&Key::cluster(&replacement.spec.node_name))
        .await?;
    let Some(node) = node.filter(|node| replacement.node_uid() == Some(uid(&**node))) else {
        return Ok(None);
    };
    let edit = |node: &mut Node| {
        if let Some(mark) = missing_mark(replacement, node) {
            mark.mark(node);
        } else if job_result(replacement) == Some(JobResult::Verified)
            && is_cordoned(node)
            && cordon::is_held_by(node, replacement)
        {
            UnverifiedJob::clear(node);
            cordon::close(node, replacement);
        }
    };
    inventory.nodes.patch(&node, edit).await
}
