use std::collections::HashSet;

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::events::v1::Event;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;
use windlass_api::pvpool::LINEAGE;
use windlass_conditions::{READY, is_true};
use windlass_testkit::{
    Fault, Faults, Match,
    storage_class::{CSI, IMMEDIATE, LOCAL_PATH},
    wait_for, wait_for_list, wait_gone,
};

use crate::lab::{
    FAULTS, Lab, checkout, claim, delete, is_in, merge, pool, volume_of, with, without_resync,
};

#[tokio::test]
async fn a_checkout_takes_a_spares_volume_and_frees_it_when_deleted() -> Result<()> {
    let (home, lab) = (Lab::new().await, Lab::new().await);
    let spare = home.fill(&pool(1, LOCAL_PATH)).await?.remove(0);
    let spec = json!({ "poolRef": { "name": "p", "namespace": home.name() }, "claimName": "data", "accessModes": ["ReadWriteOncePod"] });
    lab.put(&with(checkout("c"), "spec", spec)).await?;

    let volume = lab.acquired("c").await?;
    let (served, claim) = (lab.checkouts.get("c").await?, lab.claims.get("data").await?);
    assert_eq!(
        [volume.name_any(), volume_of(&claim)],
        [volume_of(&spare), volume_of(&spare)]
    );
    assert!(is_true(served.conditions(), READY));
    assert_eq!(
        json!(served.status)["volumeClaimRef"],
        json!({ "name": "data" })
    );
    assert_eq!(
        json!([
            claim.owner_references()[0].uid,
            claim.owner_references()[0].controller
        ]),
        json!([served.uid(), true])
    );
    assert_eq!(
        json!(claim.status)["accessModes"],
        json!(["ReadWriteOncePod"])
    );
    assert_eq!(
        json!(volume.spec)["persistentVolumeReclaimPolicy"],
        "Delete"
    );
    wait_gone(&home.claims, &spare.name_any()).await?;
    assert_ne!(home.settled().await?[0].uid(), spare.uid());
    wait_for_list(&lab.api::<Event>(), |events| {
        events
            .iter()
            .any(|e| e.reason.as_deref() == Some("CheckedOut"))
    })
    .await?;

    delete(&lab.checkouts, "c").await?;
    Ok(wait_gone(&lab.volumes, &volume.name_any()).await?)
}

#[tokio::test]
async fn a_retained_volume_outlives_its_checkout() -> Result<()> {
    let lab = Lab::new().await;
    let name = volume_of(&lab.fill(&pool(1, IMMEDIATE)).await?[0]);
    merge(
        &lab.volumes,
        &name,
        json!({ "spec": { "persistentVolumeReclaimPolicy": "Retain" } }),
    )
    .await?;
    lab.put(&checkout("c")).await?;
    lab.acquired("c").await?;
    delete(&lab.checkouts, "c").await?;
    let released = wait_for(&lab.volumes, &name, |volume| {
        json!(volume.status)["phase"] == "Released"
    })
    .await?;
    assert_eq!(
        json!(released.spec)["persistentVolumeReclaimPolicy"],
        "Retain"
    );
    Ok(())
}

#[tokio::test]
async fn thirty_at_once_from_a_pool_of_ten_get_different_volumes_and_a_bystander_none() -> Result<()>
{
    let lab = Lab::new().await;
    lab.fill(&pool(10, CSI)).await?;
    // It waits for any free volume of this class: its selector keeps one from being provisioned.
    let any = json!({ "matchExpressions": [{ "key": "absent", "operator": "DoesNotExist" }] });
    lab.put(&with(claim("bystander", CSI), "spec.selector", any))
        .await?;

    let names: Vec<_> = (0..30).map(|index| format!("c{index}")).collect();
    // Other tests have volumes in this cluster too.
    let mut ours = HashSet::new();
    let never_free = wait_for_list(&lab.volumes, |volumes| {
        let held = volumes.iter().filter(|volume| is_in(volume, lab.name()));
        ours.extend(held.map(ResourceExt::name_any));
        let holders: Vec<_> = (volumes.iter())
            .filter(|volume| ours.contains(&volume.name_any()))
            .map(|volume| volume.spec.as_ref().unwrap().claim_ref.as_ref().unwrap())
            .collect();
        assert!(holders.iter().all(|holder| holder.uid.is_some()));
        (holders.iter())
            .filter(|holder| names.contains(holder.name.as_ref().unwrap()))
            .count()
            == 30
    });
    let take = try_join_all(names.iter().map(|name| async {
        lab.put(&checkout(name)).await?;
        lab.acquired(name).await
    }));
    let (watched, volumes) = tokio::join!(never_free, take);
    watched?;
    assert_eq!(
        volumes?
            .iter()
            .map(ResourceExt::name_any)
            .collect::<HashSet<_>>()
            .len(),
        30
    );
    assert_eq!(volume_of(&lab.claims.get("bystander").await?), "");

    lab.settled().await?;
    wait_for_list(&lab.volumes, |volumes| {
        volumes
            .iter()
            .filter(|volume| is_in(volume, lab.name()))
            .count()
            == 40
    })
    .await?;
    delete(&lab.claims, "bystander").await?;
    lab.clear().await
}

