use std::collections::HashSet;

use anyhow::Result;
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde_json::json;
use windlass_api::pvpool::Pool;
use windlass_conditions::{READY, STALLED, Status, get, is_true};
use windlass_testkit::{
    Fault, Match, Verb, eventually, storage_class::IMMEDIATE, wait_for, wait_for_list, wait_gone,
};

use crate::lab::{
    FAULTS, Lab, checkout, claim, delete, is_available, limit_claims, merge, message, pool,
    volume_of, with, with_job,
};

#[tokio::test]
async fn a_pool_fills_with_dynamically_provisioned_spares() -> Result<()> {
    let lab = Lab::new().await;
    let spec = json!({ "storageClassName": "", "volumeName": "x", "selector": { "matchLabels": { "a": "b" } }, "resources": { "requests": { "storage": 1000 } } });
    let template = with(pool(3, ""), "spec.template.spec", spec);
    let spares = lab
        .fill(&with(
            template,
            "spec.template.metadata.annotations",
            json!({ "team": "ci", "pv.kubernetes.io/bind-completed": "yes" }),
        ))
        .await?;

    for spare in &spares {
        assert!(spare.name_any().starts_with("p-") && volume_of(spare) != "x");
        assert_eq!(
            (&*spare.labels()["app"], &*spare.annotations()["team"]),
            ("p", "ci")
        );
        assert_eq!(spare.owner_references()[0].controller, Some(true));
        let spec = json!(spare.spec);
        assert_eq!(
            json!([
                spec["storageClassName"],
                spec["accessModes"],
                spec["selector"]
            ]),
            json!(["local-path", ["ReadWriteOnce"], null])
        );
    }
    let pool = lab.pools.get("p").await?;
    let status = pool.status.as_ref().unwrap();
    assert_eq!((status.replicas, status.available_replicas), (3, 3));
    assert_eq!(pool.finalizers(), [Pool::FINALIZER]);
    assert_eq!(
        get(pool.conditions(), Pool::AVAILABLE).unwrap().reason,
        "MinimumReplicasAvailable"
    );
    assert!(is_true(pool.conditions(), READY));
    assert_eq!(
        lab.writes()
            .iter()
            .filter(|w| w.method == "POST" && w.resource == "persistentvolumeclaims")
            .count(),
        3
    );
    Ok(())
}

#[tokio::test]
async fn it_fills_in_parallel_in_growing_batches() -> Result<()> {
    let lab = Lab::new().await;
    let creations = Match::writes()
        .namespace(lab.name())
        .resource("persistentvolumeclaims")
        .verb(Verb::Create);
    let third_batch = FAULTS.inject(creations.skip(1 + 2), Fault::Hold);
    lab.put(&pool(8, IMMEDIATE)).await?;
    eventually("four creations at once", || async {
        let held = third_batch.hits();
        (held == 4).then_some(()).ok_or(held)
    })
    .await?;
    third_batch.release();
    lab.settled().await.map(drop)
}

#[tokio::test]
async fn the_longest_name_still_gives_spares_and_jobs() -> Result<()> {
    let lab = Lab::new().await;
    let name = format!("{}.{}", "a".repeat(51), "b".repeat(201));
    lab.put(&with(
        with_job(pool(1, IMMEDIATE), &[]),
        "metadata.name",
        &*name,
    ))
    .await?;
    let spares = wait_for_list(&lab.claims, |claims| claims.iter().any(is_available)).await?;
    assert!(spares[0].name_any().len() <= 63);
    Ok(())
}

#[tokio::test]
async fn it_scales_through_the_subresource_down_to_none() -> Result<()> {
    let lab = Lab::new().await;
    let first = lab.fill(&pool(1, IMMEDIATE)).await?;
    for replicas in [4, 2, 0] {
        let patch = Patch::Merge(json!({ "spec": { "replicas": replicas } }));
        lab.pools
            .patch_scale("p", &PatchParams::default(), &patch)
            .await?;
        let spares = lab.settled().await?;
        assert!(replicas != 4 || spares.iter().any(|spare| spare.uid() == first[0].uid()));
        assert_eq!(
            json!(lab.pools.get_scale("p").await?.status),
            json!({ "replicas": replicas, "selector": "app=p" })
        );
    }
    let pool = lab.pools.get("p").await?;
    assert_eq!(
        get(pool.conditions(), Pool::AVAILABLE).unwrap().reason,
        "NoReplicasRequested"
    );
    assert!(is_true(pool.conditions(), READY));
    Ok(())
}

#[tokio::test]
async fn it_touches_neither_a_foreign_claim_nor_another_pools_spares() -> Result<()> {
    let lab = Lab::new().await;
    let annotations = json!({ "pvpool.puppet.com/replica.phase": "Available" });
    lab.put(&with(
        claim("foreign", IMMEDIATE),
        "metadata.annotations",
        annotations,
    ))
    .await?;
    lab.put(&with(pool(2, IMMEDIATE), "metadata.name", "twin"))
        .await?;
    let own: HashSet<_> = lab
        .fill(&pool(2, IMMEDIATE))
        .await?
        .iter()
        .map(ResourceExt::name_any)
        .collect();
    let all = wait_for_list(&lab.claims, |claims| {
        claims.iter().filter(|claim| is_available(claim)).count() == 5
    })
    .await?;

    delete(&lab.pools, "p").await?;
    wait_gone(&lab.pools, "p").await?;
    let left: Vec<_> = lab
        .claims
        .list(&ListParams::default())
        .await?
        .iter()
        .map(ResourceExt::uid)
        .collect();
    let others = all.iter().filter(|claim| !own.contains(&claim.name_any()));
    assert_eq!(left, others.map(ResourceExt::uid).collect::<Vec<_>>());
    Ok(())
}

