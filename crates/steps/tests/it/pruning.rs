use anyhow::Result;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use serde_json::json;
use windlass_api::paralus::PRUNED;
use windlass_testkit::{Verb, wait_for, wait_for_list};

use crate::lab::{Lab, claim, gate, job, map, merge, open, tasklet, with};

fn deleted(lab: &Lab) -> Vec<String> {
    lab.writes("configmaps")
        .into_iter()
        .filter(|write| write.verb == Verb::Delete)
        .filter_map(|write| write.name)
        .collect()
}

#[tokio::test]
async fn what_left_the_spec_goes_after_the_new_steps_succeeded_newest_first() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&tasklet(
        json!({ "init": [map("b")], "install": [map("c"), job("j", &[]), map("a")] }),
    ))
    .await?;
    lab.tasklet_says("Ready", "").await?;
    lab.install(json!([gate("new")]), "Progressing").await?;
    lab.tasklet_says("Progressing", "isn't set").await?;
    assert_eq!(lab.map_names().await?, ["a", "b", "c", "new"]);

    open(&lab, "new").await?;
    lab.tasklet_says("Ready", "").await?;
    assert_eq!(deleted(&lab), ["a", "c", "b"]);
    wait_for_list(&lab.jobs, <[_]>::is_empty).await?;
    wait_for(&lab.tasklets, "t", |t| {
        t.annotations()
            .get(PRUNED)
            .is_some_and(|names| names == r#"["a","j","c","b"]"#)
    })
    .await?;

    // The note is no input.
    merge(
        &lab.tasklets,
        "t",
        json!({ "metadata": { "annotations": { PRUNED: r#"["new"]"# } } }),
    )
    .await?;
    lab.poke().await?;
    assert_eq!(lab.map_names().await?, ["new"]);
    Ok(())
}

#[tokio::test]
async fn claims_are_kept_by_default_and_what_was_kept_is_reported() -> Result<()> {
    let lab = Lab::new().await;
    lab.install(
        json!([
            claim("data"),
            with(claim("scratch"), "keep", false),
            with(map("m"), "keep", true)
        ]),
        "Ready",
    )
    .await?;
    let ready = lab.install(json!([]), "Ready").await?;
    let kept = [
        format!("ConfigMap {}/m", lab.name()),
        format!("PersistentVolumeClaim {}/data", lab.name()),
    ];
    assert_eq!(ready.status.unwrap().record.unwrap().kept, kept);
    lab.tasklet_says("Ready", &kept[1]).await?;
    let claims = lab.api::<PersistentVolumeClaim>();
    assert!(claims.get_opt("data").await?.is_some() && claims.get_opt("scratch").await?.is_none());

    let again = lab.install(json!([claim("data")]), "Ready").await?;
    assert_eq!(again.status.unwrap().record.unwrap().kept, kept[..1]);
    Ok(())
}
