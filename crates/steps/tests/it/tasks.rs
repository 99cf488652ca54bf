use anyhow::Result;
use kube::ResourceExt;
use serde_json::{Value, json};
use windlass_api::paralus::{OWNER_REF, RETRY};
use windlass_conditions::Staged;
use windlass_testkit::{Verb, wait_for, wait_gone};

use crate::lab::{Lab, delete, gate, held_job, map, merge, open, resource, says, with};

pub(crate) fn task(install: Value) -> Value {
    with(
        resource("Task", json!({})),
        "spec.tasklet.spec.install",
        install,
    )
}

#[tokio::test]
async fn a_task_converges_with_its_tasklets_creation_and_then_mirrors_it() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&with(
        task(json!([map("inner"), held_job("j")])),
        "spec.init",
        json!([gate("outer")]),
    ))
    .await?;
    assert!(
        !says(&lab.tasks, "t", "Progressing", "isn't set")
            .await?
            .is_converged()
    );
    assert!(lab.tasklets.get_opt("t").await?.is_none());
    open(&lab, "outer").await?;

    let waiting = says(&lab.tasks, "t", "Progressing", "is running").await?;
    let tasklet = lab.tasklets.get("t").await?;
    assert!(
        waiting.is_inited()
            && waiting.is_tasklet_created()
            && waiting.is_converged()
            && !waiting.is_ready()
    );
    assert_eq!(
        waiting.status.clone().unwrap().tasklet_ref.unwrap().uid,
        tasklet.uid()
    );
    assert!(
        tasklet.annotations()[OWNER_REF].contains(&waiting.uid().unwrap())
            && tasklet.owner_references().is_empty()
    );

    lab.end_job(3).await?;
    let failed = says(&lab.tasks, "t", "StepFailed", "code 3").await?;
    assert!(
        failed.is_failed()
            && !failed.is_converge_failed()
            && failed.ready_failed_reason().unwrap().contains("code 3")
    );
    merge(
        &lab.tasks,
        "t",
        json!({ "metadata": { "annotations": { RETRY: "1" } } }),
    )
    .await?;
    lab.end_job(0).await?;
    assert!(says(&lab.tasks, "t", "Ready", "").await?.is_ready());

    delete(&lab.tasks, "t").await?;
    wait_gone(&lab.tasks, "t").await?;
    let deleted: Vec<_> = lab
        .writes("configmaps")
        .into_iter()
        .filter(|write| write.verb == Verb::Delete)
        .filter_map(|write| write.name)
        .collect();
    assert_eq!(deleted, ["inner", "outer"]);
    assert!(lab.tasklets.get_opt("t").await?.is_none());
    Ok(())
}

#[tokio::test]
async fn a_ready_task_follows_a_later_failure_of_its_tasklet() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&task(json!([with(gate("a"), "timeoutSeconds", 1)])))
        .await?;
    open(&lab, "a").await?;
    says(&lab.tasks, "t", "Ready", "").await?;
    delete(&lab.maps, "a").await?;
    says(&lab.tasks, "t", "StepFailed", "timed out")
        .await
        .map(drop)
}

#[tokio::test]
async fn suspending_a_task_suspends_its_tasklet() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&task(json!([map("a")]))).await?;
    says(&lab.tasks, "t", "Ready", "").await?;
    lab.put(&with(task(json!([map("b")])), "spec.suspend", true))
        .await?;
    lab.tasklet_says("Suspended", "").await?;
    assert_eq!(lab.map_names().await?, ["a"]);
    lab.put(&task(json!([map("b")]))).await?;
    says(&lab.tasks, "t", "Ready", "").await?;
    assert_eq!(lab.map_names().await?, ["b"]);
    Ok(())
}

#[tokio::test]
async fn a_deleted_tasklet_is_restored_and_one_that_left_the_spec_is_torn_down() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&task(json!([map("a")]))).await?;
    says(&lab.tasks, "t", "Ready", "").await?;
    let first = lab.tasklets.get("t").await?.uid();
    delete(&lab.tasklets, "t").await?;
    wait_for(&lab.tasklets, "t", |tasklet| {
        tasklet.uid() != first && tasklet.is_ready()
    })
    .await?;

    lab.put(&resource("Task", json!({ "init": [map("b")] })))
        .await?;
    assert_eq!(
        says(&lab.tasks, "t", "Ready", "")
            .await?
            .status
            .unwrap()
            .tasklet_ref,
        None
    );
    assert_eq!(lab.map_names().await?, ["b"]);
    Ok(())
}
