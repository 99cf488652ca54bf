//! Pausing and skipping, and what a person is told meanwhile.

use anyhow::Result;
use kube::{ResourceExt, api::ListParams};
use serde_json::json;
use windlass_api::navarchos::NodeReplacement;
use windlass_rollout::marks;
use windlass_testkit::{wait_for, wait_for_list};

use crate::lab::{Lab, delete, is_cordoned, merge, message};

async fn skip(lab: &Lab, replacement: &NodeReplacement) -> Result<()> {
    let mark = json!({ "metadata": { "annotations": { marks::SKIP: "true" } } });
    merge(&lab.replacements, &replacement.name_any(), mark).await?;
    Ok(())
}

#[tokio::test]
async fn a_pause_holds_a_drained_node_before_its_job_and_the_node_tells_its_timeline() -> Result<()>
{
    let lab = Lab::new(&["a"]).await?;
    lab.pod("db", "a", &json!({})).await?;
    lab.budget("quorum", "db", 1).await?;
    lab.patch_nodes(&json!({})).await?;
    let blocked = lab.node_says("a", "DrainBlocked", "quorum").await?;
    assert_eq!(
        json!(blocked.labels()),
        json!({ marks::NODE: lab.n("a"), marks::ROLLOUT: "r" })
    );
    merge(
        &lab.nodes,
        &lab.n("a"),
        json!({ "spec": { "unschedulable": null } }),
    )
    .await?;
    wait_for(&lab.nodes, &lab.n("a"), is_cordoned).await?;

    let stale = lab.faults.hold_watch("noderollouts");
    lab.edit("r", json!({ "paused": true })).await?;
    delete(&lab.pods, "db").await?;
    lab.node_says("a", "Paused", "afterDrain").await?;
    stale.release();
    lab.says("r", "Paused").await?;
    assert!(
        lab.jobs
            .list(&ListParams::default())
            .await?
            .items
            .is_empty()
    );

    lab.edit("r", json!({ "paused": false })).await?;
    lab.end_job("0").await?;
    let timeline = lab.timeline("a", "Reopened").await?;
    let reasons: Vec<_> = timeline.iter().map(|(reason, _)| &**reason).collect();
    assert_eq!(
        reasons.join(" "),
        "Cordoned DrainBlocked CordonedAgain Drained Paused JobStarted JobSucceeded Reopened"
    );
    assert_eq!(
        timeline[1].1,
        "waiting for db (budget quorum allows no disruption)"
    );
    Ok(())
}

#[tokio::test]
async fn a_skipped_node_is_left_as_an_abort_would_leave_it() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    let old = lab.lone_replica().await?;
    lab.add_nodes(&["c"]).await?;
    let order = [lab.selector(&["a"], 1), lab.selector(&["b", "c"], 0)];
    lab.patch_nodes(&json!({ "nodeSelectors": order })).await?;
    skip(&lab, &lab.node_says("c", "WaitingForPriority", "").await?).await?;
    lab.node_says("c", "Skipped", marks::SKIP).await?;

    wait_for_list(&lab.pods, |pods| pods.len() == 2).await?;
    let first = lab.node_says("a", "Draining", "").await?;
    assert_eq!(first.spec.replacement.priority, 1);
    skip(&lab, &first).await?;
    lab.end_job("1").await?;
    skip(&lab, &lab.node_says("b", "JobFailed", "").await?).await?;
    let done = lab.says("r", "Completed").await?;
    assert_eq!(done.status.unwrap().replacements_skipped_count, 3);
    lab.settle().await?;
    assert_eq!(lab.cordoned().await?, ["b"]);
    assert!(
        lab.node("b")
            .await?
            .annotations()
            .contains_key(marks::UNVERIFIED_JOB)
    );
    delete(
        &lab.jobs,
        &lab.jobs.list(&ListParams::default()).await?.items[0].name_any(),
    )
    .await?;
    lab.is_as_before(&old).await
}

#[tokio::test]
async fn a_waiting_rollout_names_who_holds_the_slots() -> Result<()> {
    let lab = Lab::new(&["a", "b", "c"]).await?;
    lab.plug("a").await?;
    lab.plug("b").await?;
    lab.roll(
        "first",
        json!({ "nodeSelectors": [lab.selector(&["a", "b"], 0)] }),
    )
    .await?;
    lab.plugged("a").await?;
    lab.roll(
        "second",
        json!({ "nodeSelectors": [lab.selector(&["c"], 0)] }),
    )
    .await?;
    for node in ["a", "b"] {
        let holder = format!("slots are held by {} of rollout first", lab.n(node));
        wait_for(&lab.rollouts, "second", |second| {
            message(second.conditions()).contains(&holder)
        })
        .await?;
        lab.unplug(node).await?;
    }
    Ok(())
}
