//! What keeps a rollout from harming a second node, or one that asks to be spared.

use anyhow::Result;
use k8s_openapi::api::apps::v1::DaemonSet;
use kube::{ResourceExt, api::DeleteParams};
use serde_json::{Value, json};
use windlass_api::navarchos::Phase;
use windlass_rollout::marks;
use windlass_testkit::{lab::overlaid, wait_for, wait_for_list, wait_gone};

use crate::{
    lab::{Lab, delete, manifest, merge},
    preview::{preview, waves},
    workloads::{bare, is_ready, sim},
};

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

fn annotated(key: &str, value: &str) -> Value {
    json!({ "metadata": { "annotations": { key: value } } })
}

#[tokio::test]
async fn a_job_that_breaks_an_agent_stops_the_rollout_and_a_retry_still_needs_that_agent()
-> Result<()> {
    let lab = Lab::new(&["a", "b"]).await?;
    let agents = lab.workload("DaemonSet", "agent", 2, &json!({})).await?;
    let agent = agents
        .iter()
        .find(|pod| json!(pod.spec)["nodeName"] == lab.n("a"))
        .unwrap()
        .name_any();
    lab.patch_nodes(&json!({ "recovery": { "minHealthySeconds": 1, "deadlineSeconds": 3 } }))
        .await?;
    lab.job_pod().await?;
    let stale = lab.faults.hold_watch("pods");
    merge(&lab.pods, &agent, sim("never-ready", "true")).await?;
    wait_for(&lab.pods, &agent, |pod| !is_ready(pod)).await?;
    lab.end_job("0").await?;
    let failed = lab.node_says("a", "DaemonSetPodsNotReady", &agent).await?;
    lab.node_says("b", "RolloutStopped", "").await?;
    assert_eq!(lab.cordoned().await?, ["a"]);
    drop(stale);

    lab.edit("r", json!({ "recovery": { "deadlineSeconds": 300 } }))
        .await?;
    delete(&lab.replacements, &failed.name_any()).await?;
    lab.end_job("0").await?;
    lab.node_says("a", "Verifying", &agent).await?;
    merge(&lab.pods, &agent, sim("never-ready", "false")).await?;
    lab.node_says("a", "Completed", "reopened").await?;
    Ok(())
}

#[tokio::test]
async fn an_agent_counts_only_once_its_readiness_probe_has_had_time_to_fail() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    let probe = json!({ "exec": { "command": ["true"] }, "periodSeconds": 100 });
    let slow = json!({ "spec": { "containers": [{ "name": "app", "image": "busybox", "readinessProbe": probe }] } });
    lab.workload("DaemonSet", "agent", 1, &slow).await?;
    lab.patch_nodes(&json!({ "recovery": { "minHealthySeconds": 0 } }))
        .await?;
    lab.end_job("0").await?;
    lab.node_says("a", "Verifying", "ready for long enough")
        .await?;
    Ok(())
}

