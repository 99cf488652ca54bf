//! Steps of many objects, and the preflight. The planner's own tests have the decisions.

use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;
use windlass_testkit::{wait_for, wait_for_list};

use crate::lab::{
    Lab, crd, custom, delete, gate, job, map, merge, open, says, set, step, tasklet, with, workload,
};

#[tokio::test]
async fn a_set_installs_its_own_kind_follows_its_source_and_is_torn_down() -> Result<()> {
    let lab = Lab::new().await;
    let members = |value: &str, last: &str| {
        let settings = with(map("settings"), "object.data.k", value);
        [
            custom("Gizmo", "g", json!({})),
            workload("Deployment", "app", &[]),
            settings,
            map(last),
            step(crd("Gizmo", false)),
        ]
    };
    let (source, many) = set("all", &members("1", "old"));
    lab.install(
        json!([with(many, "restartOn", json!(["all"]))]),
        "StepFailed",
    )
    .await?;
    lab.put(&source).await?;
    lab.tasklet_says("Ready", "").await?;

    merge(&lab.maps, "settings", json!({ "data": { "k": "edited" } })).await?;
    wait_for(&lab.maps, "settings", |map| json!(map.data)["k"] == "1").await?;
    let before = lab.deployments.get("app").await?.spec;

    lab.put(&set("all", &members("2", "new")).0).await?;
    wait_for_list(&lab.maps, |maps| {
        maps.iter().all(|map| map.name_any() != "old")
    })
    .await?;
    assert_eq!(lab.map_names().await?, ["new", "settings"]);
    assert_ne!(lab.deployments.get("app").await?.spec, before);

    delete(&lab.tasklets, "t").await?;
    wait_for_list(&lab.tasklets, <[_]>::is_empty).await?;
    assert!(lab.map_names().await?.is_empty() && lab.deployments.get_opt("app").await?.is_none());
    Ok(())
}

#[tokio::test]
async fn an_object_waits_for_the_resource_that_is_to_adopt_it_unless_that_has_no_right_to()
-> Result<()> {
    let (lab, stranger) = (Lab::new().await, Lab::without_rights().await);
    let (source, many) = set("all", &[map("stays"), map("moves"), map("goes")]);
    lab.put(&source).await?;
    lab.install(json!([many]), "Ready").await?;
    let uid = lab.maps.get("moves").await?.uid();

    let adopting = |name| {
        with(
            with(map(name), "adopt", true),
            "object.metadata.namespace",
            lab.name(),
        )
    };
    let heir = with(
        tasklet(json!({ "install": [gate("gate"), adopting("moves")] })),
        "metadata.name",
        "heir",
    );
    lab.put(&heir).await?;
    says(&lab.tasklets, "heir", "Progressing", "step gate").await?;
    stranger
        .install(json!([adopting("goes")]), "StepFailed")
        .await?;

    lab.put(&set("all", &[map("stays")]).0).await?;
    lab.tasklet_says("Ready", "moves stays for Tasklet").await?;
    assert_eq!(lab.map_names().await?, ["gate", "moves", "stays"]);
    open(&lab, "gate").await?;
    lab.tasklet_says("Ready", "all steps complete").await?;
    assert_eq!(lab.maps.get("moves").await?.uid(), uid);
    Ok(())
}

#[tokio::test]
async fn a_typo_in_the_last_step_is_found_before_the_migration_runs() -> Result<()> {
    let lab = Lab::new().await;
    lab.install(json!([map("first")]), "Ready").await?;
    let changed = with(map("first"), "object.data.k", "new");
    let typo = with(
        workload("Deployment", "app", &[]),
        "object.spec.replcias",
        2,
    );
    let bad_job = with(job("last", &[]), "jobTemplate.spec.paralelism", 2);
    for (last, field) in [(&typo, "replcias"), (&bad_job, "paralelism")] {
        lab.install(json!([changed, job("migrate", &[]), last]), "StepFailed")
            .await?;
        lab.tasklet_says("StepFailed", field).await?;
    }
    let task = with(
        crate::tasks::task(json!([typo])),
        "spec.init",
        json!([job("migrate", &[])]),
    );
    lab.put(&with(task, "metadata.name", "outer")).await?;
    says(&lab.tasks, "outer", "StepFailed", "replcias").await?;

    assert_eq!(json!(lab.maps.get("first").await?.data)["k"], "v");
    assert!(
        lab.jobs
            .list(&kube::api::ListParams::default())
            .await?
            .items
            .is_empty()
    );
    Ok(())
}
