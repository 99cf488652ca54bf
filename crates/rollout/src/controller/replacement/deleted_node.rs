//! A replacement whose node is deleted. It is complete once the node's workloads have recovered.

use k8s_openapi::jiff::Timestamp;
use windlass_api::navarchos::{NodeReplacement, Phase, Stage, Work};
use windlass_conditions::Summary;
use windlass_health::pod::node_name;
use windlass_runtime::{
    Key, Next,
    time::{seconds_after, until},
};

use super::dependents;
use crate::{
    controller::{
        inventory::Inventory,
        report::{completed, report, status_saying},
    },
    drain::Treatment,
    objects::borrowed,
    recovery::Shortfall,
    selection::drain_options,
    status::{UpdateError, on_the_wire},
};

pub(super) async fn follow(
    inventory: &Inventory,
    replacement: &NodeReplacement,
) -> Result<Next, UpdateError> {
    let (name, now) = (&replacement.spec.node_name, Timestamp::now());
    let recovery = &replacement.spec.procedure.recovery;
    if let Some(mut work) = replacement.work().cloned() {
        if !work.node_deleted {
            note_deletion(inventory, replacement, &mut work, now).await?;
        }
        let mut standings: Vec<_> = work
            .workloads
            .iter()
            .map(|workload| inventory.workloads.standing(workload))
            .collect();
        // The pods of a deleted node show as ready until Kubernetes collects them, a minute later.
        if inventory.nodes.get(&Key::cluster(name)).is_none() {
            for standing in &mut standings {
                standing.pods.retain(|pod| node_name(pod) != Some(name));
            }
        }
        // A node that has failed stays so, and keeps its rollout stopped, for as long as it takes.
        let has_failed = replacement.phase() == Phase::Failed;
        let deadline = if has_failed {
            Timestamp::MAX
        } else {
            seconds_after(work.since.0, recovery.deadline_seconds)
        };
        let shortfall = Shortfall::of(
            &work.workloads,
            &standings,
            work.restored,
            recovery,
            deadline,
            now,
        );
        if let Some(summary) = shortfall.summary(has_failed || now >= deadline) {
            let mut status = status_saying(replacement, &summary, now);
            if summary.is_stalled() {
                status.phase = Phase::Failed;
            }
            status.work = Some(work);
            report(inventory, replacement, status).await?;
            return Ok((shortfall.wake < Timestamp::MAX)
                .then(|| until(shortfall.wake, now))
                .into());
        }
    }
    let summary = Summary::ready("NodeGone", "the node no longer exists");
    report(
        inventory,
        replacement,
        completed(replacement, &summary, now)?,
    )
    .await?;
    Ok(Next::OnChange)
}

async fn note_deletion(
    inventory: &Inventory,
    replacement: &NodeReplacement,
    work: &mut Work,
    now: Timestamp,
) -> kube::Result<()> {
    let name = &replacement.spec.node_name;
    // The node may have gone before the drain's first look at it.
    if work.stage == Stage::Draining && inventory.nodes.get(&Key::cluster(name)).is_none() {
        inventory.refresh_pods_on(name).await?;
        let (pods, options) = (
            inventory.pods_by_node.get(name),
            drain_options(&replacement.spec.procedure.drain),
        );
        let mut lost = borrowed(&pods);
        lost.retain(|pod| !matches!(options.treatment_at(pod, now), Treatment::Ignore(_)));
        dependents::note(inventory, work, &lost).await?;
    }
    work.node_deleted = true;
    if replacement.phase() == Phase::InProgress {
        (work.stage, work.since) = (Stage::Recovering, on_the_wire(now));
    }
    Ok(())
}
