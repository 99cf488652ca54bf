//! Small objects to spoil, and the Events about them.

use anyhow::Result;
use serde_json::{Value, json};
use windlass_testkit::Cluster;

use crate::site::{POOLS, ROLLOUTS, STEPS, list, object};

pub(super) async fn operator_events(cluster: &Cluster) -> Result<Vec<Value>> {
    let mut events = list(cluster, "events.k8s.io/v1", "Event").await?;
    events.retain(|event| event["reportingController"] == "windlass.dev/operator");
    Ok(events)
}

/// A small valid object of one of our kinds, with each value put at its path below `spec`.
pub(super) fn sample<const N: usize>(kind: &str, name: &str, edits: [(&str, Value); N]) -> Value {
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
pub(super) fn job(exit_code: u8) -> Value {
    let annotations = json!({ "windlass.dev/sim.exit-code": exit_code.to_string() });
    let pod = json!({ "nodeName": "node-1", "containers": [{ "name": "main", "image": "busybox", "args": ["grüße 🌍"] }] });
    let spec = json!({ "backoffLimit": 0, "template": { "metadata": { "annotations": annotations }, "spec": pod } });
    json!({ "metadata": { "namespace": "default" }, "spec": spec })
}
