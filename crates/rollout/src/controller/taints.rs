//! Keeps our taint on the nodes that await their turn, and on no others.

use std::{collections::HashSet, sync::Arc};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use windlass_health::meta::uid;
use windlass_runtime::{ErrorExt, Key};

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
    let outcomes: Vec<_> = stream::iter(writes)
        .buffer_unordered(CONCURRENCY)
        .collect()
        .await;
    outcomes.into_iter().collect()
}

pub(super) async fn set(
    inventory: &Inventory,
    node: Arc<Node>,
    is_wanted: bool,
) -> kube::Result<()> {
    let (nodes, edit) = (&inventory.nodes, |node: &mut Node| {
        taint::set(node, AWAITING_ROLLOUT, is_wanted);
    });
    match nodes.patch(&node, edit).await {
        // The first evictions follow at once, so this can't wait for the watch.
        Err(error) if error.is_conflict() => {
            let live = nodes.refresh(&Key::of(&*node)).await?;
            match live.filter(|live| uid(&**live) == uid(&*node)) {
                Some(live) => nodes.patch(&live, edit).await.map(drop),
                None => Ok(()),
            }
        }
        outcome => outcome.map(drop),
    }
}