#[tokio::test]
async fn an_agent_that_was_broken_is_deleted_or_has_left_the_node_does_not_block() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.workload("DaemonSet", "deleted", 1, &json!({})).await?;
    lab.workload(
        "DaemonSet",
        "leaving",
        1,
        &json!({ "spec": { "nodeSelector": { "id": "a" } } }),
    )
    .await?;
    lab.workload("DaemonSet", "broken", 0, &sim("never-ready", "true"))
        .await?;
    wait_for_list(&lab.pods, |pods| pods.len() == 3).await?;
    lab.patch_nodes(&json!({ "recovery": { "minHealthySeconds": 0 } }))
        .await?;
    lab.job_pod().await?;
    delete(&lab.api::<DaemonSet>(), "deleted").await?;
    merge(
        &lab.nodes,
        &lab.n("a"),
        json!({ "metadata": { "labels": { "id": "other" } } }),
    )
    .await?;
    wait_for_list(&lab.pods, |pods| pods.len() == 2).await?;
    lab.end_job("0").await?;
    let done = lab.node_says("a", "Completed", "reopened").await?;
    assert_eq!(done.work().unwrap().daemon_sets.len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_deleted_node_waits_for_its_workloads_even_after_it_has_failed() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    let pool = json!({ "spec": { "nodeSelector": { "pool": "web" } } });
    merge(
        &lab.nodes,
        &lab.n("a"),
        json!({ "metadata": { "labels": { "pool": "web" } } }),
    )
    .await?;
    lab.workload("Deployment", "web", 1, &pool).await?;
    lab.add_nodes(&["b"]).await?;
    // The pod never leaves, and still shows as ready once its node is gone.
    lab.budget("web", "web", 1).await?;
    lab.roll(
        "r",
        json!({ "recovery": { "minHealthySeconds": 0, "deadlineSeconds": 2 } }),
    )
    .await?;
    lab.node_says("a", "DrainBlocked", "").await?;
    lab.machine("a").remove().await?;
    assert_eq!(
        lab.node_says("a", "NotRecovered", "/web (0 of 1")
            .await?
            .phase(),
        Phase::Failed
    );
    lab.node_says("b", "RolloutStopped", "").await?;

    lab.cluster
        .add_node(lab.node_options("c").label("pool", "web"))
        .await?;
    lab.pods
        .delete_collection(
            &DeleteParams::default().grace_period(0),
            &kube::api::ListParams::default(),
        )
        .await?;
    assert_eq!(
        lab.completed(&lab.says("r", "Completed").await?),
        ["a", "b"]
    );
    Ok(())
}

#[tokio::test]
async fn the_pods_of_a_custom_controller_must_come_back_unless_they_run_to_completion() -> Result<()>
{
    let lab = Lab::new(&["a", "b"]).await?;
    let owned = |kind: &str| {
        let owner = json!({ "apiVersion": "example.com/v1", "kind": kind, "name": "main", "uid": kind, "controller": true });
        json!({ "metadata": { "ownerReferences": [owner] } })
    };
    let once = overlaid(
        sim("run-time", "forever"),
        &json!({ "spec": { "restartPolicy": "Never" } }),
    );
    lab.pod("db-1", "a", &owned("Database")).await?;
    lab.pod("step", "a", &overlaid(owned("Workflow"), &once))
        .await?;
    let spec = json!({ "nodeSelectors": [lab.selector(&["a"], 0)], "recovery": { "minHealthySeconds": 0 } });
    lab.roll("r", spec).await?;
    lab.node_says(
        "a",
        "Recovering",
        &format!("Database {}/main (0 of 1", lab.name()),
    )
    .await?;
    lab.pod("db-2", "b", &owned("Database")).await?;
    lab.says("r", "Completed").await?;
    Ok(())
}

#[tokio::test]
async fn marked_pods_stay_until_the_marks_are_overridden_and_the_preview_says_so() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.pod(
        "build",
        "a",
        &annotated("karpenter.sh/do-not-disrupt", "true"),
    )
    .await?;
    lab.pod(
        "storage",
        "a",
        &json!({ "metadata": { "labels": { "cluster.x-k8s.io/drain": "skip" } } }),
    )
    .await?;
    let (_, text) = preview(&lab, &json!({})).await?;
    assert!(
        text.contains("BLOCKED  build (it is marked karpenter.sh/do-not-disrupt")
            && text.contains("ignore   storage (it is marked cluster.x-k8s.io/drain=skip)"),
        "{text}"
    );
    let overriding = json!({ "drain": { "overrideMarks": true } });
    assert!(!preview(&lab, &overriding).await?.0.would_block);

    lab.roll("r", json!({})).await?;
    let waiting = lab
        .node_says("a", "Draining", "/build (it is marked karpenter")
        .await?;
    lab.settle().await?;
    assert!(is_ready(&lab.pods.get("build").await?) && is_ready(&lab.pods.get("storage").await?));
    merge(
        &lab.replacements,
        &waiting.name_any(),
        json!({ "spec": overriding }),
    )
    .await?;
    assert_eq!(
        lab.node_says("a", "Completed", "")
            .await?
            .status
            .unwrap()
            .evicted_pods_count,
        2
    );
    Ok(())
}

