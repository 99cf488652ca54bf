use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;
use windlass_api::paralus::PRUNED;
use windlass_testkit::{Verb, wait_for, wait_for_list};

use crate::lab::{Lab, gate, job, map, merge, open, tasklet};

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
