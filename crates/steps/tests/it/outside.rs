//! A Namespace that Paralus exported from a cluster.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result};
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::{Value, json};
use windlass_api::paralus::Namespace;
use windlass_conditions::Staged;

use crate::lab::exclusive;

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, v)| !v.is_null())
            .map(|(k, v)| (k, without_nulls(v)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

#[tokio::test]
#[ignore = "needs other projects' files in WINDLASS_OUTSIDE_FIXTURES"]
async fn it_round_trips_through_our_types_and_our_crd() -> Result<()> {
    let dir = PathBuf::from(
        env::var_os("WINDLASS_OUTSIDE_FIXTURES").context("WINDLASS_OUTSIDE_FIXTURES isn't set")?,
    );
    let text = fs::read_to_string(dir.join("paralus/namespace-with-status.yaml"))?;
    let (raw, mut typed): (Value, Namespace) =
        (serde_yaml::from_str(&text)?, serde_yaml::from_str(&text)?);
    let expected = without_nulls(raw.clone());
    assert_eq!(without_nulls(json!(typed)), expected);
    assert!(typed.is_converged() && typed.is_ready() && !typed.is_upserted());

    let (cluster, _turn) = exclusive().await;
    let api = cluster.namespace("outside").await.api::<Namespace>();
    typed.metadata = kube::api::ObjectMeta {
        name: Some("n".into()),
        ..Default::default()
    };
    api.create(&PostParams::default(), &typed).await?;
    let strict = PatchParams::default().validation_strict();
    api.patch("n", &strict, &Patch::Merge(json!({ "spec": raw["spec"] })))
        .await?;
    let stored = without_nulls(json!(
        api.patch_status(
            "n",
            &strict,
            &Patch::Merge(json!({ "status": raw["status"] }))
        )
        .await?
    ));
    assert_eq!(
        (&stored["spec"], &stored["status"]),
        (&expected["spec"], &expected["status"])
    );
    Ok(crate::lab::delete(&api, "n").await?)
}
