//! Things that happen between two of the operator's requests.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use windlass_pvpool::{PoolAction, PoolReplica, PoolState, marks};
use windlass_testkit::{
    DiskState, Fault, Faults, Match, SimulatedCsi, Verb,
    storage_class::{CSI, IMMEDIATE},
    wait_for, wait_for_list, wait_gone,
};

use crate::lab::{
    FAULTS, Lab, checkout, delete, exclusive, merge, pool, volume_of, with, with_job,
};

#[tokio::test]
async fn a_spare_deleted_just_before_the_swap_is_not_served() -> Result<()> {
    let lab = Lab::new().await;
    let spare = lab.fill(&pool(1, CSI)).await?.remove(0);
    let doomed = volume_of(&spare);
    // The volume lingers with the spare's UID in it while its disk is deleted.
    let volume = merge(
        &lab.volumes,
        &doomed,
        json!({ "metadata": { "finalizers": ["test.windlass.dev/hold"] } }),
    )
    .await?;
    let swap = FAULTS.inject(Match::writes().name(&doomed), Fault::Hold);
    lab.put(&checkout("c")).await?;
    swap.hit().await?;
    delete(&lab.claims, &spare.name_any()).await?;
    lab.cluster
        .csi()
        .wait_deleted(SimulatedCsi::handle_of(&volume).unwrap())
        .await?;
    swap.release();

    let served = lab.acquired("c").await?;
    assert_ne!(served.name_any(), doomed);
    assert_eq!(
        lab.cluster
            .csi()
            .disk(SimulatedCsi::handle_of(&served).unwrap()),
        Some(DiskState::Exists)
    );
    merge(
        &lab.volumes,
        &doomed,
        json!({ "metadata": { "finalizers": null } }),
    )
    .await?;
    lab.clear().await
}

#[tokio::test]
async fn a_checkout_deleted_just_before_the_swap_leaks_nothing() -> Result<()> {
    let lab = Lab::new().await;
    let volume = volume_of(&lab.fill(&pool(1, IMMEDIATE)).await?[0]);
    let swap = FAULTS.inject(Match::writes().name(&volume), Fault::Hold);
    lab.put(&checkout("c")).await?;
    swap.hit().await?;
    delete(&lab.checkouts, "c").await?;
    wait_gone(&lab.claims, "c").await?;
    swap.release();
    wait_gone(&lab.volumes, &volume).await?;
    lab.settled().await?;
    lab.clear().await
}

#[tokio::test]
async fn a_spec_edited_while_its_claim_is_created_is_the_one_served() -> Result<()> {
    for (field, value, claim, mode) in [
        ("claimName", json!("d"), "d", "ReadWriteOnce"),
        (
            "accessModes",
            json!(["ReadWriteOncePod"]),
            "c",
            "ReadWriteOncePod",
        ),
    ] {
        let lab = Lab::new().await;
        lab.fill(&pool(1, IMMEDIATE)).await?;
        let creation = FAULTS.inject(
            Match::writes()
                .namespace(lab.name())
                .name("c")
                .verb(Verb::Create)
                .once(),
            Fault::Hold,
        );
        lab.put(&checkout("c")).await?;
        creation.hit().await?;
        lab.put(&with(checkout("c"), &format!("spec.{field}"), value))
            .await?;
        creation.release();

        let spec = json!(lab.acquired("c").await?.spec);
        assert_eq!(
            json!([spec["claimRef"]["name"], spec["accessModes"]]),
            json!([claim, [mode]])
        );
        lab.settled().await?;
        wait_for_list(&lab.claims, |claims| claims.len() == 2).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_lost_reply_to_the_swap_does_not_cost_the_volume() -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    let (lab, faults) = (Lab::within(cluster).await, Faults::new());
    let _operator = lab.run_operator(&faults);
    let spare = lab.fill(&pool(1, IMMEDIATE)).await?.remove(0);
    // The operator goes on seeing the volume as the spare's, and then sees the spare go.
    let _stale = faults.hold_watch("persistentvolumes");
    let lost = faults.inject(
        Match::writes().resource("persistentvolumes").once(),
        Fault::LoseReply,
    );
    let _blind = faults.inject(
        Match::writes()
            .resource("persistentvolumeclaims")
            .name("c")
            .verb(Verb::Patch),
        Fault::Status(500),
    );
    lab.put(&checkout("c")).await?;
    lost.hit().await?;
    delete(&lab.pools, "p").await?;
    assert_eq!(lab.acquired("c").await?.name_any(), volume_of(&spare));
    lab.clear().await
}

#[tokio::test]
async fn neither_a_stale_cache_nor_a_lost_reply_makes_a_pool_overshoot() -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    let (lab, faults) = (Lab::within(cluster).await, Faults::new());
    let _operator = lab.run_operator(&faults);
    lab.fill(&pool(0, IMMEDIATE)).await?;
    let stale = faults.hold_watch("persistentvolumeclaims");
    let creations = || {
        Match::writes()
            .resource("persistentvolumeclaims")
            .verb(Verb::Create)
    };
    let _lost = faults.inject(creations().skip(1).times(2), Fault::LoseReply);
    lab.put(&pool(7, IMMEDIATE)).await?;
    wait_for(&lab.pools, "p", |pool| {
        pool.status.as_ref().unwrap().replicas == 7
    })
    .await?;
    faults.quiet_for(Duration::from_secs(1)).await?;
    stale.release();
    lab.settled().await?;
    let created = faults
        .writes()
        .into_iter()
        .filter(|w| w.resource == "persistentvolumeclaims" && w.verb == Verb::Create);
    assert_eq!(created.count(), 7, "{}", faults.trace());
    lab.clear().await
}

#[tokio::test]
async fn two_operators_at_once_give_no_volume_twice() -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    let lab = Lab::within(cluster).await;
    let _operators = [
        lab.run_operator(&Faults::new()),
        lab.run_operator(&Faults::new()),
    ];
    lab.fill(&pool(4, CSI)).await?;
    let names = ["a", "b", "c", "d", "e", "f"];
    for name in names {
        lab.put(&checkout(name)).await?;
    }
    for name in names {
        let volume = lab.acquired(name).await?;
        assert_eq!(json!(volume.spec)["claimRef"]["name"], name);
        assert_eq!(
            cluster
                .csi()
                .disk(SimulatedCsi::handle_of(&volume).unwrap()),
            Some(DiskState::Exists)
        );
    }
    lab.clear().await
}

#[tokio::test]
async fn an_old_view_of_a_spare_does_not_run_its_job_again() -> Result<()> {
    let (lab, faults) = (Lab::new().await, Faults::new());
    let mut old = lab
        .fill(&with_job(pool(1, IMMEDIATE), &[]))
        .await?
        .remove(0);
    let annotations = old.annotations_mut();
    annotations.remove("windlass.dev/init-result");
    annotations.insert(marks::PHASE.into(), marks::INITIALIZING.into());

    let plan = PoolState::new(lab.pools.get("p").await?, [PoolReplica::new(old)])
        .plan(Timestamp::now(), &mut rand::rng());
    assert!(matches!(plan.actions(), [PoolAction::StartJob(_)]));
    plan.apply(&lab.inventory(&faults)).await?;
    let writes = faults.writes();
    assert!(writes.iter().all(|write| write.resource != "jobs"));
    Ok(())
}
