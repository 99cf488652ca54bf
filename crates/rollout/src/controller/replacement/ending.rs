//! What is left to do for a replacement that has ended, or is deleted.

use k8s_openapi::jiff::Timestamp;
use windlass_api::navarchos::{NodeReplacement, Phase};
use windlass_steps::job;

use crate::{
    controller::{
        Inventory, cordon,
        inventory::{is_held, set_held},
        jobs,
        verdict::{Verdict, report, status_saying},
    },
    marks::FINALIZER,
    objects::{controller, has_finished, is_deleting, is_node_ready, uid},
};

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
    // The node was asked to stay cordoned, so no later abort or `uncordon` may open it.
    if let Some(node) =
        node.filter(|node| !replacement.spec.procedure.uncordon && cordon::holder(node).is_some())
    {
        inventory.nodes.patch(&node, cordon::disown).await?;
    }
    // Were it deleted before its rollout has counted it, the node would be drained again.
    let is_uncounted = inventory.rollout_of(replacement).is_some_and(|rollout| {
        let is_missing = rollout.status.as_ref().is_some_and(|status| {
            status.selected_nodes.iter().any(|node| node.name == *name)
                && !status.replacements_completed.contains(name)
        });
        is_missing && !is_deleting(&*rollout)
    });
    set_held(&inventory.replacements, replacement, is_uncounted).await
}

/// Keeps the verdict of a replacement that has ended up with its generation.
pub(super) async fn restate(
    inventory: &Inventory,
    replacement: &NodeReplacement,
) -> kube::Result<()> {
    let by_navarchos = (replacement.phase() == Phase::Completed)
        .then(|| Verdict::done("Completed", "the node is drained"));
    match Verdict::read(replacement.conditions())
        .or(by_navarchos)
        .filter(|_| replacement.phase() != Phase::New)
    {
        Some(verdict) => {
            report(
                inventory,
                replacement,
                status_saying(replacement, &verdict, Timestamp::now()),
            )
            .await
        }
        None => Ok(()),
    }
}

/// Stops the Job, lifts our cordon, and lets the replacement go.
pub(super) async fn abort(
    inventory: &Inventory,
    replacement: &NodeReplacement,
) -> kube::Result<()> {
    if !is_held(replacement) {
        return Ok(());
    }
    let name = &replacement.spec.node_name;
    // A cordon whose reply was lost isn't in the cache.
    let node = inventory
        .nodes
        .refresh(&windlass_runtime::Key::cluster(name))
        .await?;
    let node = node.filter(|node| replacement.node_uid() == Some(uid(&**node)));

    if let Some(record) = replacement.work().and_then(|work| work.job.as_ref()) {
        let found = inventory.jobs.refresh(&jobs::key(record)).await?;
        if let Some(job) = found.filter(|job| jobs::is_ours(job, replacement, record)) {
            job::remove(&inventory.jobs, &job, FINALIZER).await?;
            inventory.refresh_pods_on(name).await?;
            let pods = inventory.pods_by_node.get(name);
            let still_runs = pods.iter().any(|pod| {
                controller(&**pod).is_some_and(|owner| owner.uid == uid(&*job))
                    && !has_finished(pod)
            });
            // A node that is down would never confirm the end, and takes no pods anyway.
            if still_runs && node.as_deref().is_some_and(is_node_ready) {
                let verdict = Verdict::waiting(
                    "Aborting",
                    format!("waiting for the pod of Job {} to stop", jobs::key(record)),
                );
                return report(
                    inventory,
                    replacement,
                    status_saying(replacement, &verdict, Timestamp::now()),
                )
                .await;
            }
        }
    }
    if let Some(node) = node {
        cordon::release(inventory, &node, Some(replacement)).await?;
    }
    set_held(&inventory.replacements, replacement, false).await
}
