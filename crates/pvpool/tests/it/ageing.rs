//! `maxAgeSeconds` and `ttlSeconds`.

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use windlass_api::pvpool::Checkout;
use windlass_pvpool::{CheckoutAction, CheckoutState};
use windlass_testkit::{
    Faults, PodBehavior, storage_class::IMMEDIATE, wait_for, wait_for_list, wait_gone,
};

use crate::lab::{Lab, checkout, is_available, merge, message, pod, pool, with};

#[tokio::test]
async fn old_spares_are_replaced_without_emptying_the_pool() -> Result<()> {
    let lab = Lab::new().await;
    let old = lab.fill(&pool(2, IMMEDIATE)).await?;
    let limited = lab
        .fill(&with(pool(2, IMMEDIATE), "spec.maxAgeSeconds", 3600))
        .await?;
    let uids = |spares: &[_]| spares.iter().map(ResourceExt::uid).collect::<Vec<_>>();
    assert_eq!(uids(&limited), uids(&old), "young spares are left alone");

    lab.put(&with(pool(2, IMMEDIATE), "spec.maxAgeSeconds", 2))
        .await?;
    let new = wait_for_list(&lab.claims, |claims| {
        let available = claims.iter().filter(|claim| is_available(claim)).count();
        assert!(available >= 2, "{claims:#?}");
        claims
            .iter()
            .all(|claim| old.iter().all(|old| old.uid() != claim.uid()))
    })
    .await?;
    let mut served = new.iter().filter(|claim| is_available(claim));
    assert!(served.all(|spare| {
        spare
            .annotations()
            .contains_key("windlass.dev/available-since")
    }));
    lab.clear().await
}

#[tokio::test]
async fn an_expired_checkout_stays_until_its_pod_ends_even_if_the_cache_lacks_that_pod()
-> Result<()> {
    let lab = Lab::new().await;
    let build = with(pod("build", "c"), "spec.restartPolicy", "Never");
    let lasting = |time| json!({ "annotations": { PodBehavior::RUN_TIME: time } });
    lab.put(&with(
        build,
        "metadata.annotations",
        lasting("forever")["annotations"].clone(),
    ))
    .await?;
    lab.put(&pool(1, IMMEDIATE)).await?;
    lab.put(&with(checkout("c"), "spec.ttlSeconds", 1)).await?;
    let volume = lab.acquired("c").await?.name_any();
    let overdue = wait_for(&lab.checkouts, "c", |c| {
        message(c.conditions(), Checkout::ACQUIRED).contains("pod build uses")
    })
    .await?;

    let (faults, mut blind) = (Faults::new(), CheckoutState::new(overdue));
    blind.claim = Some(lab.claims.get("c").await?.into());
    let plan = blind.plan(Timestamp::now());
    assert_eq!(plan.action(), Some(&CheckoutAction::Expire));
    plan.apply(&lab.inventory(&faults)).await?;
    assert!(faults.writes().iter().all(|write| write.method != "DELETE"));

    merge(&lab.pods, "build", json!({ "metadata": lasting("0s") })).await?;
    wait_gone(&lab.checkouts, "c").await?;
    // Kubernetes keeps a claim while a pod names it, even one that has finished.
    crate::lab::delete(&lab.pods, "build").await?;
    wait_gone(&lab.volumes, &volume).await?;
    lab.event("c", "Expired", "").await
}
