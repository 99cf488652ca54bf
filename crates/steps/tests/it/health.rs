//! `Ready` follows the health of objects that have been ready.

use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::events::v1::Event;
use serde_json::json;
use windlass_conditions::{STALLED, is_true};
use windlass_testkit::{wait_for, wait_for_list};

use crate::{
    lab::{Lab, delete, gate, job, map, merge, open, says},
    tasks::task,
};

#[tokio::test]
async fn an_object_that_stays_unready_degrades_its_task_and_holds_up_nothing() -> Result<()> {
    let lab = Lab::new().await;
    lab.put(&task(json!([gate("a"), map("b"), job("j", &[])])))
        .await?;
    open(&lab, "a").await?;
    says(&lab.tasks, "t", "Ready", "").await?;
    let close = || merge(&lab.maps, "a", json!({ "data": { "open": "no" } }));
    // The repair of the second object shows that the operator has judged the first.
    let repair = async || {
        merge(&lab.maps, "b", json!({ "data": { "k": "edited" } })).await?;
        anyhow::Ok(wait_for(&lab.maps, "b", |map| json!(map.data)["k"] == "v").await?)
    };

    let version = lab.tasklets.get("t").await?.metadata.resource_version;
    close().await?;
    repair().await?;
    open(&lab, "a").await?;
    repair().await?;
    assert_eq!(
        lab.tasklets.get("t").await?.metadata.resource_version,
        version
    );

    let began = Instant::now();
    close().await?;
    let degraded = says(&lab.tasks, "t", "Degraded", "is \"no\", and not \"yes\"").await?;
    assert!(began.elapsed() >= Duration::from_secs(29) && !is_true(degraded.conditions(), STALLED));
    let is_warning = |event: &Event| event.reason.as_deref() == Some("Degraded");
    wait_for_list(&lab.api(), |events| events.iter().any(is_warning)).await?;
    delete(&lab.maps, "b").await?;
    wait_for(&lab.maps, "b", |_| true).await?;
    lab.tasklet_says("Degraded", "step a").await?;

    open(&lab, "a").await?;
    says(&lab.tasks, "t", "Ready", "").await?;
    assert_eq!(lab.jobs_started(), 1);
    Ok(())
}
