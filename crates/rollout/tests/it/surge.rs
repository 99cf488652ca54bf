//! Draining without an outage: surges, a workload's last ready pod, and the taints of a rollout.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Node, Pod},
};
use kube::ResourceExt;
use serde_json::json;
use windlass_rollout::{
    drain::{Outcome, Wait},
    marks,
};
use windlass_testkit::{wait_for, wait_for_list, wait_gone};

use crate::{
    drain::{Running, drain, evictions, lab, unfinished},
    lab::{Lab, delete, merge},
    preview::preview,
    workloads::{is_ready, sim},
};

pub(crate) fn is_released(pod: &Pod) -> bool {
    pod.annotations().contains_key(marks::SURGED)
}

pub(crate) fn is_tainted(node: &Node) -> bool {
    json!(node.spec)["taints"]
        .to_string()
        .contains(marks::AWAITING_ROLLOUT)
}

impl Lab {
    /// The name of a Deployment's only pod, which is on node a. Node b is empty.
    pub(crate) async fn lone_replica(&self) -> Result<String> {
        let pods = self.ailing_workload("Deployment", "web", 1).await?;
        self.add_nodes(&["b"]).await?;
        Ok(pods[0].name_any())
    }

    /// Waits until that pod is the only one again, serves, and belongs to its set alone.
    pub(crate) async fn is_as_before(&self, name: &str) -> Result<()> {
        let is_back = |pod: &Pod| {
            pod.name_any() == name
                && is_ready(pod)
                && !is_released(pod)
                && matches!(pod.owner_references(), [owner] if owner.kind == "ReplicaSet")
        };
        wait_for_list(&self.pods, |pods| matches!(pods, [only] if is_back(only))).await?;
        Ok(())
    }
}

#[tokio::test]
async fn a_lone_replica_under_a_budget_serves_until_its_replacement_is_ready() -> Result<()> {
    let lab = lab().await?;
    let old = lab.lone_replica().await?;
    lab.budget("web", "web", 1).await?;
    let mut running = Running::start(drain(&lab, |_| {}).await?);
    running.waits(&old, Wait::Replacing(None)).await?;
    wait_for_list(&lab.pods, |pods| pods.len() == 2).await?;
    lab.settle().await?;
    assert!(evictions(&lab).is_empty() && is_ready(&lab.pods.get(&old).await?));

    lab.heal("web").await?;
    assert_eq!(running.0.await??.drained[0].name, old);
    let deployment = lab.api::<Deployment>().get("web").await?;
    assert_eq!(deployment.metadata.generation, Some(1));
    Ok(())
}

#[tokio::test]
async fn a_replacement_that_never_gets_ready_leaves_the_old_pod_as_it_was() -> Result<()> {
    let lab = lab().await?;
    let old = lab.lone_replica().await?;
    let mut first = drain(&lab, |_| {}).await?;
    first.advance().await?;
    wait_for_list(&lab.pods, |pods| pods.len() == 2).await?;

    // Another process, which knows nothing of the first.
    let second = drain(&lab, |options| options.timeout = Duration::from_secs(1)).await?;
    assert_eq!(
        unfinished(second.run(|_| {}).await)?.outcome,
        Outcome::TimedOut
    );
    lab.is_as_before(&old).await
}

#[tokio::test]
async fn a_released_pod_goes_with_its_deployment_although_nobody_drains() -> Result<()> {
    let lab = lab().await?;
    let old = lab.lone_replica().await?;
    drain(&lab, |_| {}).await?.advance().await?;
    wait_for_list(&lab.pods, |pods| pods.len() == 2).await?;
    delete(&lab.api::<Deployment>(), "web").await?;
    Ok(wait_gone(&lab.pods, &old).await?)
}

#[tokio::test]
async fn a_deployment_that_is_updated_meanwhile_supplies_the_replacement() -> Result<()> {
    let lab = lab().await?;
    let old = lab.lone_replica().await?;
    let running = Running::start(drain(&lab, |_| {}).await?);
    wait_for(&lab.pods, &old, is_released).await?;
    let mended = json!({ "spec": { "template": { "metadata": { "annotations": null } } } });
    merge(&lab.api::<Deployment>(), "web", mended).await?;
    running.0.await??;
    wait_for_list(&lab.pods, |pods| matches!(pods, [only] if is_ready(only))).await?;
    Ok(())
}

