//! Objects of every kind that are broken or extreme. Each must affect only itself.

mod extremes;
mod limits;
mod undecodable;

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use windlass_testkit::Cluster;

use crate::{
    site::{Operator, POOLS, ROLLOUTS, STEPS, list, object, requests_within},
    work::{JOBS, Work},
};

/// Two resyncs fall into it.
const OBSERVATION: Duration = Duration::from_secs(10);
/// Room for what is tried again with backoff. A loop makes hundreds.
const MOST_REQUESTS: u64 = 60;
const MOST_EVENTS_AN_OBJECT: u64 = 10;
const MOST_MEMORY_MIB: u64 = 400;

/// Checks that ordinary work gets done beside the bad objects, and that they then cost little.
async fn check_harmless(cluster: &Cluster, operator: &mut Operator) -> Result<()> {
    let work = Work::new(cluster);
    operator.vouch(work.go_halfway().await)?;
    operator.vouch(work.finish().await)?;
    work.check_jobs(&JOBS)?;

    let requests = requests_within(cluster, OBSERVATION).await?;
    let mut events = HashMap::<_, u64>::new();
    for event in operator_events(cluster).await? {
        let count = event["series"]["count"].as_u64().unwrap_or(1);
        *events
            .entry(event["regarding"]["uid"].to_string())
            .or_default() += count;
    }
    let (events, memory) = (events.into_values().max(), operator.peak_memory_mib()?);
    let cost = format!("{requests} requests, up to {events:?} Events an object, {memory} MiB");
    println!("{cost}");
    operator.vouch(Ok(()))?;
    ensure!(
        requests <= MOST_REQUESTS
            && events <= Some(MOST_EVENTS_AN_OBJECT)
            && memory <= MOST_MEMORY_MIB,
        cost
    );
    Ok(())
}

async fn operator_events(cluster: &Cluster) -> Result<Vec<Value>> {
    let mut events = list(cluster, "events.k8s.io/v1", "Event").await?;
    events.retain(|event| event["reportingController"] == "windlass.dev/operator");
    Ok(events)
}

/// A small valid object of one of our kinds, with each value put at its path below `spec`.
fn sample<const N: usize>(kind: &str, name: &str, edits: [(&str, Value); N]) -> Value {
    let labels = json!({ "pool": "sample" });
    let claim = json!({ "storageClassName": "immediate", "resources": { "requests": { "storage": "1Mi" } } });
    let (api_version, mut spec) = match kind {
        "Pool" => (
            POOLS,
            json!({ "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": claim } }),
        ),
        "Checkout" => (POOLS, json!({ "poolRef": { "name": "absent" } })),
        "NodeRollout" => (ROLLOUTS, json!({ "nodeNames": [{ "name": "absent" }] })),
        "NodeReplacement" => (ROLLOUTS, json!({ "nodeName": "absent" })),
        _ => (STEPS, json!({})),
    };
    for (path, value) in edits {
        *path
            .split('.')
            .fold(&mut spec, |value, key| &mut value[key]) = value;
    }
    object(api_version, kind, name, spec)
}

/// A Job that exits with that code, and keeps off the nodes that are drained.
fn job(exit_code: u8) -> Value {
    let annotations = json!({ "windlass.dev/sim.exit-code": exit_code.to_string() });
    let pod = json!({ "nodeName": "node-1", "containers": [{ "name": "main", "image": "busybox", "args": ["grüße 🌍"] }] });
    let spec = json!({ "backoffLimit": 0, "template": { "metadata": { "annotations": annotations }, "spec": pod } });
    json!({ "metadata": { "namespace": "default" }, "spec": spec })
}
