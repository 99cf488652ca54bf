//! What a rollout of many nodes writes to its own resource, which grows with them.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use windlass_api::navarchos::NodeRollout;
use windlass_conditions::{READY, is_true};

use crate::{Lab, Sample, concurrently, create};

/// Rolls out so many empty nodes, 20 at a time. Returns the bytes of all versions of the rollout, and its time.
///
/// The nodes send no heartbeats, so the cluster must give them an hour of grace.
pub async fn roll_out(lab: &Lab, nodes: usize) -> Result<(u64, Sample)> {
    let api = Api::<Node>::all(lab.cluster.client());
    let node = |index| {
        let metadata = json!({"name": format!("worker-{index:05}"), "labels": {"fleet": "yes"}});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        create(&api, json!({"metadata": metadata, "status": status}))
    };
    concurrently((0..nodes).map(node)).await?;
    let _operator = lab.operator(&[]).await?;
    let mut bytes = 0;
    let sample = lab.measure(follow(lab, &mut bytes)).await?;
    Ok((bytes, sample))
}

async fn follow(lab: &Lab, bytes: &mut u64) -> Result<()> {
    let rollouts = Api::<NodeRollout>::all(lab.cluster.client());
    let spec = json!({
        "nodeSelectors": [{"matchLabels": {"fleet": "yes"}}],
        "maxUnavailable": 20,
        "recovery": {"disabled": true},
    });
    create(
        &rollouts,
        json!({"metadata": {"name": "fleet"}, "spec": spec}),
    )
    .await?;
    let versions = watcher(rollouts, watcher::Config::default()).applied_objects();
    let mut versions = versions.boxed();
    loop {
        let next = tokio::time::timeout(Duration::from_mins(10), versions.next()).await;
        let rollout = next?.context("the watch ended")??;
        *bytes += serde_json::to_vec(&rollout)?.len() as u64;
        if is_true(rollout.conditions(), READY) {
            return Ok(());
        }
    }
}
