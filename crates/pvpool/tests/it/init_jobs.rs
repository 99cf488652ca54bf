use std::time::Instant;

use anyhow::Result;
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod, events::v1::Event};
use kube::{ResourceExt, api::ListParams};
use serde_json::{Value, json};
use windlass_api::pvpool::Pool;
use windlass_conditions::{READY, STALLED, Status, get, is_true};
use windlass_pvpool::marks;
use windlass_testkit::{
    PodBehavior,
    storage_class::{IMMEDIATE, LOCAL_PATH},
    wait_for, wait_for_list, wait_gone,
};

use crate::lab::{INIT_IMAGE, Lab, delete, is_available, merge, message, pool, with, with_job};

const HELD: &[(&str, &str)] = &[(PodBehavior::RUN_TIME, "forever")];

/// Applies the pool, and returns its one Job and that Job's pod.
async fn running(lab: &Lab, pool: &Value) -> Result<(Job, Pod)> {
    lab.put(pool).await?;
    let pod = wait_for_list(&lab.pods, |pods| {
        pods.iter()
            .any(|pod| json!(pod)["status"]["phase"] == "Running")
    })
    .await?
    .remove(0);
    Ok((
        lab.jobs.list(&ListParams::default()).await?.items.remove(0),
        pod,
    ))
}

fn created(lab: &Lab, resource: &str) -> Vec<Value> {
    let writes = lab
        .writes()
        .into_iter()
        .filter(|write| write.resource == resource && write.status() == Some(201));
    writes
        .map(|write| serde_json::from_slice(&write.body).unwrap())
        .collect()
}

#[tokio::test]
async fn the_job_has_the_spare_mounted_and_is_gone_before_it_is_served() -> Result<()> {
    let lab = Lab::new().await;
    let template = with(
        with_job(pool(1, LOCAL_PATH), HELD),
        "spec.initJob.volumeName",
        "data",
    );
    let (job, pod) = running(
        &lab,
        &with(
            template,
            "spec.initJob.template.metadata.labels",
            json!({ "a": "b" }),
        ),
    )
    .await?;

    let spare = lab.claims.get(&job.name_any()).await?;
    assert_eq!(spare.annotations()[marks::PHASE], marks::INITIALIZING);
    assert_eq!(
        (Some(&job.owner_references()[0].uid), &*job.labels()["a"]),
        (spare.metadata.uid.as_ref(), "b")
    );
    let owner = json!({ "apiVersion": "pvpool.puppet.com/v1alpha1", "kind": "Pool", "namespace": lab.name(), "name": "p", "uid": lab.pools.get("p").await?.uid() });
    assert_eq!(job.annotations()[marks::OWNER].parse::<Value>()?, owner);
    assert_eq!(pod.annotations()["windlass.dev/do-not-disrupt"], "true");
    let spec = json!(job.spec);
    assert_eq!(
        json!([
            spec["activeDeadlineSeconds"],
            spec["template"]["spec"]["restartPolicy"]
        ]),
        json!([300, "Never"])
    );
    assert_eq!(
        spec["template"]["spec"]["volumes"],
        json!([{ "name": "data", "persistentVolumeClaim": { "claimName": job.name_any() } }])
    );

    merge(
        &lab.pods,
        &pod.name_any(),
        json!({ "metadata": { "finalizers": ["batch.kubernetes.io/job-tracking", "test.windlass.dev/hold"] } }),
    )
    .await?;
    merge(
        &lab.pods,
        &pod.name_any(),
        json!({ "metadata": { "annotations": { PodBehavior::RUN_TIME: "0s" } } }),
    )
    .await?;
    wait_for(&lab.pods, &pod.name_any(), |pod| {
        pod.metadata.deletion_timestamp.is_some()
    })
    .await?;
    let waiting = wait_for(&lab.pools, "p", |pool| {
        message(pool.conditions(), READY).contains(&pod.name_any())
    })
    .await?;
    assert_eq!(waiting.status.unwrap().available_replicas, 0);
    merge(
        &lab.pods,
        &pod.name_any(),
        json!({ "metadata": { "finalizers": null } }),
    )
    .await?;
    lab.settled().await?;
    assert!(lab.jobs.get_opt(&job.name_any()).await?.is_none());
    Ok(())
}

#[tokio::test]
async fn only_a_class_that_waits_for_a_consumer_gets_the_no_op_job() -> Result<()> {
    let (waits, immediate) = (Lab::new().await, Lab::new().await);
    let restricted =
        json!({ "metadata": { "labels": { "pod-security.kubernetes.io/enforce": "restricted" } } });
    merge(
        &kube::Api::<k8s_openapi::api::core::v1::Namespace>::all(waits.client()),
        waits.name(),
        restricted,
    )
    .await?;
    waits.fill(&pool(1, LOCAL_PATH)).await?;
    immediate.fill(&pool(1, IMMEDIATE)).await?;
    let images: Vec<_> = created(&waits, "jobs")
        .iter()
        .map(|job| job["spec"]["template"]["spec"]["containers"][0]["image"].clone())
        .collect();
    assert_eq!(images, [INIT_IMAGE]);
    assert_eq!(created(&immediate, "jobs").len(), 0);
    Ok(())
}

