//! Simple questions about a node.

use k8s_openapi::{
    api::core::v1::{Node, NodeCondition},
    jiff::Timestamp,
};

/// Whether the node's Ready condition is True.
pub fn is_ready(node: &Node) -> bool {
    ready_condition(node).is_some()
}

/// When the node became Ready, if it is.
pub fn ready_since(node: &Node) -> Option<Timestamp> {
    Some(ready_condition(node)?.last_transition_time.as_ref()?.0)
}

/// Whether the node is marked unschedulable.
pub fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().and_then(|spec| spec.unschedulable) == Some(true)
}

fn ready_condition(node: &Node) -> Option<&NodeCondition> {
    let mut conditions = node.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|condition| condition.type_ == "Ready" && condition.status == "True")
}
