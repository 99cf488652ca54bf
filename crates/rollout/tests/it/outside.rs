//! Navarchos's own example.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result};
use windlass_testkit::NodeOptions;

use crate::lab::{Lab, message};

#[tokio::test]
#[ignore = "needs other projects' files in WINDLASS_OUTSIDE_FIXTURES"]
async fn navarchos_s_example_works_unchanged() -> Result<()> {
    let dir = PathBuf::from(
        env::var_os("WINDLASS_OUTSIDE_FIXTURES").context("WINDLASS_OUTSIDE_FIXTURES isn't set")?,
    );
    let lab = Lab::new(&[]).await?;
    let nodes = [
        ("important-node", "spot-worker"),
        ("z", "support"),
        ("y", "worker"),
        ("x", "spot-worker"),
    ];
    for (name, role) in nodes {
        lab.cluster
            .add_node(NodeOptions::new(name).label("kubernetes.io/role", role))
            .await?;
    }
    let output = lab
        .cluster
        .kubectl()
        .context("no kubectl")?
        .args(["create", "-o", "jsonpath={.metadata.name}", "-f", "-"])
        .stdin(fs::File::open(dir.join("navarchos/rollout.yml"))?)
        .output()?;
    anyhow::ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let rollout = lab
        .says(&String::from_utf8(output.stdout)?, "Completed")
        .await?;
    assert_eq!(
        lab.completed(&rollout),
        nodes.map(|(name, _)| name),
        "{}",
        message(rollout.conditions())
    );
    Ok(())
}
