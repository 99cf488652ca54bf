//! A Secret's values stay in the Secret. This test sets the logger of the whole test program.

use anyhow::Result;
use k8s_openapi::api::{core::v1::Secret, events::v1::Event};
use kube::{ResourceExt, api::ListParams};
use serde_json::{Value, json};

use crate::lab::{Lab, job, resource, says, secret, with};

#[tokio::test]
async fn a_secrets_value_reaches_no_status_event_or_log_and_its_change_still_counts() -> Result<()>
{
    let log = tempfile::NamedTempFile::new()?;
    let logger = tracing_subscriber::fmt().with_writer(log.reopen()?);
    logger
        .with_env_filter("kube_client::client=debug,kube_client::client::builder=off")
        .init();
    let lab = Lab::new().await;
    let task = |step: Value| {
        resource(
            "Task",
            json!({ "tasklet": { "spec": { "install": [with(step, "jobTemplate", job("j", &[])["jobTemplate"].clone())] } } }),
        )
    };
    let mut hashes = Vec::new();
    for data in [
        json!({ "a": "hunter2", "b": "x" }),
        json!({ "a": "hunter3" }),
    ] {
        lab.put(&task(secret(data))).await?;
        let outer = says(&lab.tasks, "t", "Ready", "")
            .await?
            .status
            .unwrap()
            .tasklet_create
            .remove(0);
        let inner = lab
            .tasklets
            .get("t")
            .await?
            .status
            .unwrap()
            .install
            .remove(0);
        hashes.push((inner.object_spec_hash, inner.job_spec_hash));
        assert!(
            !lab.tasklets
                .get("t")
                .await?
                .annotations()
                .values()
                .any(|value| *value == outer.object_spec_hash)
        );
    }
    assert_eq!(hashes[0], hashes[1]);
    assert_eq!(
        json!(lab.api::<Secret>().get("s").await?.data),
        json!({ "a": "aHVudGVyMw==" })
    );
    assert_eq!(lab.jobs_started(), 2);

    for (step, field) in [
        (
            with(
                secret(json!({ ".dockerconfigjson": "hunter4" })),
                "object.type",
                "kubernetes.io/dockerconfigjson",
            ),
            "type",
        ),
        (
            with(
                secret(json!({})),
                "object.data",
                json!({ "a": ["hunter5"] }),
            ),
            "data.a",
        ),
    ] {
        lab.put(&task(step)).await?;
        let failed = says(&lab.tasks, "t", "StepFailed", field).await?;
        let published = json!([
            failed.status,
            lab.tasklets.get("t").await?.status,
            lab.api::<Event>().list(&ListParams::default()).await?.items
        ])
        .to_string();
        assert!(
            published.contains("withheld") && !published.contains("hunter"),
            "{published}"
        );
    }

    // kube's own client logs the same refusal whole.
    let by_kube = with(
        secret(json!({})),
        "object.data",
        json!({ "a": ["tangerine"] }),
    );
    lab.put(&by_kube["object"]).await.unwrap_err();
    let log = std::fs::read_to_string(log)?;
    assert!(
        log.contains("tangerine") && !log.contains("hunter"),
        "{log}"
    );
    Ok(())
}