#[tokio::test]
async fn control_plane_nodes_go_alone_and_only_while_the_others_are_ready() -> Result<()> {
    let mut lab = Lab::idle(&["worker"]).await?;
    for node in ["a", "b", "outside"] {
        lab.cluster
            .add_node(lab.node_options(node).label(CONTROL_PLANE, ""))
            .await?;
    }
    let spec =
        json!({ "nodeSelectors": [lab.selector(&["a", "b", "worker"], 0)], "maxUnavailable": 3 });
    assert_eq!(waves(&lab, &preview(&lab, &spec).await?.0), "a worker, b");
    lab.machine("outside").set_ready(false).await?;
    let (stuck, text) = preview(&lab, &spec).await?;
    assert!(
        stuck.stops_at_wave == Some(2)
            && text.contains("BLOCKED  other control-plane nodes aren't Ready: outside"),
        "{text}"
    );
    lab.machine("outside").set_ready(true).await?;

    lab.plug("a").await?;
    lab.roll("r", spec).await?;
    lab.restart_operator();
    lab.node_says("worker", "Completed", "").await?;
    lab.node_says("b", "WaitingForControlPlane", "in progress")
        .await?;
    lab.plugged("a").await?;
    let stale = lab.faults.hold_watch("nodes");
    lab.machine("outside").set_ready(false).await?;
    lab.unplug("a").await?;
    lab.node_says("b", "WaitingForControlPlane", &lab.n("outside"))
        .await?;
    drop(stale);
    lab.machine("outside").set_ready(true).await?;
    lab.says("r", "Completed").await?;
    Ok(())
}

#[tokio::test]
async fn what_found_no_node_starts_only_after_a_retry() -> Result<()> {
    let mut lab = Lab::new(&["a"]).await?;
    lab.roll(
        "r",
        json!({ "nodeSelectors": [lab.selector(&["late"], 9)] }),
    )
    .await?;
    let lone = manifest(
        "NodeReplacement",
        "lone",
        &json!({ "nodeName": lab.n("later") }),
    );
    lab.cluster.apply(&lone.to_string()).await?;
    lab.says("r", "ErrorFilteringNodes").await?;
    lab.node_says("later", "NodeNotFound", "").await?;

    lab.add_nodes(&["late", "later"]).await?;
    lab.restart_operator();
    // Nor does another rollout wait for its priority.
    lab.roll("low", json!({ "nodeSelectors": [lab.selector(&["a"], 0)] }))
        .await?;
    lab.says("low", "Completed").await?;
    lab.settle().await?;
    assert_eq!(lab.cordoned().await?, ["a"]);

    merge(&lab.rollouts, "r", annotated(marks::RETRY, "1")).await?;
    merge(&lab.replacements, "lone", annotated(marks::RETRY, "1")).await?;
    lab.says("r", "Completed").await?;
    lab.node_says("later", "Completed", "").await?;
    Ok(())
}

#[tokio::test]
async fn orphaned_replacements_go_on_and_still_stop_at_a_failure() -> Result<()> {
    let mut lab = Lab::new(&["a", "b", "c"]).await?;
    lab.plug("a").await?;
    lab.pod("bare", "b", &bare()).await?;
    lab.roll("r", json!({})).await?;
    lab.plugged("a").await?;
    lab.node_says("c", "WaitingForSlot", "").await?;
    lab.node_says("b", "WaitingForSlot", "").await?;
    lab.stop_operator();
    lab.rollouts.delete("r", &DeleteParams::orphan()).await?;
    wait_for(&lab.rollouts, "r", |rollout| {
        rollout.finalizers() == [marks::FINALIZER]
    })
    .await?;
    lab.restart_operator();
    wait_gone(&lab.rollouts, "r").await?;

    lab.unplug("a").await?;
    lab.node_says("a", "Completed", "").await?;
    lab.node_says("b", "DrainRefused", "").await?;
    lab.node_says("c", "RolloutStopped", "").await?;
    assert_eq!(lab.cordoned().await?, ["a", "b"]);
    Ok(())
}
