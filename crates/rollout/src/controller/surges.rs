//! Puts back the pods that were released for a drain which has ended.
//!
//! A replacement does so itself when it fails or is deleted. The janitor finds what that misses, as
//! after a restore from backup or a lost reply.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use windlass_api::navarchos::{NodeReplacement, Phase, Stage};
use windlass_health::{meta::is_terminating, node::is_cordoned, pod::node_name};
use windlass_runtime::{ErrorExt, Key, Manager, Next, Queue};

use super::inventory::Inventory;
use crate::drain::{self, release::Release};

pub(super) fn mount(manager: &mut Manager, inventory: &Arc<Inventory>) {
    let queue = Queue::new();
    let released =
        (inventory.pods).index(|pod| release_of(pod).and(node_name(pod).map(String::from)));
    let released_on = move |node: &str| -> Vec<_> {
        released
            .get(node)
            .iter()
            .map(|pod| Key::of(&**pod))
            .collect()
    };
    queue.follow(&inventory.pods, |pod| release_of(pod).map(|_| Key::of(pod)));
    let on_node = released_on.clone();
    queue.follow(&inventory.nodes, move |node| on_node(&node.name_any()));
    queue.follow(&inventory.replacements, move |replacement| {
        released_on(&replacement.spec.node_name)
    });
    let inventory = inventory.clone();
    manager.add_controller("surge", &queue, move |key| {
        reconcile(inventory.clone(), key)
    });
}

fn release_of(pod: &Pod) -> Option<Release> {
    Release::on(pod).filter(|_| !is_terminating(pod))
}

async fn reconcile(inventory: Arc<Inventory>, key: Key) -> kube::Result<Next> {
    let Some(pod) = inventory.pods.get(&key) else {
        return Ok(Next::OnChange);
    };
    let node = Key::cluster(node_name(&pod).unwrap_or_default());
    let is_stray = |release: &Release| !is_needed(&inventory, release, &node);
    if let Some(release) = release_of(&pod).filter(is_stray) {
        inventory.nodes.refresh(&node).await?;
        inventory.catch_up(&inventory.replacements).await?;
        if is_stray(&release) {
            release.undo(&inventory.connection.client(), &pod).await?;
        }
    }
    Ok(Next::OnChange)
}

/// We can't see another program's drain, so its cordon stands for it.
fn is_needed(inventory: &Inventory, release: &Release, node: &Key) -> bool {
    let is_draining = |replacement: &NodeReplacement| {
        replacement.phase() == Phase::InProgress
            && !is_terminating(replacement)
            && (replacement.work()).is_some_and(|work| work.stage == Stage::Draining)
    };
    inventory.replacements_by_node.any(&node.name, is_draining)
        || (release.by.is_none()
            && inventory
                .nodes
                .get(node)
                .is_some_and(|node| is_cordoned(&node)))
}

/// For a drain that is about to be reported as failed. A pod that can't be put back must not keep
/// that from being said, and is left to the janitor.
pub(super) async fn undo_among(inventory: &Inventory, pods: &[Arc<Pod>]) {
    let released = pods.iter().find(|pod| release_of(pod).is_some());
    if let Some(node) = released.and_then(|pod| node_name(pod))
        && let Err(error) = drain::undo_surges(&inventory.connection, node).await
    {
        tracing::warn!(node, cause = error.describe(), "can't undo a surge yet");
    }
}

/// For a replacement that is given up.
pub(super) async fn undo_for(
    inventory: &Inventory,
    replacement: &NodeReplacement,
) -> kube::Result<()> {
    let stage = replacement.work().map(|work| work.stage);
    if replacement.phase() == Phase::InProgress && stage == Some(Stage::Draining) {
        let node = &replacement.spec.node_name;
        inventory.refresh_pods_on(node).await?;
        undo_among(inventory, &inventory.pods_by_node.get(node)).await;
    }
    Ok(())
}
