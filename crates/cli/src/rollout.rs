//! `windlass rollout`: steering a node rollout. Each function returns a line that says what follows.

use anyhow::{Context, bail, ensure};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions},
};
use serde_json::json;
use windlass_api::navarchos::{NodeReplacement, NodeRollout, Phase, Stage};
use windlass_conditions::{STALLED, is_true};
use windlass_health::meta::{controls, is_terminating};
use windlass_rollout::marks::{self, label_value};
use windlass_runtime::ErrorExt;

use crate::{
    fit::REMEDY,
    names::{NODE_KINDS, bare_name},
};

/// Sets `spec.paused`, or with `false` unsets it.
///
/// # Errors
/// If there is no such unfinished rollout, or a request fails.
pub async fn pause(client: &Client, name: &str, paused: bool) -> anyhow::Result<String> {
    let rollout = unfinished(client, name).await?;
    let name = rollout.name_any();
    let patch = json!({ "metadata": { "uid": rollout.uid() }, "spec": { "paused": paused } });
    (Api::<NodeRollout>::all(client.clone()))
        .patch(&name, &PatchParams::default(), &Patch::Merge(patch))
        .await
        .with_context(|| format!("can't change rollout {name}"))?;
    Ok(match (paused, rollout.spec.procedure.paused) {
        (true, _) => {
            format!("rollout {name} is paused: no other node starts, and no afterDrain Job")
        }
        (false, true) => format!("rollout {name} is resumed"),
        (false, false) => format!("rollout {name} wasn't paused"),
    })
}

/// Deletes the rollout, which makes the operator undo what it can.
///
/// # Errors
/// As for [`pause`].
pub async fn abort(client: &Client, name: &str) -> anyhow::Result<String> {
    let rollout = unfinished(client, name).await?;
    let name = rollout.name_any();
    (Api::<NodeRollout>::all(client.clone()))
        .delete(&name, &only(rollout.uid(), None))
        .await
        .with_context(|| format!("can't delete rollout {name}"))?;
    Ok(format!(
        "rollout {name} is aborted, and goes once a running Job has ended. Its unfinished nodes are \
         uncordoned, except one that a Job may have harmed"
    ))
}

/// Deletes a failed node's replacement, so that the rollout makes another.
///
/// # Errors
/// As for [`pause`], and if the node isn't in the rollout or hasn't failed.
pub async fn retry(client: &Client, name: &str, node: &str) -> anyhow::Result<String> {
    let replacement = unfinished_node(client, name, node).await?;
    let node = &replacement.spec.node_name;
    ensure!(
        is_true(replacement.conditions(), STALLED),
        "node {node} hasn't failed, so there is nothing to try again"
    );
    let version = only(replacement.uid(), replacement.resource_version());
    (Api::<NodeReplacement>::all(client.clone()))
        .delete(&replacement.name_any(), &version)
        .await
        .with_context(|| format!("can't delete the replacement of node {node}"))?;
    Ok(format!(
        "node {node} is tried again, with the rollout's present settings"
    ))
}

/// Marks a node's replacement, so that the rollout goes on without that node.
///
/// # Errors
/// As for [`pause`], and if the node isn't in the rollout or is completed.
pub async fn skip(client: &Client, name: &str, node: &str) -> anyhow::Result<String> {
    let replacement = unfinished_node(client, name, node).await?;
    let node = &replacement.spec.node_name;
    let metadata = json!({ "uid": replacement.uid(), "annotations": { marks::SKIP: "true" } });
    let patch = Patch::Merge(json!({ "metadata": metadata }));
    (Api::<NodeReplacement>::all(client.clone()))
        .patch(&replacement.name_any(), &PatchParams::default(), &patch)
        .await
        .with_context(|| format!("can't change the replacement of node {node}"))?;
    let is_amid_job = replacement.work().is_some_and(|work| {
        (work.job.is_some() || work.verify.is_some()) && work.stage < Stage::Reopening
    });
    Ok(match (is_amid_job, replacement.phase()) {
        (true, Phase::Failed) => {
            format!("node {node} is skipped. It stays cordoned, since a Job may have harmed it")
        }
        (true, _) => {
            format!("node {node} is skipped once its Job and the checks after it have ended")
        }
        (false, _) => format!("node {node} is skipped"),
    })
}

fn only(uid: Option<String>, resource_version: Option<String>) -> DeleteParams {
    DeleteParams::background().preconditions(Preconditions {
        resource_version,
        uid,
    })
}

async fn unfinished(client: &Client, name: &str) -> anyhow::Result<NodeRollout> {
    let name = bare_name(name, &["NodeRollout", "noderollouts", "nr"])?;
    let rollout = match Api::<NodeRollout>::all(client.clone()).get(name).await {
        Err(error) if error.is_unserved() => {
            bail!("the cluster doesn't serve NodeRollouts. {REMEDY}")
        }
        Err(error) if error.is_not_found() => bail!("there is no NodeRollout named {name}"),
        answer => answer.with_context(|| format!("can't read rollout {name}"))?,
    };
    ensure!(
        rollout.phase() != Phase::Completed,
        "rollout {name} is completed"
    );
    Ok(rollout)
}

async fn unfinished_node(
    client: &Client,
    name: &str,
    node: &str,
) -> anyhow::Result<NodeReplacement> {
    let (node, rollout) = (
        bare_name(node, NODE_KINDS)?,
        unfinished(client, name).await?,
    );
    let (name, status) = (
        rollout.name_any(),
        rollout.status.clone().unwrap_or_default(),
    );
    ensure!(!is_terminating(&rollout), "rollout {name} is aborted");
    ensure!(
        !status
            .replacements_completed
            .iter()
            .any(|done| done == node),
        "node {node} is completed"
    );
    let on_node = ListParams::default().labels(&format!("{}={}", marks::NODE, label_value(node)));
    let all = (Api::<NodeReplacement>::all(client.clone())
        .list(&on_node)
        .await)
        .context("can't list the NodeReplacements")?;
    let is_it = |one: &NodeReplacement| {
        controls(&rollout, one) && one.spec.node_name == node && !is_terminating(one)
    };
    match all.into_iter().find(is_it) {
        Some(done) if done.phase() == Phase::Completed => bail!("node {node} is completed"),
        Some(replacement) => Ok(replacement),
        None if status
            .selected_nodes
            .iter()
            .any(|selected| selected.name == node) =>
        {
            bail!(
                "node {node} has no NodeReplacement yet. If that lasts, check that the operator runs"
            )
        }
        None => bail!("node {node} isn't in rollout {name}"),
    }
}
