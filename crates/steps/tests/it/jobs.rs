use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, api::ListParams};
use serde_json::json;
use windlass_testkit::{wait_for, wait_for_list, wait_gone};

use crate::lab::{Lab, delete, held_job, job, map, merge, resource, says, secret, tasklet, with};

#[tokio::test]
async fn a_ttl_neither_hides_the_result_nor_repeats_the_job() -> Result<()> {
    let lab = Lab::new().await;
    lab.install(
        json!([with(
            job("j", &[]),
            "jobTemplate.spec.ttlSecondsAfterFinished",
            0
        )]),
        "Ready",
    )
    .await?;
    wait_for_list(&lab.jobs, <[_]>::is_empty).await?;
    lab.poke().await?;
    lab.tasklet_says("Ready", "").await?;
    assert_eq!(lab.jobs_started(), 1);
    Ok(())
}

#[tokio::test]
async fn a_failed_job_names_its_pod_and_is_released() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&tasklet(json!({ "install": [held_job("j")] })))
        .await?;
    lab.end_job(3).await?;
    let pod = lab
        .pods
        .list(&ListParams::default())
        .await?
        .items
        .remove(0)
        .name_any();
    let reason = lab
        .tasklet_says("StepFailed", "code 3")
        .await?
        .status
        .unwrap()
        .install
        .remove(0)
        .job_reason;
    assert!(reason.contains(&pod), "{reason}");
    wait_for_list(&lab.jobs, |jobs| jobs[0].finalizers().is_empty()).await?;
    assert_eq!(lab.jobs_started(), 1);
    Ok(())
}

#[tokio::test]
async fn a_job_that_cannot_start_is_explained_and_gives_way_to_its_fix() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&tasklet(
        json!({ "install": [job("j", &[("image-pull-failure", "true")])] }),
    ))
    .await?;
    lab.tasklet_says("Progressing", "pull").await?;
    lab.install(json!([job("j", &[])]), "Ready").await.map(drop)
}

#[tokio::test]
async fn a_job_that_loses_our_label_is_still_followed_and_released() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&tasklet(json!({ "install": [held_job("j")] })))
        .await?;
    let name = wait_for_list(&lab.jobs, |jobs| !jobs.is_empty()).await?[0].name_any();
    let unlabelled = json!({ "metadata": { "labels": { "windlass.dev/owner": null } } });
    merge(&lab.jobs, &name, unlabelled).await?;
    lab.end_job(0).await?;
    lab.tasklet_says("Ready", "").await?;
    wait_for(&lab.jobs, &name, |job| job.finalizers().is_empty()).await?;
    Ok(())
}

#[tokio::test]
async fn our_finalizer_does_not_outlive_an_owner_that_is_forced_out() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&tasklet(json!({ "install": [held_job("j")] })))
        .await?;
    lab.tasklet_says("Progressing", "is running").await?;
    let _blind = crate::lab::FAULTS.inject(
        windlass_testkit::Match::writes()
            .namespace(lab.name())
            .resource("tasklets"),
        windlass_testkit::Fault::Status(500),
    );
    merge(
        &lab.tasklets,
        "t",
        json!({ "metadata": { "finalizers": null } }),
    )
    .await?;
    delete(&lab.tasklets, "t").await?;
    wait_for_list(&lab.jobs, |jobs| jobs[0].finalizers().is_empty()).await?;
    Ok(())
}

#[tokio::test]
async fn the_longest_names_and_those_that_are_not_ascii_work() -> Result<()> {
    let (lab, name) = (Lab::new().await, "n".repeat(253));
    let steps = json!([
        with(map(&name), "name", "ü".repeat(253)),
        job(&"移".repeat(253), &[])
    ]);
    let task = resource(
        "Task",
        json!({ "tasklet": { "spec": { "install": steps } } }),
    );
    lab.put(&with(task, "metadata.name", name.as_str())).await?;
    says(&lab.tasks, &name, "Ready", "").await?;
    assert_eq!(
        (lab.map_names().await?, lab.jobs_started()),
        (vec![name.clone()], 1)
    );
    delete(&lab.tasks, &name).await?;
    Ok(wait_gone(&lab.tasks, &name).await?)
}

#[tokio::test]
async fn a_changed_secret_reruns_its_job_and_a_missing_one_alone_does_not() -> Result<()> {
    let lab = Lab::new().await;
    let spec = |password: &str, suspend: bool| {
        let step = with(
            secret(json!({ "password": password })),
            "jobTemplate",
            job("j", &[])["jobTemplate"].clone(),
        );
        tasklet(json!({ "install": [step], "suspend": suspend }))
    };
    lab.put(&spec("old", false)).await?;
    lab.tasklet_says("Ready", "").await?;
    for (password, runs) in [("old", 1), ("new", 2)] {
        lab.put(&spec(password, true)).await?;
        lab.tasklet_says("Suspended", "").await?;
        delete(&lab.api::<Secret>(), "s").await?;
        lab.put(&spec(password, false)).await?;
        lab.tasklet_says("Ready", "").await?;
        wait_for(&lab.api::<Secret>(), "s", |_| true).await?;
        assert_eq!(lab.jobs_started(), runs);
    }
    Ok(())
}
