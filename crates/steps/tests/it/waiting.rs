//! `waitFor`, and kinds without a status.

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use crate::lab::{Lab, crd, custom, map, merge, secret, step, with};

#[tokio::test]
async fn a_wait_reads_as_the_account_wakes_on_a_watch_and_quotes_no_secret() -> Result<()> {
    let (lab, stranger) = (Lab::new().await, Lab::without_rights().await);
    let target =
        json!({ "apiVersion": "v1", "kind": "Secret", "name": "s", "namespace": lab.name() });
    let wait = json!({ "name": "s", "waitFor": target, "readyWhen": { "expression": "int(data.pin) > 0 || has(data.open)" } });
    lab.install(json!([wait, map("after")]), "Progressing")
        .await?;
    lab.tasklet_says("Progressing", "it doesn't exist").await?;
    stranger.install(json!([wait]), "StepFailed").await?;

    lab.put(&secret(json!({ "pin": "hunter2" }))["object"])
        .await?;
    let waiting = lab
        .tasklet_says("Progressing", "readyWhen doesn't hold")
        .await?;
    assert!(!json!(waiting.status).to_string().contains("aHVudGVyMg"));
    merge(
        &lab.api::<Secret>(),
        "s",
        json!({ "stringData": { "open": "yes" } }),
    )
    .await?;
    lab.tasklet_says("Ready", "").await?;
    assert!(lab.writes("secrets").is_empty());
    stranger
        .tasklet_says("StepFailed", "cannot get")
        .await
        .map(drop)
}

#[tokio::test]
async fn a_kind_whose_status_can_hold_nothing_passes_as_a_guess() -> Result<()> {
    let lab = Lab::new().await;
    let mut definition = crd("Mute", true);
    let schema = json!({ "type": "object", "properties": { "spec": { "type": "object" }, "status": { "type": "object" } } });
    definition["spec"]["versions"][0]["schema"] = with(json!({}), "openAPIV3Schema", schema);
    let ready = lab
        .install(
            json!([step(definition), custom("Mute", "m", json!({}))]),
            "Ready",
        )
        .await?;
    assert_eq!(json!(ready.status)["install"][1]["guessed"], true);
    Ok(())
}
