//! The capacity check before the cordon.

use anyhow::Result;
use k8s_openapi::api::events::v1::Event;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use windlass_testkit::wait_for_list;

use crate::{
    lab::{Lab, condition, delete},
    workloads::needing,
};

fn spec(lab: &Lab, nodes: &[&str], check: &str) -> Value {
    json!({ "nodeSelectors": [lab.selector(nodes, 0)], "maxUnavailable": 2, "capacityCheck": check, "recovery": { "disabled": true }, "drain": { "surge": "Never" } })
}

#[tokio::test]
async fn warn_says_so_and_drains_and_skip_says_nothing() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.workload("Deployment", "web", 1, &json!({})).await?;
    lab.roll("warn", spec(&lab, &["a"], "Warn")).await?;
    let done = lab.node_says("a", "Completed", "").await?;
    assert_eq!(
        condition(done.conditions(), "CapacityAvailable"),
        "False/NoFit"
    );
    let is_warning = |event: &Event| {
        event.reason.as_deref() == Some("NoFit")
            && json!(event.regarding)["name"] == done.name_any()
    };
    wait_for_list(
        &Api::namespaced(lab.cluster.client(), "default"),
        |events| events.iter().any(is_warning),
    )
    .await?;

    lab.add_nodes(&["b"]).await?;
    lab.roll("skip", spec(&lab, &["b"], "Skip")).await?;
    assert_eq!(
        condition(
            lab.node_says("b", "Completed", "").await?.conditions(),
            "CapacityAvailable"
        ),
        ""
    );
    Ok(())
}

#[tokio::test]
async fn enforce_waits_before_the_cordon_until_there_is_room() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.workload("Deployment", "web", 1, &needing("1")).await?;
    lab.add_node_with_cpu("spare", "1").await?;
    lab.pod("hog", "spare", &needing("500m")).await?;
    lab.roll("r", spec(&lab, &["a"], "Enforce")).await?;
    lab.node_says("a", "WaitingForCapacity", "short of cpu")
        .await?;
    lab.settle().await?;
    assert!(lab.cordoned().await?.is_empty());

    delete(&lab.pods, "hog").await?;
    assert_eq!(
        condition(
            lab.node_says("a", "Completed", "").await?.conditions(),
            "CapacityAvailable"
        ),
        "True/Fits"
    );
    Ok(())
}

#[tokio::test]
async fn two_drains_cannot_count_the_same_room_even_under_a_new_leader() -> Result<()> {
    let mut lab = Lab::idle(&[]).await?;
    for node in ["a", "b"] {
        lab.add_node_with_cpu(node, "1").await?;
        lab.workload("Deployment", &format!("on-{node}"), 1, &needing("1"))
            .await?;
    }
    lab.add_node_with_cpu("spare", "1").await?;
    // While the pod can't leave, only the hold knows that the spare node is spoken for.
    lab.budget("stay", "on-a", 1).await?;
    lab.roll("r", spec(&lab, &["a", "b"], "Enforce")).await?;
    for _leader in 0..2 {
        lab.restart_operator();
        eventually_dispatched(&lab).await?;
        lab.node_says("a", "DrainBlocked", "").await?;
        lab.node_says("b", "WaitingForCapacity", "/on-b").await?;
        lab.settle().await?;
        assert_eq!(lab.cordoned().await?, ["a"]);
    }
    lab.add_node_with_cpu("another", "1").await?;
    lab.node_says("b", "Completed", "").await?;
    Ok(())
}

/// An operator that is still starting is silent too.
async fn eventually_dispatched(lab: &Lab) -> Result<()> {
    let has_read_slots = || async {
        lab.faults
            .requests()
            .iter()
            .any(|request| request.resource == "leases")
            .then_some(())
            .ok_or("not yet")
    };
    Ok(windlass_testkit::eventually("the first pass", has_read_slots).await?)
}