#[tokio::test]
async fn a_deleted_or_lost_spare_is_replaced() -> Result<()> {
    let lab = Lab::new().await;
    let old = lab.fill(&pool(2, IMMEDIATE)).await?;
    delete(&lab.claims, &old[0].name_any()).await?;
    delete(&lab.volumes, &volume_of(&old[1])).await?;
    wait_for_list(&lab.claims, |claims| {
        claims.len() == 2
            && claims
                .iter()
                .all(|new| is_available(new) && old.iter().all(|old| old.uid() != new.uid()))
    })
    .await?;
    Ok(())
}

#[tokio::test]
async fn a_changed_template_replaces_the_spares_without_emptying_the_pool() -> Result<()> {
    let lab = Lab::new().await;
    lab.fill(&pool(4, IMMEDIATE)).await?;
    let bigger = with(
        pool(4, IMMEDIATE),
        "spec.template.spec.resources.requests.storage",
        "2Mi",
    );
    let old: HashSet<_> = lab.settled().await?.iter().map(ResourceExt::uid).collect();
    // One is replaced at a time, and its deletion goes out together with the next creation.
    let watch = wait_for_list(&lab.claims, |claims| {
        let live: Vec<_> = claims
            .iter()
            .filter(|claim| claim.metadata.deletion_timestamp.is_none())
            .collect();
        assert!(
            live.iter().filter(|claim| is_available(claim)).count() >= 4 && live.len() <= 6,
            "{claims:#?}"
        );
        claims.iter().all(|claim| !old.contains(&claim.uid()))
    });
    let (applied, replaced) = tokio::join!(lab.put(&bigger), watch);
    applied?;
    assert!(
        replaced?
            .iter()
            .all(|spare| json!(spare)["spec"]["resources"]["requests"]["storage"] == "2Mi")
    );
    Ok(())
}

#[tokio::test]
async fn deleting_a_pool_removes_its_spares_and_no_checked_out_volume() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&checkout("c")).await?;
    lab.put(&pool(2, IMMEDIATE)).await?;
    let kept = lab.acquired("c").await?;
    let spares = lab.settled().await?;
    delete(&lab.pools, "p").await?;
    wait_gone(&lab.pools, "p").await?;
    for spare in &spares {
        wait_gone(&lab.volumes, &volume_of(spare)).await?;
    }
    assert_eq!(
        lab.claims.list(&ListParams::default()).await?.items.len(),
        1
    );
    assert_eq!(lab.acquired("c").await?.spec, kept.spec);
    lab.clear().await
}

#[tokio::test]
async fn an_orphaning_delete_leaves_the_spares() -> Result<()> {
    let lab = Lab::new().await;
    let spares = lab.fill(&pool(1, IMMEDIATE)).await?;
    lab.pools.delete("p", &DeleteParams::orphan()).await?;
    wait_gone(&lab.pools, "p").await?;
    let orphan = lab.claims.get(&spares[0].name_any()).await?;
    assert!(is_available(&orphan) && orphan.owner_references().is_empty());
    Ok(())
}

#[tokio::test]
async fn an_invalid_template_stalls_after_one_request_until_it_is_mended() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&with(
        pool(50, IMMEDIATE),
        "spec.template.spec.volumeMode",
        "Liquid",
    ))
    .await?;
    let stalled = lab.pool_says("Invalid").await?;
    assert_eq!(
        get(stalled.conditions(), Pool::SETTLEMENT).unwrap().status,
        Status::False
    );
    assert!(
        message(stalled.conditions(), STALLED).contains("spec.volumeMode")
            && !is_true(stalled.conditions(), READY)
    );

    merge(
        &lab.pools,
        "p",
        json!({ "spec": { "replicas": 1, "template": { "spec": { "volumeMode": null } } } }),
    )
    .await?;
    assert_eq!(
        get(lab.pool_says("Settled").await?.conditions(), STALLED),
        None
    );
    assert_eq!(
        lab.writes()
            .iter()
            .filter(|write| write.status() == Some(422))
            .count(),
        1
    );
    Ok(())
}

#[tokio::test]
async fn it_names_a_quota_or_a_missing_class_and_goes_on_when_they_are_mended() -> Result<()> {
    let lab = Lab::new().await;
    limit_claims(&lab, 1).await?;
    lab.put(&pool(2, lab.name())).await?;
    assert!(
        message(lab.pool_says("ClaimRefused").await?.conditions(), READY)
            .contains("exceeded quota: q")
    );
    limit_claims(&lab, 2).await?;
    let missing = format!("storage class {} doesn't exist", lab.name());
    wait_for(&lab.pools, "p", |pool| {
        message(pool.conditions(), READY).contains(&missing)
    })
    .await?;

    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": { "name": lab.name() },
        "provisioner": "kubernetes.io/host-path", "volumeBindingMode": "WaitForFirstConsumer",
    });
    lab.put(&class).await?;
    assert_eq!(lab.settled().await?.len(), 2);
    Ok(())
}
