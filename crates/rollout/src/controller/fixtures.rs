//! Objects for the tests of the planners.

use std::sync::Arc;

use k8s_openapi::{api::core::v1::Node, jiff::Timestamp};
use serde_json::{Value, from_value, json};
use windlass_api::navarchos::{NodeReplacement, NodeRolloutSpec, Phase, SelectedNode};

use super::roster::{Entry, Roster};
use crate::window::Gate;

/// 08:00 UTC.
pub(super) const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// A Ready node. Its zone is what follows the first letter of its name.
pub(super) fn node(name: &str) -> Node {
    let metadata = json!({ "name": name, "labels": { "zone": name[1..] } });
    let status = json!({ "conditions": [{ "type": "Ready", "status": "True" }] });
    from_value(json!({ "metadata": metadata, "status": status })).unwrap()
}

pub(super) fn replacement(node: &str, mut spec: Value, status: &Value) -> NodeReplacement {
    spec["nodeName"] = node.into();
    from_value(json!({ "metadata": { "name": node }, "spec": spec, "status": status })).unwrap()
}

/// A rollout with these settings, and nodes of one priority in these phases.
pub(super) fn roster(settings: &Value, priority: i64, nodes: &[(&str, Phase)]) -> Roster {
    let spec: NodeRolloutSpec = from_value(settings.clone()).unwrap();
    let entry = |&(name, phase): &(&str, Phase)| Entry {
        selected: SelectedNode::builder()
            .name(name)
            .uid(name)
            .priority(priority)
            .build(),
        replacement: Some(Arc::new(replacement(
            name,
            settings.clone(),
            &json!({ "phase": phase }),
        ))),
        node: Some(Arc::new(node(name))),
        phase,
    };
    Roster {
        entries: nodes.iter().map(entry).collect(),
        limit: spec.procedure.max_unavailable.of(nodes.len()),
        window: spec
            .procedure
            .window
            .as_ref()
            .map(|window| Gate::of(window, NOW)),
        max_failed: spec.max_failed as usize,
        obstacle: None,
        procedure: spec.procedure,
    }
}
