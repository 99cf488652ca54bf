//! A resource that is restored from a backup resumes where it was.

use anyhow::Result;
use k8s_openapi::api::core::v1::{self, PersistentVolumeClaim};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{from_value, json};
use windlass_api::paralus::{Namespace, RESUME, RETRY};
use windlass_testkit::{wait_for, wait_for_list, wait_gone};

use crate::{
    job_objects::job_object,
    lab::{Lab, claim, delete, held_job, job, map, merge, resource, says, secret, tasklet, with},
    tasks::task,
};

pub(crate) trait Object:
    kube::Resource + Clone + std::fmt::Debug + Serialize + DeserializeOwned + Send + 'static
{
}
impl<K: kube::Resource + Clone + std::fmt::Debug + Serialize + DeserializeOwned + Send + 'static>
    Object for K
{
}

/// Takes the object out of the cluster, with no effect on others, and returns what a backup has of it.
pub(crate) async fn back_up<K: Object>(api: &Api<K>, name: &str) -> Result<K> {
    let mut object = json!(api.get(name).await?);
    api.delete(name, &DeleteParams::orphan()).await?;
    wait_gone(api, name).await?;
    object["status"].take();
    let kept = ["name", "namespace", "labels", "annotations", "finalizers"];
    object["metadata"]
        .as_object_mut()
        .unwrap()
        .retain(|key, _| kept.contains(&key.as_str()));
    Ok(from_value(object)?)
}

pub(crate) async fn restore<K: Object>(api: &Api<K>, backup: &K) -> Result<K> {
    let params = PostParams {
        field_manager: Some("backup-tool".into()),
        dry_run: false,
    };
    Ok(api.create(&params, backup).await?)
}

async fn delete_jobs(lab: &Lab) -> Result<()> {
    lab.jobs
        .delete_collection(
            &DeleteParams::background(),
            &kube::api::ListParams::default(),
        )
        .await?;
    Ok(wait_for_list(&lab.jobs, <[_]>::is_empty).await.map(drop)?)
}

#[tokio::test]
async fn a_task_resumes_in_the_worst_order_and_runs_no_job_again() -> Result<()> {
    let lab = Lab::new().await;
    let login = with(
        secret(json!({ "a": "1" })),
        "jobTemplate",
        job("j", &[])["jobTemplate"].clone(),
    );
    let failing = with(
        job("fails", &[("exit-code", "1")]),
        "onFailed",
        "StepContinue",
    );
    let config = with(map("config"), "object.data.old", "1");
    let steps = json!([
        claim("data"),
        config,
        map("dropped"),
        login,
        job_object(&[]),
        failing
    ]);
    lab.put(&task(json!([]))).await?;
    lab.put(&with(task(steps), "spec.init", json!([job("first", &[])])))
        .await?;
    says(&lab.tasks, "t", "Ready", "fails").await?;
    assert_eq!(lab.jobs_started(), 4);

    let claims = lab.api::<PersistentVolumeClaim>();
    let (outer, inner) = (
        back_up(&lab.tasks, "t").await?,
        back_up(&lab.tasklets, "t").await?,
    );
    let (config, mut data) = (
        back_up(&lab.maps, "config").await?,
        back_up(&claims, "data").await?,
    );
    delete(&lab.api::<v1::Secret>(), "s").await?;
    delete_jobs(&lab).await?;

    restore(&lab.maps, &config).await?;
    restore(&lab.tasks, &outer).await?;
    says(&lab.tasks, "t", "Progressing", "waiting for Tasklet").await?;
    restore(&lab.tasklets, &inner).await?;
    says(
        &lab.tasks,
        "t",
        "Progressing",
        "waiting for PersistentVolumeClaim",
    )
    .await?;
    // Its volume has gone with it, so it gets a new one.
    data.annotations_mut()
        .retain(|key, _| !key.contains("kubernetes.io/"));
    data.spec.as_mut().unwrap().volume_name = None;
    let data = restore(&claims, &data).await?;
    says(&lab.tasks, "t", "Ready", "failed before the backup").await?;
    assert_eq!(
        (lab.jobs_started(), claims.get("data").await?.uid()),
        (4, data.uid())
    );
    let owner = lab.tasklets.get("t").await?.uid().unwrap();
    assert_eq!(
        lab.maps.get("config").await?.labels()["windlass.dev/owner"],
        owner
    );

    // The objects are wholly its own: fields leave them, and they are pruned.
    merge(
        &lab.tasks,
        "t",
        json!({ "spec": task(json!([map("config")]))["spec"] }),
    )
    .await?;
    says(&lab.tasks, "t", "Ready", "").await?;
    assert_eq!(
        json!(lab.maps.get("config").await?.data),
        json!({ "k": "v" })
    );
    assert_eq!(
        (lab.map_names().await?, lab.jobs_started()),
        (vec!["config".into()], 4)
    );
    Ok(())
}

