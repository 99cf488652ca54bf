//! Waiters decide where new spares are made.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use k8s_openapi::{api::core::v1::PersistentVolume, apimachinery::pkg::apis::meta::v1::Time};
use kube::ResourceExt;
use serde_json::{Value, json};
use windlass_pvpool::{PoolAction, PoolPlan, PoolReplica, PoolState, Waiter};
use windlass_testkit::{storage_class::CSI_WAIT, wait_for};

use crate::{
    draws,
    lab::{Lab, checkout, draw, pod, pool, with, with_job},
    planners::{Kind, effects, now, parse, spare, the_pool},
};

const HOSTNAME: &str = "kubernetes.io/hostname";

fn waiter_at(node: &str, mut annotations: Value) -> Waiter {
    annotations["volume.kubernetes.io/selected-node"] = node.into();
    let mut state = draws::state(with(draw("c", "fast"), "metadata.annotations", annotations));
    state.node = Some(parse(
        json!({ "metadata": { "name": node, "labels": { HOSTNAME: node } } }),
    ));
    state.waiter().unwrap()
}

fn spare_at(index: usize, kind: Kind, node: &str) -> PoolReplica {
    let mut spare = spare(index, kind);
    let mut volume = json!(spare.volume.as_deref());
    let term =
        json!({ "matchExpressions": [{ "key": HOSTNAME, "operator": "In", "values": [node] }] });
    for (field, value) in [
        (
            "spec.nodeAffinity.required.nodeSelectorTerms",
            json!([term]),
        ),
        ("spec.storageClassName", json!("fast")),
        ("spec.capacity.storage", json!("1Mi")),
    ] {
        volume = with(volume, field, value);
    }
    spare.volume = Some(parse(volume));
    spare
}

fn plan(most: Option<u32>, spares: &[PoolReplica], waiter: Waiter) -> PoolPlan {
    let mut pool = the_pool(2);
    Arc::make_mut(&mut pool).spec.max_replicas = most;
    let state = PoolState::new(pool, spares.to_vec()).with_waiters([waiter]);
    state.plan(now(), &mut rand::rng())
}

/// The wish and the node of the plan's only write, which is a creation.
fn commission(plan: &PoolPlan) -> (String, String) {
    let [PoolAction::CreateSpare { made_for, node, .. }] = plan.actions() else {
        panic!("{:?}", plan.actions());
    };
    (made_for.clone().unwrap(), node.clone().unwrap())
}

#[test]
fn a_burst_is_bound_before_the_refill_unless_it_is_stuck_or_someone_lacks_a_spare() {
    for (pending, age, waiter, creations) in [
        (7, 0, None, 2),
        (8, 59, None, 0),
        (8, 60, None, 2),
        (8, 0, Some(waiter_at("a", json!({}))), 2),
    ] {
        let state = PoolState::new(the_pool(2), [])
            .with_pending_claims(vec![now() - Duration::from_secs(age); pending])
            .with_waiters(waiter);
        let plan = state.plan(now(), &mut rand::rng());
        assert_eq!(
            effects(plan.actions()).1,
            creations,
            "{pending} for {age} s"
        );
        assert_eq!(plan.recheck_after().is_some(), creations == 0);
    }
}

#[test]
fn a_full_pool_grows_for_a_waiter_that_no_spare_suits_or_else_gives_one_up() {
    let full = [0, 1].map(|index| spare_at(index, Kind::Available, "a"));
    let waiter = || waiter_at("b", json!({}));
    assert_eq!(commission(&plan(Some(3), &full, waiter())).1, "b");
    assert_eq!(
        effects(plan(None, &full, waiter()).actions()),
        ([0].into(), 0)
    );
    assert_eq!(commission(&plan(None, &full[1..], waiter())).1, "b");

    let mut coming = [full[0].clone(), spare_at(1, Kind::Running, "b")];
    assert_eq!(plan(None, &coming, waiter()).actions(), []);
    coming[1].volume = None;
    assert_eq!(
        plan(None, &coming, waiter()).actions(),
        [],
        "it may turn out to suit"
    );
}

#[test]
fn no_good_spare_is_given_up_while_fills_fail() {
    let spares = vec![spare_at(0, Kind::Available, "a"), spare(1, Kind::Failed)];
    let waiters = ["b", "c"].map(|node| waiter_at(node, json!({})));
    let state = PoolState::new(the_pool(2), spares).with_waiters(waiters);
    let (deleted, _) = effects(state.plan(now(), &mut rand::rng()).actions());
    assert!(!deleted.contains(&0));
}

#[test]
fn a_spare_that_comes_out_elsewhere_is_not_made_again_and_again() {
    let (wish, _) = commission(&plan(
        None,
        &[spare_at(0, Kind::Available, "a")],
        waiter_at("b", json!({})),
    ));
    let missed = |kind, age| {
        let mut spare = spare_at(1, kind, "a");
        let claim = Arc::make_mut(&mut spare.claim);
        claim
            .annotations_mut()
            .insert("windlass.dev/made-for".into(), wish.clone());
        claim.metadata.creation_timestamp = Some(Time(now() - Duration::from_secs(age)));
        [spare_at(0, Kind::Available, "a"), spare]
    };
    let reschedules = |plan: PoolPlan| {
        (plan.actions().iter())
            .any(|a| matches!(a, PoolAction::Reschedule { spare, .. } if spare == "p-01"))
    };
    for kind in [Kind::Running, Kind::Available, Kind::Failed] {
        assert!(
            reschedules(plan(None, &missed(kind, 1), waiter_at("b", json!({})))),
            "{kind:?}"
        );
    }
    let chosen_again = || waiter_at("b", json!({ "windlass.dev/rescheduled-after": "p-01" }));
    let waiting = plan(None, &missed(Kind::Available, 599), chosen_again());
    assert_eq!(
        (waiting.actions(), waiting.recheck_after()),
        (&[][..], Some(Duration::from_secs(1)))
    );
    let retry = plan(None, &missed(Kind::Available, 600), chosen_again());
    assert_eq!(effects(retry.actions()).0.len(), 1);
}

fn node_of(volume: &PersistentVolume) -> Value {
    json!(volume.spec)["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"][0]["values"][0].clone()
}

#[tokio::test]
async fn a_pod_and_a_node_selector_get_volumes_filled_at_their_nodes() -> Result<()> {
    let lab = Lab::new().await;
    // Each time the pool's one spare is at the wrong node.
    let elsewhere = async || {
        let spare = lab.settled().await?.remove(0).name_any();
        let is_first = node_of(&lab.bound(&spare).await?) == "node-1";
        anyhow::Ok(json!({ HOSTNAME: if is_first { "node-2" } else { "node-1" } }))
    };
    lab.put(&with_job(pool(1, CSI_WAIT), &[])).await?;
    let selector = elsewhere().await?;
    lab.put(&with(checkout("d"), "spec.nodeSelector", selector.clone()))
        .await?;
    assert_eq!(node_of(&lab.acquired("d").await?), selector[HOSTNAME]);
    lab.refilled_after("d").await?;

    lab.put(&draw("c", CSI_WAIT)).await?;
    let selector = elsewhere().await?;
    lab.put(&with(
        pod("build", "c"),
        "spec.nodeSelector",
        selector.clone(),
    ))
    .await?;
    let volume = lab.bound("c").await?;
    assert_eq!(node_of(&volume), selector[HOSTNAME]);
    assert!(volume.annotations().contains_key("windlass.dev/drawn-by"));
    wait_for(&lab.pods, "build", |pod| {
        json!(pod.status)["phase"] == "Running"
    })
    .await?;
    Ok(())
}