#[tokio::test]
async fn a_stateful_set_keeps_one_pod_ready_and_a_critical_pod_goes_last() -> Result<()> {
    let lab = lab().await?;
    lab.ailing_workload("StatefulSet", "db", 2).await?;
    let critical = json!({ "spec": { "priorityClassName": "system-cluster-critical" } });
    lab.pod("dns", "a", &critical).await?;
    lab.add_nodes(&["b"]).await?;
    let mut running = Running::start(drain(&lab, |_| {}).await?);
    running.waits("dns", Wait::Critical).await?;
    wait_for(&lab.pods, "db-1", |pod| {
        json!(pod.spec)["nodeName"] == lab.n("b")
    })
    .await?;
    lab.settle().await?;
    assert_eq!(evictions(&lab).len(), 1);

    lab.heal("db").await?;
    running.0.await??;
    let order: Vec<_> = evictions(&lab)
        .into_iter()
        .filter_map(|request| request.name)
        .collect();
    assert_eq!(order, ["db-1", "db-0", "dns"]);
    Ok(())
}

#[tokio::test]
async fn a_rollout_that_times_out_puts_the_pod_back_and_with_never_it_only_evicts() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    let old = lab.lone_replica().await?;
    let only_a = json!([lab.selector(&["a"], 0)]);
    lab.roll(
        "r",
        json!({ "nodeSelectors": only_a, "drain": { "timeoutSeconds": 2 } }),
    )
    .await?;
    let failed = lab.node_says("a", "DrainTimedOut", "replacement").await?;
    lab.is_as_before(&old).await?;

    lab.edit(
        "r",
        json!({ "drain": { "surge": "Never", "timeoutSeconds": 60 } }),
    )
    .await?;
    lab.says("r", "NodesFailed").await?;
    delete(&lab.replacements, &failed.name_any()).await?;
    lab.node_says("a", "Recovering", "0 of 1").await?;
    Ok(())
}

#[tokio::test]
async fn only_nodes_that_await_their_turn_are_tainted() -> Result<()> {
    let lab = Lab::new(&["a", "b", "c"]).await?;
    let are_tainted = async |expected: &[&str]| {
        let expected: Vec<_> = expected.iter().map(|short| lab.n(short)).collect();
        let holds = |nodes: &[Node]| {
            let mut ours = nodes
                .iter()
                .filter(|node| node.name_any().starts_with(&lab.n("")));
            ours.all(|node| is_tainted(node) == expected.contains(&node.name_any()))
        };
        wait_for_list(&lab.nodes, holds).await
    };
    lab.plug("a").await?;
    lab.plug("b").await?;
    lab.roll("r", json!({})).await?;
    lab.plugged("a").await?;
    assert!(is_tainted(&lab.node("b").await?) && is_tainted(&lab.node("c").await?));
    lab.edit("r", json!({ "paused": true })).await?;
    are_tainted(&[]).await?;
    lab.edit("r", json!({ "paused": false })).await?;
    lab.unplug("a").await?;
    are_tainted(&["c"]).await?;
    delete(&lab.rollouts, "r").await?;
    wait_gone(&lab.rollouts, "r").await?;
    are_tainted(&[]).await?;
    Ok(())
}

#[tokio::test]
async fn a_preview_shows_surges_and_what_is_lost() -> Result<()> {
    let lab = lab().await?;
    let scratch = json!({ "spec": { "volumes": [{ "name": "scratch", "emptyDir": {} }] } });
    lab.workload("Deployment", "web", 1, &scratch).await?;
    lab.add_nodes(&["b"]).await?;
    let only_a = json!({ "nodeSelectors": [lab.selector(&["a"], 0)] });
    let (harmless, text) = preview(&lab, &only_a).await?;
    assert!(
        !harmless.would_disrupt
            && text.contains("surge    web-")
            && text.contains("emptyDir scratch is deleted"),
        "{text}"
    );

    let recreate = json!({ "spec": { "strategy": { "type": "Recreate", "rollingUpdate": null } } });
    merge(&lab.api::<Deployment>(), "web", recreate).await?;
    let mut job = lab.after_drain(&sim("run-time", "forever"))["jobTemplate"]["spec"].take();
    job["backoffLimit"] = 0.into();
    job["template"]["spec"]["restartPolicy"] = "Never".into();
    job["template"]["spec"]["nodeName"] = lab.n("a").into();
    lab.put(&json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": "build" }, "spec": job })).await?;
    lab.pod_of("build").await?;
    let (harmful, text) = preview(&lab, &only_a).await?;
    assert!(harmful.would_disrupt && !harmful.would_block, "{text}");
    assert!(
        text.contains("its strategy is Recreate") && text.contains("Job build fails"),
        "{text}"
    );
    Ok(())
}
