use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::{Value, json};
use windlass_conditions::{Update, set};
use windlass_runtime::{ErrorExt, StatusWriter, Written};

use crate::{Bench, WidgetStatus};

fn mark(type_: &str) -> impl Fn(&mut WidgetStatus) {
    move |status| {
        set(
            &mut status.conditions,
            Update::new(type_, true, "Fine"),
            Timestamp::now(),
        );
    }
}

#[tokio::test]
async fn an_unchanged_status_sends_nothing() -> Result<()> {
    let bench = Bench::new().await;
    let writer = StatusWriter::new(bench.connection.client());
    let Written::Updated(widget) = writer
        .update(&bench.create("w").await, mark("Ours"))
        .await?
    else {
        panic!("not written")
    };
    assert!(matches!(
        writer.update(&*widget, mark("Ours")).await?,
        Written::Unchanged
    ));
    assert_eq!(bench.faults.requests().len(), 1);
    Ok(())
}

#[tokio::test]
async fn another_writers_conditions_and_fields_survive() -> Result<()> {
    let bench = Bench::new().await;
    let writer = StatusWriter::new(bench.connection.client());
    let stale = bench.create("w").await;
    writer.update(&stale, mark("Theirs")).await?;
    bench
        .widgets
        .patch_status(
            "w",
            &PatchParams::default(),
            &Patch::Merge(json!({ "status": { "extra": 1 } })),
        )
        .await?;

    assert!(
        writer
            .compare_and_swap(&stale, mark("Ours"))
            .await
            .unwrap_err()
            .is_conflict()
    );
    writer.update(&stale, mark("Ours")).await?;
    let request =
        http::Request::get(format!("{}/w", bench.widgets.resource_url())).body(Vec::new())?;
    let status = bench.cluster.client().request::<Value>(request).await?["status"].take();
    assert_eq!(
        json!([
            status["conditions"][0]["type"],
            status["conditions"][1]["type"],
            status["extra"]
        ]),
        json!(["Theirs", "Ours", 1])
    );
    Ok(())
}

#[tokio::test]
async fn a_namesake_is_never_written_to() -> Result<()> {
    let bench = Bench::new().await;
    let writer = StatusWriter::new(bench.connection.client());
    let mut deleted = bench.create("w").await;
    bench.widgets.delete("w", &DeleteParams::default()).await?;
    assert!(matches!(
        writer.update(&deleted, mark("Ours")).await?,
        Written::Gone
    ));
    bench.create("w").await;
    assert!(matches!(
        writer.update(&deleted, mark("Ours")).await?,
        Written::Gone
    ));
    deleted.metadata.resource_version = None;
    assert!(
        writer
            .update(&deleted, mark("Ours"))
            .await
            .unwrap_err()
            .describe()
            .contains("resourceVersion")
    );
    assert!(bench.widgets.get("w").await?.status.is_none());
    Ok(())
}
