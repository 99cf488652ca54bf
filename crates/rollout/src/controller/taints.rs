//! Keeps our taint on the nodes that await their turn, and on no others.

use std::{collections::HashSet, sync::Arc};

use k8s_openapi::api::core::v1::Node;
use windlass_health::meta::uid;
use windlass_runtime::run_all;

use super::inventory::Inventory;
use crate::{marks::AWAITING_ROLLOUT, taint};

const CONCURRENCY: usize = 16;

pub(super) fn is_on(node: &Node) -> bool {
    taint::has(node, AWAITING_ROLLOUT)
}

/// `awaiting` are the UIDs of the nodes that are to have it. A failure doesn't stop the other writes.
pub(super) async fn keep(inventory: &Inventory, awaiting: &HashSet<String>) -> kube::Result<()> {
    let mut wrong = inventory.nodes.all();
    wrong.retain(|node| is_on(node) != awaiting.contains(uid(&**node)));
    let writes: Vec<_> = (wrong.into_iter())
        .map(|node| {
            let is_wanted = !is_on(&node);
            set(inventory, node, is_wanted)
        })
        .collect();
    run_all(CONCURRENCY, writes).await
}

pub(super) async fn set(
    inventory: &Inventory,
    node: Arc<Node>,
    is_wanted: bool,
) -> kube::Result<()> {
    let edit = |node: &mut Node| taint::set(node, AWAITING_ROLLOUT, is_wanted);
    // The first evictions follow at once, so a conflict can't wait for the watch.
    inventory.nodes.update(&node, edit).await.map(drop)
}
