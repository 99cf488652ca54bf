//! The taint that steers evicted pods away from nodes which are yet to be drained.

use k8s_openapi::api::core::v1::{Node, Taint};

const EFFECT: &str = "PreferNoSchedule";

pub(crate) fn has(node: &Node, key: &str) -> bool {
    let mut taints = node
        .spec
        .iter()
        .flat_map(|spec| spec.taints.iter().flatten());
    taints.any(|taint| taint.key == key && taint.effect == EFFECT)
}

/// Puts it on a copy of a node, or takes it off.
pub(crate) fn set(node: &mut Node, key: &str, is_wanted: bool) {
    if has(node, key) == is_wanted {
        return;
    }
    let taints = node
        .spec
        .get_or_insert_default()
        .taints
        .get_or_insert_default();
    taints.retain(|taint| taint.key != key || taint.effect != EFFECT);
    taints.extend(is_wanted.then(|| Taint {
        key: key.into(),
        effect: EFFECT.into(),
        ..Taint::default()
    }));
}
