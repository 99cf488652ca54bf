//! `validate` and the server, on files that other projects wrote.

use std::{env, fs};

use anyhow::Result;
use serde_json::{Value, json};

use super::{agreed_fields, objects::minimal, validate};
use crate::idle_cluster;

#[tokio::test]
#[ignore = "needs other projects' files in WINDLASS_OUTSIDE_FIXTURES"]
async fn both_accept_the_manifests_of_pvpool_navarchos_and_paralus() -> Result<()> {
    let (root, cluster) = (
        env::var("WINDLASS_OUTSIDE_FIXTURES")?,
        idle_cluster::get().await,
    );
    for project in ["pvpool", "navarchos", "paralus"] {
        let folder = format!("{root}/{project}");
        let (code, text) = validate(&[&folder], b"")?;
        assert!(code == 0 && !text.starts_with("0 valid"), "{text}");
        let output = cluster
            .kubectl()
            .unwrap()
            .args(["create", "--dry-run=server", "-f", &folder])
            .output()?;
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs other projects' files in WINDLASS_OUTSIDE_FIXTURES"]
async fn they_agree_on_the_objects_of_kstatus_as_steps() -> Result<()> {
    let file = format!(
        "{}/kstatus/cases.json",
        env::var("WINDLASS_OUTSIDE_FIXTURES")?
    );
    let cases: Vec<Value> = serde_json::from_slice(&fs::read(file)?)?;
    let as_step = |case: &Value| {
        let mut tasklet = minimal("Tasklet");
        tasklet["spec"]["install"] = json!([{ "name": "a", "object": case["object"] }]);
        tasklet
    };
    let fields = agreed_fields(&cases.iter().map(as_step).collect::<Vec<_>>()).await?;
    assert!(fields.iter().any(Vec::is_empty), "{fields:?}");
    Ok(())
}