#[tokio::test]
async fn a_ttl_does_not_hide_the_result_and_the_deadline_may_be_raised() -> Result<()> {
    let lab = Lab::new().await;
    let template = with(
        with_job(pool(3, IMMEDIATE), &[]),
        "spec.initJob.template.spec.ttlSecondsAfterFinished",
        0,
    );
    lab.fill(&with(
        template,
        "spec.initJob.template.spec.activeDeadlineSeconds",
        7200,
    ))
    .await?;
    let deadlines: Vec<_> = created(&lab, "jobs")
        .iter()
        .map(|job| job["spec"]["activeDeadlineSeconds"].clone())
        .collect();
    assert_eq!(deadlines, [7200; 3]);
    Ok(())
}

#[tokio::test]
async fn a_failing_job_backs_off_one_volume_at_a_time_until_it_is_mended() -> Result<()> {
    let lab = Lab::new().await;
    let start = Instant::now();
    lab.put(&with_job(
        pool(4, IMMEDIATE),
        &[(PodBehavior::EXIT_CODE, "3")],
    ))
    .await?;
    let failing = lab.pool_says("InitJobFailed").await?;
    assert_eq!(
        get(failing.conditions(), Pool::SETTLEMENT).unwrap().status,
        Status::Unknown
    );

    let stalled = wait_for(&lab.pools, "p", |pool| is_true(pool.conditions(), STALLED)).await?;
    assert!(
        message(stalled.conditions(), STALLED).contains("code 3"),
        "{stalled:#?}"
    );
    assert_eq!(stalled.status.unwrap().available_replicas, 0);
    assert_eq!(created(&lab, "persistentvolumeclaims").len(), 4 + 2);
    assert!(start.elapsed().as_secs() >= 10);
    // The last failure stays, for its log, but isn't held.
    wait_for_list(
        &lab.jobs,
        |jobs| matches!(jobs, [job] if job.finalizers().is_empty()),
    )
    .await?;
    wait_for_list(&lab.api::<Event>(), |events| {
        events
            .iter()
            .any(|e| e.reason.as_deref() == Some("InitJobFailed"))
    })
    .await?;

    lab.fill(&with_job(pool(4, IMMEDIATE), &[])).await?;
    assert_eq!(lab.pools.get("p").await?.status.unwrap().init_backoff, None);
    lab.clear().await
}

#[tokio::test]
async fn a_missed_deadline_is_named() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&with(
        with_job(pool(1, IMMEDIATE), HELD),
        "spec.initJob.template.spec.activeDeadlineSeconds",
        1,
    ))
    .await?;
    assert!(
        message(lab.pool_says("InitJobFailed").await?.conditions(), READY)
            .contains("activeDeadlineSeconds")
    );
    lab.clear().await
}

#[tokio::test]
async fn a_job_that_is_deleted_midway_yields_no_spare() -> Result<()> {
    let lab = Lab::new().await;
    let (job, _) = running(&lab, &with_job(pool(1, IMMEDIATE), HELD)).await?;
    delete(&lab.jobs, &job.name_any()).await?;
    assert!(
        message(lab.pool_says("InitJobFailed").await?.conditions(), READY)
            .contains("deleted before it finished")
    );
    wait_for_list(&lab.claims, |claims| {
        assert!(!claims.iter().any(is_available));
        claims
            .iter()
            .all(|claim| claim.name_any() != job.name_any())
    })
    .await?;
    lab.clear().await
}

#[tokio::test]
async fn a_misspelt_field_is_reported_before_the_pool_provisions_more() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&with(
        with_job(pool(20, IMMEDIATE), &[]),
        "spec.initJob.template.spec.backofLimit",
        1,
    ))
    .await?;
    assert!(
        message(lab.pool_says("Invalid").await?.conditions(), STALLED).contains("spec.backofLimit")
    );
    assert_eq!(created(&lab, "persistentvolumeclaims").len(), 1);
    lab.clear().await
}

#[tokio::test]
async fn a_waiting_job_is_explained() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&with_job(
        pool(1, IMMEDIATE),
        &[(PodBehavior::IMAGE_PULL_FAILURE, "true")],
    ))
    .await?;
    wait_for(&lab.pools, "p", |pool| {
        get(pool.conditions(), READY).is_some_and(|ready| ready.message.contains("pull"))
    })
    .await?;
    lab.clear().await
}

#[tokio::test]
async fn our_finalizer_outlives_neither_a_forced_out_pool_nor_its_namespace() -> Result<()> {
    let lab = Lab::new().await;
    let (job, _) = running(&lab, &with_job(pool(1, IMMEDIATE), HELD)).await?;
    // Its owner is now a pool that doesn't exist, as after a removal of the finalizer by hand.
    let owner = json!([{ "apiVersion": "pvpool.puppet.com/v1alpha1", "kind": "Pool", "name": "gone", "uid": "0", "controller": true }]);
    merge(
        &lab.claims,
        &job.name_any(),
        json!({ "metadata": { "ownerReferences": owner } }),
    )
    .await?;
    wait_gone(&lab.jobs, &job.name_any()).await?;
    wait_gone(&lab.claims, &job.name_any()).await?;

    wait_for_list(&lab.jobs, |jobs| jobs.len() == 1).await?;
    Ok(windlass_testkit::TestNamespace::clone(&lab)
        .delete()
        .await?)
}
