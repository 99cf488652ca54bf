//! The Jobs `beforeDrain` and `verify`.

use anyhow::Result;
use kube::ResourceExt;
use serde_json::{Value, json};
use windlass_api::navarchos::Phase;
use windlass_rollout::marks;
use windlass_testkit::{lab::overlaid, wait_for_list, wait_gone};

use crate::{
    lab::{Lab, delete, message},
    workloads::{is_ready, sim},
};

/// A Job that runs until it is [ended](Lab::end).
fn held(lab: &Lab) -> Value {
    lab.after_drain(&sim("run-time", "forever"))
}

#[tokio::test]
async fn the_exit_code_skips_a_node_defers_it_lets_it_go_ahead_or_fails_it() -> Result<()> {
    let lab = Lab::new(&["a", "b"]).await?;
    lab.pod("on-a", "a", &json!({})).await?;
    let ask = overlaid(held(&lab), &json!({ "retrySeconds": 2 }));
    lab.roll("r", json!({ "beforeDrain": ask })).await?;
    lab.end("before-drain", "10").await?;
    lab.node_says("a", "Skipped", "needs no work").await?;
    assert!(is_ready(&lab.pods.get("on-a").await?));
    wait_for_list(&lab.jobs, |jobs| {
        jobs.iter()
            .any(|job| json!(job.spec)["ttlSecondsAfterFinished"] == 600)
    })
    .await?;

    lab.end("before-drain", "75").await?;
    lab.timeline("b", "Deferred").await?;
    lab.pod_of("before-drain").await?;
    // One for each node: the Job that said to wait is gone.
    wait_for_list(&lab.jobs, |jobs| jobs.len() == 2).await?;
    lab.end("before-drain", "1").await?;
    let failed = lab.node_says("b", "BeforeDrainFailed", "code 1").await?;
    assert!(lab.cordoned().await?.is_empty());

    delete(&lab.replacements, &failed.name_any()).await?;
    lab.end("before-drain", "0").await?;
    let done = lab.says("r", "Completed").await?;
    assert!(message(done.conditions()).ends_with("1 of them skipped"));
    assert_eq!(lab.cordoned().await?, ["b"]);
    assert!(
        !lab.node("a")
            .await?
            .labels()
            .contains_key(marks::DRAIN_COMPLETED)
    );
    Ok(())
}

#[tokio::test]
async fn a_deferred_node_frees_its_slot_and_a_pause_beats_a_yes() -> Result<()> {
    let lab = Lab::new(&["a", "b"]).await?;
    lab.roll("r", json!({ "beforeDrain": held(&lab) })).await?;
    lab.end("before-drain", "75").await?;
    assert_eq!(
        lab.node_says("a", "Deferred", "said to wait")
            .await?
            .phase(),
        Phase::New
    );
    lab.pod_of("before-drain").await?;
    lab.edit("r", json!({ "paused": true })).await?;
    lab.end("before-drain", "0").await?;
    assert_eq!(lab.node_says("b", "Paused", "").await?.phase(), Phase::New);
    assert!(lab.cordoned().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_node_that_fails_verify_stays_closed_until_it_passes_although_it_needs_no_more_work()
-> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    let quick = lab.after_drain(&json!({}));
    let spec = json!({ "beforeDrain": held(&lab), "afterDrain": quick, "verify": held(&lab), "uncordon": true });
    lab.roll("r", spec).await?;
    lab.end("before-drain", "0").await?;
    lab.end("verify", "1").await?;
    let failed = lab.node_says("a", "VerifyFailed", "code 1").await?;

    delete(&lab.replacements, &failed.name_any()).await?;
    lab.end("before-drain", "10").await?;
    lab.pod_of("verify").await?;
    assert_eq!(lab.cordoned().await?, ["a"]);
    lab.end("verify", "0").await?;
    let done = lab
        .node_says("a", "Completed", "no more work, and was reopened")
        .await?;
    assert!(done.work().unwrap().job.is_none() && lab.cordoned().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn an_abort_reopens_no_node_that_has_yet_to_pass_verify() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.roll("r", json!({ "verify": held(&lab), "uncordon": true }))
        .await?;
    lab.node_says("a", "Testing", "").await?;
    lab.pod_of("verify").await?;
    delete(&lab.rollouts, "r").await?;
    lab.says("r", "Aborting").await?;
    lab.end("verify", "1").await?;
    wait_gone(&lab.rollouts, "r").await?;
    lab.timeline("a", "LeftCordoned").await?;
    assert_eq!(lab.cordoned().await?, ["a"]);
    Ok(())
}
