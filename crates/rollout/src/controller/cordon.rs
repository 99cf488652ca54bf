//! Our cordons: setting one, lifting it, and never touching another's.
//!
//! The mark is set in the same write as the cordon, and only on a node that was open.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use windlass_api::navarchos::{NodeReplacement, Phase};
use windlass_runtime::{Key, Manager, Next, Queue};

use super::{
    Inventory,
    inventory::is_held,
    roster::{replacement_name, resolved},
};
use crate::{
    marks::{CORDONED_BY, DRAIN_COMPLETED},
    objects::{is_cordoned, is_deleting, uid},
};

pub(super) fn mount(manager: &mut Manager, inventory: &Arc<Inventory>) {
    let queue = Queue::new();
    let marked = inventory
        .nodes
        .index(|node| holder(node).map(|_| String::new()));
    queue.follow(&inventory.nodes, |node| holder(node).map(|_| Key::of(node)));
    queue.follow(&inventory.replacements, |replacement| {
        Some(Key::cluster(&replacement.spec.node_name))
    });
    queue.follow(&inventory.rollouts, move |_| {
        marked.get("").into_iter().map(|node| Key::of(&*node))
    });
    let inventory = inventory.clone();
    manager.add_controller("cordon", &queue, move |key| {
        let inventory = inventory.clone();
        async move {
            if let Some(node) = inventory.nodes.get(&key) {
                release(&inventory, &node, None).await?;
            }
            Ok::<_, kube::Error>(Next::OnChange)
        }
    });
}

/// The name of the replacement that cordoned the node.
pub(super) fn holder(node: &Node) -> Option<&str> {
    node.annotations().get(CORDONED_BY).map(String::as_str)
}

pub(super) fn close(node: &mut Node, replacement: &NodeReplacement) {
    node.spec.get_or_insert_default().unschedulable = Some(true);
    node.annotations_mut()
        .insert(CORDONED_BY.into(), replacement.name_any());
}

pub(super) fn open(node: &mut Node) {
    node.spec.get_or_insert_default().unschedulable = None;
    disown(node);
}

/// Leaves the cordon, if there is one, to a person.
pub(super) fn disown(node: &mut Node) {
    node.annotations_mut().remove(CORDONED_BY);
}

/// Lifts our cordon if nothing needs it any more. `leaving` doesn't count as needing it.
pub(super) async fn release(
    inventory: &Inventory,
    node: &Node,
    leaving: Option<&NodeReplacement>,
) -> kube::Result<()> {
    let Some(name) = holder(node) else {
        return Ok(());
    };
    if !is_cordoned(node) {
        // A person lifted it, so the next cordon may be theirs.
        return inventory.nodes.patch(node, disown).await.map(drop);
    }
    let stayers = || {
        let mut all = inventory.replacements_by_node.get(&node.name_any());
        all.retain(|other| {
            other.node_uid() == Some(uid(node)) && leaving.map(uid) != Some(uid(&**other))
        });
        all
    };
    let is_needed = || {
        stayers().iter().any(|other| other.name_any() == name)
            || awaits_retry(inventory, node, name)
    };
    if is_needed() {
        return Ok(());
    }
    inventory.catch_up(&inventory.rollouts).await?;
    inventory.catch_up(&inventory.replacements).await?;
    if is_needed() {
        return Ok(());
    }
    let heir = stayers()
        .into_iter()
        .find(|other| is_held(&**other) || other.phase() == Phase::InProgress);
    let edit = |node: &mut Node| {
        if let Some(heir) = &heir {
            close(node, heir);
        } else {
            open(node);
            node.labels_mut().remove(DRAIN_COMPLETED);
        }
    };
    inventory.nodes.patch(node, edit).await.map(drop)
}

/// Whether a rollout will make that replacement again. A failed node stays closed meanwhile.
fn awaits_retry(inventory: &Inventory, node: &Node, name: &str) -> bool {
    let rollouts = inventory.rollouts.all();
    let mut unfinished = rollouts
        .iter()
        .filter(|rollout| !is_deleting(&***rollout) && rollout.phase() != Phase::Completed);
    unfinished.any(|rollout| {
        let selected = resolved(rollout, inventory).unwrap_or_default();
        selected
            .iter()
            .any(|entry| entry.uid == uid(node) && replacement_name(rollout, entry) == name)
    })
}
