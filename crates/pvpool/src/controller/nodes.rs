use std::{convert::Infallible, future::ready};

use kube::ResourceExt;
use windlass_runtime::{Key, Manager, Next, Queue};

use crate::inventory::Inventory;

/// Pushes `keys` after a node comes, goes or is relabelled. Its heartbeats concern no volume.
///
/// The changes pass through a queue of their own, so that a thousand nodes at once push the keys
/// a few times and not a thousand.
pub(super) fn follow(
    queue: &Queue<Key>,
    manager: &mut Manager,
    inventory: &Inventory,
    keys: impl Fn() -> Vec<Key> + Send + 'static,
) {
    let changes = Queue::new();
    let queue = queue.clone();
    manager.add_controller("topology", &changes, move |_| {
        for key in keys() {
            queue.push(key);
        }
        ready(Ok::<_, Infallible>(Next::OnChange))
    });
    inventory.topology.nodes.on_change(move |before, after| {
        if before.map(ResourceExt::labels) != after.map(ResourceExt::labels) {
            changes.push("nodes");
        }
    });
}
