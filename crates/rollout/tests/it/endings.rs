//! Failures, retries, deletions and expiry.

use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;
use windlass_api::navarchos::Phase;
use windlass_rollout::marks;
use windlass_testkit::{Fault, Match, wait_for, wait_for_list, wait_gone};

use crate::{
    lab::{Lab, condition, delete, is_cordoned, manifest, merge, message},
    workloads::bare,
};

#[tokio::test]
async fn a_failed_node_stops_its_rollout_and_stays_cordoned_through_the_retry() -> Result<()> {
    let lab = Lab::new(&["a", "b"]).await?;
    lab.pod("bare", "a", &bare()).await?;
    lab.pod("plain", "a", &json!({})).await?;
    lab.pod("as-full", "b", &json!({})).await?;
    lab.roll("r", json!({ "uncordon": true })).await?;

    let rollout = lab.says("r", "NodesFailed").await?;
    assert_eq!(
        (
            rollout.phase(),
            &*condition(rollout.conditions(), "Stalled")
        ),
        (Phase::Failed, "True/NodesFailed")
    );
    assert!(message(rollout.conditions()).contains("/bare (it has no controller"));
    let failed = lab.node_says("a", "DrainRefused", "").await?;
    assert_eq!(
        (
            failed.phase(),
            &*failed.status.as_ref().unwrap().failed_pods[0].name
        ),
        (Phase::Failed, "bare")
    );
    lab.node_says("b", "RolloutStopped", "").await?;
    assert!(
        lab.pods
            .get("plain")
            .await?
            .metadata
            .deletion_timestamp
            .is_none()
    );

    lab.edit("r", json!({ "drain": { "force": true }, "paused": true }))
        .await?;
    delete(&lab.replacements, &failed.name_any()).await?;
    lab.node_says("a", "Paused", "").await?;
    lab.settle().await?;
    assert_eq!(lab.cordoned().await?, ["a"]);

    lab.edit("r", json!({ "paused": false })).await?;
    assert_eq!(
        lab.completed(&lab.says("r", "Completed").await?),
        ["a", "b"]
    );
    assert!(lab.cordoned().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_drain_times_out_naming_the_pods_and_deleting_the_rollout_lifts_the_cordon() -> Result<()>
{
    let lab = Lab::new(&["a"]).await?;
    lab.plug("a").await?;
    lab.roll("r", json!({ "drain": { "timeoutSeconds": 2 } }))
        .await?;
    let failed = lab.node_says("a", "DrainTimedOut", "/plug-a").await?;
    assert_eq!(failed.status.unwrap().failed_pods[0].name, "plug-a");
    assert_eq!(lab.cordoned().await?, ["a"]);
    delete(&lab.rollouts, "r").await?;
    wait_gone(&lab.rollouts, "r").await?;
    assert!(lab.cordoned().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn deleting_a_rollout_lifts_only_our_cordons_of_unfinished_nodes() -> Result<()> {
    let lab = Lab::new(&["done", "ours", "theirs", "waiting"]).await?;
    merge(
        &lab.nodes,
        &lab.n("theirs"),
        json!({ "spec": { "unschedulable": true } }),
    )
    .await?;
    lab.plug("ours").await?;
    lab.plug("theirs").await?;
    lab.roll("r", json!({ "maxUnavailable": 2 })).await?;
    lab.plugged("ours").await?;
    lab.plugged("theirs").await?;

    delete(&lab.rollouts, "r").await?;
    wait_gone(&lab.rollouts, "r").await?;
    wait_for_list(&lab.replacements, <[_]>::is_empty).await?;
    assert_eq!(lab.cordoned().await?, ["done", "theirs"]);
    assert!(
        !lab.node("waiting")
            .await?
            .labels()
            .contains_key(marks::DRAIN_COMPLETED)
    );
    Ok(())
}

#[tokio::test]
async fn a_cordon_that_a_person_set_anew_is_theirs() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.pod("bare", "a", &bare()).await?;
    lab.roll("r", json!({})).await?;
    lab.says("r", "NodesFailed").await?;
    merge(
        &lab.nodes,
        &lab.n("a"),
        json!({ "spec": { "unschedulable": null } }),
    )
    .await?;
    wait_for(&lab.nodes, &lab.n("a"), |node| {
        !node.annotations().contains_key(marks::CORDONED_BY)
    })
    .await?;
    merge(
        &lab.nodes,
        &lab.n("a"),
        json!({ "spec": { "unschedulable": true } }),
    )
    .await?;
    delete(&lab.rollouts, "r").await?;
    wait_gone(&lab.rollouts, "r").await?;
    assert_eq!(lab.cordoned().await?, ["a"]);
    Ok(())
}

#[tokio::test]
async fn a_cordon_does_not_outlive_a_replacement_that_was_forced_out() -> Result<()> {
    let mut lab = Lab::new(&["a"]).await?;
    lab.plug("a").await?;
    lab.cluster
        .apply(&manifest("NodeReplacement", "one", &json!({ "nodeName": lab.n("a") })).to_string())
        .await?;
    lab.plugged("a").await?;
    lab.stop_operator();
    delete(&lab.replacements, "one").await?;
    merge(
        &lab.replacements,
        "one",
        json!({ "metadata": { "finalizers": null } }),
    )
    .await?;
    lab.restart_operator();
    wait_for(&lab.nodes, &lab.n("a"), |node| !is_cordoned(node)).await?;
    Ok(())
}

#[tokio::test]
async fn a_node_that_is_gone_is_completed_and_its_namesake_left_alone() -> Result<()> {
    let lab = Lab::new(&["a", "b", "c"]).await?;
    lab.plug("a").await?;
    lab.roll("r", json!({})).await?;
    lab.plugged("a").await?;
    lab.machine("b").remove().await?;
    lab.add_nodes(&["b"]).await?;
    lab.machine("a").remove().await?;
    assert_eq!(lab.completed(&lab.says("r", "Completed").await?).len(), 3);
    assert_eq!(lab.cordoned().await?, ["c"]);
    Ok(())
}

#[tokio::test]
async fn a_completed_replacement_is_counted_before_it_can_be_deleted() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.plug("a").await?;
    lab.roll("r", json!({ "uncordon": true })).await?;
    lab.plugged("a").await?;
    let lost = lab
        .faults
        .inject(Match::writes().resource("noderollouts"), Fault::Status(500));
    lab.unplug("a").await?;
    delete(
        &lab.replacements,
        &lab.node_says("a", "Completed", "").await?.name_any(),
    )
    .await?;
    lost.release();
    lab.says("r", "Completed").await?;
    wait_for_list(&lab.replacements, <[_]>::is_empty).await?;
    let created = lab
        .faults
        .writes()
        .into_iter()
        .filter(|write| write.resource == "nodereplacements" && write.method == "POST");
    assert_eq!(created.count(), 1);
    Ok(())
}

#[tokio::test]
async fn a_completed_rollout_expires_and_lifts_no_cordon() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.roll("brief", json!({ "ttlSecondsAfterFinished": 2 }))
        .await?;
    wait_gone(&lab.rollouts, "brief").await?;
    assert_eq!(lab.cordoned().await?, ["a"]);
    Ok(())
}
