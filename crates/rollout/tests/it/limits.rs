//! Priorities and slots, across rollouts, stale caches and operators.

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::task::JoinSet;
use windlass_rollout::marks;
use windlass_testkit::{Fault, Faults, Match, wait_for};

use crate::lab::{Lab, delete, operate};

fn leases(lab: &Lab) -> Api<Lease> {
    Api::namespaced(lab.cluster.client(), "kube-system")
}

fn is_start(request: &windlass_testkit::RecordedRequest) -> bool {
    request.resource == "nodereplacements"
        && String::from_utf8_lossy(&request.body).contains(r#""phase":"InProgress""#)
}

#[tokio::test]
async fn the_slot_comes_before_the_cordon_and_ends_with_its_replacement() -> Result<()> {
    let lab = Lab::new(&["a"]).await?;
    lab.plug("a").await?;
    let names_us = |lease: &Lease| lease.annotations()[marks::SLOTS].contains(&lab.n("a"));
    let cordon = lab.faults.inject(
        Match::writes().resource("nodes").name(lab.n("a")),
        Fault::Hold,
    );
    lab.roll("r", json!({})).await?;
    cordon.hit().await?;
    assert!(names_us(&leases(&lab).get(marks::SLOTS_LEASE).await?));
    cordon.release();
    lab.plugged("a").await?;
    delete(&lab.rollouts, "r").await?;
    wait_for(&leases(&lab), marks::SLOTS_LEASE, |lease| !names_us(lease)).await?;
    Ok(())
}

#[tokio::test]
async fn a_pause_holds_although_the_cache_has_not_seen_it() -> Result<()> {
    let lab = Lab::new(&["a", "b"]).await?;
    lab.plug("a").await?;
    lab.roll("r", json!({})).await?;
    lab.plugged("a").await?;
    let _stale = lab.faults.hold_watch("noderollouts");
    lab.edit("r", json!({ "paused": true })).await?;
    lab.unplug("a").await?;
    lab.node_says("b", "Paused", "").await?;
    assert_eq!(lab.cordoned().await?, ["a"]);
    Ok(())
}

/// The old leader has decided on node b, and its write arrives after the new one has started node a.
async fn overtaken_at(write: Match) -> Result<()> {
    let lab = Lab::new(&["a", "b"]).await?;
    lab.plug("a").await?;
    lab.roll(
        "first",
        json!({ "nodeSelectors": [lab.selector(&["b"], 0)], "paused": true }),
    )
    .await?;
    lab.node_says("b", "Paused", "").await?;
    lab.settle().await?;
    let late = lab.faults.inject(write.once(), Fault::Hold);
    lab.edit("first", json!({ "paused": false })).await?;
    late.hit().await?;

    lab.roll(
        "urgent",
        json!({ "nodeSelectors": [lab.selector(&["a"], 9)] }),
    )
    .await?;
    let _successor: JoinSet<_> = [operate(lab.cluster, Faults::new())].into_iter().collect();
    lab.plugged("a").await?;
    late.release();
    lab.settle().await?;
    lab.node_says("b", "WaitingForPriority", "").await?;
    assert_eq!(lab.cordoned().await?, ["a"]);
    lab.unplug("a").await?;
    lab.says("first", "Completed").await?;
    Ok(())
}

#[tokio::test]
async fn an_old_leader_cannot_take_a_slot() -> Result<()> {
    overtaken_at(Match::writes().resource("leases")).await
}

#[tokio::test]
async fn an_old_leader_cannot_use_a_slot_that_it_took() -> Result<()> {
    overtaken_at(Match::writes().when(is_start)).await
}

#[tokio::test]
async fn a_deleted_record_is_rebuilt() -> Result<()> {
    let mut lab = Lab::new(&["a", "b"]).await?;
    lab.plug("a").await?;
    lab.roll("r", json!({})).await?;
    lab.plugged("a").await?;
    delete(&leases(&lab), marks::SLOTS_LEASE).await?;
    lab.restart_operator();
    wait_for(&leases(&lab), marks::SLOTS_LEASE, |lease| {
        lease.annotations()[marks::SLOTS].contains(&lab.n("a"))
    })
    .await?;
    lab.settle().await?;
    assert_eq!(lab.cordoned().await?, ["a"]);
    Ok(())
}