#[tokio::test]
async fn a_namesake_a_copy_and_a_forgery_get_nothing() -> Result<()> {
    let lab = Lab::new().await;
    let steps = json!([job("j", &[]), map("m")]);
    lab.install(steps.clone(), "Ready").await?;
    let backup = back_up(&lab.tasklets, "t").await?;
    let before = lab.maps.get("m").await?;

    lab.put(&tasklet(json!({ "install": steps }))).await?;
    for (name, named) in [("copy", "t"), ("forgery", "forgery")] {
        let mut other = backup.clone();
        let mark = with(other.annotations()[RESUME].parse()?, "name", named);
        other
            .annotations_mut()
            .insert(RESUME.into(), mark.to_string());
        other.metadata.name = Some(name.into());
        restore(&lab.tasklets, &other).await?;
    }
    for name in ["t", "copy", "forgery"] {
        says(&lab.tasklets, name, "StepFailed", "conflict").await?;
        delete(&lab.tasklets, name).await?;
        wait_gone(&lab.tasklets, name).await?;
    }
    // The preflight has found each conflict before another Job could run.
    assert_eq!((lab.maps.get("m").await?, lab.jobs_started()), (before, 1));
    Ok(())
}

#[tokio::test]
async fn a_job_that_was_under_way_runs_again_only_when_asked() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&tasklet(
        json!({ "install": [claim("data"), held_job("j")] }),
    ))
    .await?;
    lab.tasklet_says("Progressing", "is running").await?;
    let backup = back_up(&lab.tasklets, "t").await?;
    delete_jobs(&lab).await?;
    wait_for_list(&lab.pods, <[_]>::is_empty).await?;
    restore(&lab.tasklets, &backup).await?;
    lab.tasklet_says("StepFailed", "its result is unknown")
        .await?;

    // Restored once more, without its claim. The same request ends the wait for that.
    let backup = back_up(&lab.tasklets, "t").await?;
    back_up(&lab.api::<PersistentVolumeClaim>(), "data").await?;
    restore(&lab.tasklets, &backup).await?;
    lab.tasklet_says("Progressing", "to be restored too")
        .await?;
    assert_eq!(lab.jobs_started(), 1);
    merge(
        &lab.tasklets,
        "t",
        json!({ "metadata": { "annotations": { RETRY: "1" } } }),
    )
    .await?;
    lab.end_job(0).await?;
    lab.tasklet_says("Ready", "").await?;
    assert_eq!(lab.jobs_started(), 2);
    Ok(())
}

#[tokio::test]
async fn a_running_job_that_is_restored_too_is_followed_to_its_end() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&tasklet(json!({ "install": [held_job("j")] })))
        .await?;
    lab.tasklet_says("Progressing", "is running").await?;
    restore(&lab.tasklets, &back_up(&lab.tasklets, "t").await?).await?;
    lab.tasklet_says("Progressing", "is running").await?;
    lab.end_job(0).await?;
    lab.tasklet_says("Ready", "").await?;
    assert_eq!(lab.jobs_started(), 1);
    Ok(())
}

#[tokio::test]
async fn a_restored_namespace_still_deletes_what_it_made() -> Result<()> {
    let lab = Lab::new().await;
    let (resources, name) = (lab.api::<Namespace>(), format!("{}-made", lab.name()));
    let spec =
        json!({ "namespaceMeta": { "name": name }, "deleteNamespace": true, "init": [map("m")] });
    lab.put(&resource("Namespace", spec)).await?;
    says(&resources, "t", "Ready", "").await?;
    restore(&resources, &back_up(&resources, "t").await?).await?;
    says(&resources, "t", "Ready", "").await?;
    delete(&resources, "t").await?;
    wait_gone(&Api::<v1::Namespace>::all(lab.client()), &name).await?;
    Ok(wait_gone(&lab.maps, "m").await?)
}

#[tokio::test]
async fn a_resource_without_the_annotation_gets_it_and_one_without_room_says_so() -> Result<()> {
    let lab = Lab::new().await;
    let before = lab
        .install(json!([job("j", &[])]), "Ready")
        .await?
        .annotations()[RESUME]
        .clone();
    let annotate = |annotations| {
        merge(
            &lab.tasklets,
            "t",
            json!({ "metadata": { "annotations": annotations } }),
        )
    };
    annotate(json!({ RESUME: null })).await?;
    wait_for(&lab.tasklets, "t", |tasklet| {
        tasklet.annotations().get(RESUME) == Some(&before)
    })
    .await?;
    annotate(json!({ RESUME: null, "large": "x".repeat(256 * 1024 - 100) })).await?;
    lab.tasklet_says("Ready", "a restore would start from the beginning")
        .await
        .map(drop)
}
