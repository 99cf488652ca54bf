//! The Job on the drained node, and the reboot.

use anyhow::Result;
use k8s_openapi::api::events::v1::Event;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams},
};
use serde_json::{Value, json};
use windlass_api::navarchos::Phase;
use windlass_rollout::marks;
use windlass_testkit::{lab::overlaid, wait_for, wait_for_list, wait_gone};

use crate::{
    lab::{Lab, delete, merge},
    workloads::{is_ready, sim},
};

async fn roll(lab: &Lab, pod: &Value, extra: &Value) -> Result<()> {
    lab.roll(
        "r",
        json!({ "uncordon": true, "afterDrain": overlaid(lab.after_drain(pod), extra) }),
    )
    .await
}

#[tokio::test]
async fn the_job_runs_on_the_drained_node_and_is_not_evicted() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.pod("web", "a", &json!({})).await?;
    let init = json!({ "spec": { "initContainers": [{ "name": "init", "image": "busybox", "env": [{ "name": "A", "value": "b" }] }] } });
    roll(
        &lab,
        &overlaid(sim("run-time", "forever"), &init),
        &json!({}),
    )
    .await?;

    let pod = lab.job_pod().await?;
    let (spec, variable) = (
        json!(pod.spec),
        json!({ "name": "NODE_NAME", "value": lab.n("a") }),
    );
    assert_eq!(
        (&spec["nodeName"], &spec["tolerations"]),
        (&json!(lab.n("a")), &json!([{ "operator": "Exists" }]))
    );
    assert_eq!(spec["containers"][0]["env"], json!([variable]));
    assert_eq!(
        spec["initContainers"][0]["env"],
        json!([variable, { "name": "A", "value": "b" }])
    );
    assert!(lab.pods.get_opt("web").await?.is_none());
    assert!(
        lab.node("a")
            .await?
            .labels()
            .contains_key(marks::DRAIN_COMPLETED)
    );
    lab.settle().await?;
    assert_eq!(lab.cordoned().await?, ["a"]);

    merge(&lab.pods, &pod.name_any(), sim("run-time", "1ms")).await?;
    assert_eq!(
        lab.node_says("a", "Completed", "reopened")
            .await?
            .status
            .unwrap()
            .evicted_pods,
        ["web"]
    );
    wait_for_list(
        &lab.jobs,
        |jobs| matches!(jobs, [job] if job.finalizers().is_empty()),
    )
    .await?;
    assert!(lab.cordoned().await?.is_empty());
    delete(&lab.rollouts, "r").await?;
    wait_for_list(&lab.jobs, <[_]>::is_empty).await?;
    Ok(())
}

#[tokio::test]
async fn a_template_with_nulls_and_a_ttl_of_zero_can_be_handed_down_later() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.roll("r", json!({ "paused": true })).await?;
    lab.node_says("a", "Paused", "").await?;
    let mut after_drain = lab.after_drain(&json!({}));
    after_drain["jobTemplate"]["spec"]["template"]["metadata"] =
        json!({ "creationTimestamp": null });
    after_drain["jobTemplate"]["spec"]["ttlSecondsAfterFinished"] = 0.into();
    lab.roll("r", json!({ "afterDrain": after_drain })).await?;
    assert!(
        lab.node_says("a", "Completed", "")
            .await?
            .work()
            .unwrap()
            .job
            .as_ref()
            .unwrap()
            .uid
            .is_some()
    );
    wait_for_list(&lab.jobs, <[_]>::is_empty).await?;
    Ok(())
}

#[tokio::test]
async fn a_misspelt_template_fails_the_node_naming_the_field() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    roll(&lab, &json!({ "spec": { "hostPid": true } }), &json!({})).await?;
    assert_eq!(
        lab.node_says("a", "ErrorCreatingJob", "hostPid")
            .await?
            .phase(),
        Phase::Failed
    );
    Ok(())
}

#[tokio::test]
async fn a_killed_pod_is_forgiven_and_not_run_again() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    roll(
        &lab,
        &sim("run-time", "forever"),
        &json!({ "reboot": true }),
    )
    .await?;
    lab.job_pod().await?;
    lab.machine("a").reboot().await?;
    lab.says("r", "Completed").await?;
    assert_eq!(
        json!(lab.jobs.list(&ListParams::default()).await?.items[0].status)["failed"],
        1
    );
    Ok(())
}

