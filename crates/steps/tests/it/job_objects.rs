//! A Job that is given as an `object` runs once for each change.

use anyhow::Result;
use kube::ResourceExt;
use serde_json::{Value, json};
use windlass_api::steps::DO_NOT_DISRUPT;
use windlass_testkit::{wait_for, wait_for_list, wait_gone};

use crate::lab::{Lab, delete, held_job, pod, step, tasklet, with};

pub(crate) fn job_object(behavior: &[(&str, &str)]) -> Value {
    let spec = json!({ "backoffLimit": 0, "template": with(pod(behavior), "spec.restartPolicy", "Never") });
    step(
        json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": "seed" }, "spec": spec }),
    )
}

#[tokio::test]
async fn it_runs_once_for_each_change_whatever_its_ttl() -> Result<()> {
    for ttl in [Some(0), None] {
        let lab = Lab::new().await;
        let seed = |behavior| {
            json!([with(
                job_object(behavior),
                "object.spec.ttlSecondsAfterFinished",
                ttl
            )])
        };
        for (behavior, runs) in [(&[][..], 1), (&[("run-time", "1ms")], 2)] {
            lab.install(seed(behavior), "Ready").await?;
            wait_for_list(&lab.jobs, |jobs| jobs.len() == usize::from(ttl.is_none())).await?;
            lab.poke().await?;
            lab.tasklet_says("Ready", "").await?;
            assert_eq!(lab.jobs_started(), runs);
        }
        delete(&lab.tasklets, "t").await?;
        wait_gone(&lab.tasklets, "t").await?;
        assert!(lab.jobs.get_opt("seed").await?.is_none());
    }
    Ok(())
}

#[tokio::test]
async fn an_adopted_job_does_not_run_again_and_a_suspended_one_gives_way() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&job_object(&[])["object"]).await?;
    wait_for(&lab.jobs, "seed", |job| json!(job.status)["succeeded"] == 1).await?;
    lab.install(json!([with(job_object(&[]), "adopt", true)]), "Ready")
        .await?;
    assert_eq!(lab.jobs_started(), 0);

    lab.install(
        json!([with(job_object(&[]), "object.spec.suspend", true)]),
        "Progressing",
    )
    .await?;
    lab.tasklet_says("Progressing", "is running").await?;
    lab.install(json!([job_object(&[])]), "Ready")
        .await
        .map(drop)
}

#[tokio::test]
async fn the_pods_of_both_kinds_of_job_ask_rollouts_to_wait() -> Result<()> {
    let lab = Lab::new().await;
    let seed = with(job_object(&[("run-time", "forever")]), "wait", false);
    lab.put(&tasklet(json!({ "install": [seed, held_job("j")] })))
        .await?;
    for pod in wait_for_list(&lab.pods, |pods| pods.len() == 2).await? {
        assert_eq!(pod.annotations()[DO_NOT_DISRUPT], "true");
    }
    Ok(())
}