#[tokio::test]
async fn no_checkout_waits_for_the_binders_resync() -> Result<()> {
    let (lab, faults) = (Lab::within(without_resync().await).await, Faults::new());
    let _operator = lab.run_operator(&faults);
    let volume = volume_of(&lab.fill(&pool(1, IMMEDIATE)).await?[0]);
    let swap = faults.inject(Match::writes().name(&volume), Fault::Hold);
    lab.put(&checkout("c")).await?;
    // The binder has looked at the claim and given up, so only a prompt brings it back.
    wait_for_list(&lab.api::<Event>(), |events| {
        (events.iter()).any(|event| event.reason.as_deref() == Some("FailedBinding"))
    })
    .await?;
    swap.release();
    lab.acquired("c").await.map(drop)
}

#[tokio::test]
async fn the_claim_is_reported_only_once_it_is_bound() -> Result<()> {
    let lab = Lab::new().await;
    let volume = volume_of(&lab.fill(&pool(1, IMMEDIATE)).await?[0]);
    let swap = FAULTS.inject(Match::writes().name(&volume), Fault::Hold);
    lab.put(&checkout("c")).await?;
    swap.hit().await?;
    let status = lab.checkout_says("c", "Binding").await?.status.unwrap();
    assert_eq!(
        (status.volume_name, status.volume_claim_ref),
        (Some(volume), None)
    );
    swap.release();
    lab.acquired("c").await.map(drop)
}

#[tokio::test]
async fn a_deleted_claim_clears_the_status_and_is_replaced_by_a_fresh_volume() -> Result<()> {
    let lab = Lab::new().await;
    lab.fill(&pool(1, IMMEDIATE)).await?;
    lab.put(&checkout("c")).await?;
    let first = lab.acquired("c").await?.name_any();
    lab.fill(&pool(0, IMMEDIATE)).await?;

    delete(&lab.claims, "c").await?;
    let status = lab
        .checkout_says("c", "NotAvailable")
        .await?
        .status
        .unwrap();
    assert_eq!((status.volume_name, status.volume_claim_ref), (None, None));
    // Or, restored from a backup, it would wait for a claim that it didn't have.
    wait_for(&lab.checkouts, "c", |c| {
        !c.annotations().contains_key(LINEAGE)
    })
    .await?;
    wait_gone(&lab.volumes, &first).await?;
    lab.put(&pool(1, IMMEDIATE)).await?;
    assert_ne!(lab.acquired("c").await?.name_any(), first);
    Ok(())
}

#[tokio::test]
async fn a_forged_status_and_claim_take_no_volume_from_another_pool() -> Result<()> {
    let (victim, lab) = (Lab::new().await, Lab::new().await);
    let spare = victim.fill(&pool(1, IMMEDIATE)).await?.remove(0);
    lab.fill(&pool(0, IMMEDIATE)).await?;
    lab.put(&checkout("c")).await?;
    let uid = lab.checkout_says("c", "NotAvailable").await?.uid();

    let metadata = json!({
        "name": "c",
        "annotations": { "windlass.dev/source-volume": volume_of(&spare) },
        "ownerReferences": [{ "apiVersion": "pvpool.puppet.com/v1alpha1", "kind": "Checkout", "name": "c", "uid": uid, "controller": true }],
    });
    lab.put(&with(
        with(claim("c", IMMEDIATE), "metadata", metadata),
        "spec.volumeName",
        volume_of(&spare),
    ))
    .await?;
    let forged = Patch::Merge(json!({ "status": { "volumeName": volume_of(&spare) } }));
    lab.checkouts
        .patch_status("c", &PatchParams::default(), &forged)
        .await?;

    wait_gone(&lab.claims, "c").await?;
    wait_for(&lab.checkouts, "c", |c| {
        c.status.as_ref().unwrap().volume_name.is_none()
    })
    .await?;
    assert_eq!(
        json!(lab.volumes.get(&volume_of(&spare)).await?.spec)["claimRef"]["uid"],
        json!(spare.uid())
    );
    Ok(())
}