#[tokio::test]
async fn a_job_that_never_ends_times_out() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    roll(
        &lab,
        &sim("run-time", "forever"),
        &json!({ "timeoutSeconds": 2 }),
    )
    .await?;
    // Our own timer and the Job's deadline are the same, and either may come first.
    let rollout = lab.says("r", "NodesFailed").await?;
    assert!(crate::lab::message(rollout.conditions()).contains("Job"));
    wait_for_list(&lab.pods, |pods| !pods.iter().any(is_ready)).await?;
    Ok(())
}

#[tokio::test]
async fn a_deleted_job_has_failed() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    roll(
        &lab,
        &sim("run-time", "forever"),
        &json!({ "reboot": true }),
    )
    .await?;
    delete(&lab.jobs, &lab.job_pod().await?.owner_references()[0].name).await?;
    lab.node_says("a", "JobFailed", "deleted before it finished")
        .await?;
    wait_for_list(&lab.jobs, <[_]>::is_empty).await?;
    Ok(())
}

#[tokio::test]
async fn an_abort_lets_the_job_and_the_reboot_finish_before_it_opens_the_node() -> Result<()> {
    let lab = Lab::new(&["a", "b"]).await?;
    lab.patch_nodes(&json!({ "afterDrain": { "reboot": true } }))
        .await?;
    let pod = lab.job_pod().await?;
    lab.rollouts
        .delete("r", &DeleteParams::foreground())
        .await?;
    lab.says("r", "Aborting").await?;
    wait_for_list(&lab.replacements, |all| all.len() == 1).await?;
    lab.settle().await?;
    assert!(is_ready(&lab.pods.get(&pod.name_any()).await?));

    lab.end_job("0").await?;
    lab.node_says("a", "Rebooting", "a new boot ID").await?;
    assert_eq!(lab.cordoned().await?, ["a"]);
    lab.machine("a").reboot().await?;
    wait_gone(&lab.rollouts, "r").await?;
    assert!(lab.cordoned().await?.is_empty());
    let node = lab.node("a").await?;
    assert!(!node.labels().contains_key(marks::DRAIN_COMPLETED));
    assert!(!node.annotations().contains_key(marks::UNVERIFIED_JOB));
    Ok(())
}

#[tokio::test]
async fn no_deletion_reopens_a_node_whose_job_failed_or_takes_its_log() -> Result<()> {
    for awaits_retry in [false, true] {
        let lab = Lab::new(&["a"]).await?;
        lab.patch_nodes(&json!({})).await?;
        let pod = lab.job_pod().await?;
        lab.end_job("1").await?;
        let failed = lab.node_says("a", "JobFailed", "").await?;
        if awaits_retry {
            lab.edit("r", json!({ "paused": true })).await?;
            delete(&lab.replacements, &failed.name_any()).await?;
            lab.node_says("a", "Paused", "").await?;
        }
        lab.rollouts
            .delete("r", &DeleteParams::foreground())
            .await?;
        wait_gone(&lab.rollouts, "r").await?;

        let job = &pod.owner_references()[0].name;
        let events = Api::<Event>::namespaced(lab.cluster.client(), "default");
        let tells = |event: &Event| {
            let event = json!(event);
            event["regarding"]["kind"] == "Node"
                && event["regarding"]["name"] == lab.n("a")
                && event["note"]
                    .as_str()
                    .is_some_and(|note| note.contains(job))
        };
        wait_for_list(&events, |all| all.iter().any(tells)).await?;
        assert_eq!(lab.cordoned().await?, ["a"]);
        let kept = wait_for(&lab.jobs, job, |job| job.finalizers().is_empty()).await?;
        assert!(kept.owner_references().is_empty() && kept.metadata.deletion_timestamp.is_none());
        lab.pods.get(&pod.name_any()).await?;

        merge(
            &lab.nodes,
            &lab.n("a"),
            json!({ "spec": { "unschedulable": null } }),
        )
        .await?;
        wait_for(&lab.nodes, &lab.n("a"), |node| {
            !node.annotations().contains_key(marks::UNVERIFIED_JOB)
        })
        .await?;
    }
    Ok(())
}
