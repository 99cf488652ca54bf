//! Our cordons: setting one, lifting it, and never touching another's.
//!
//! The mark is set in the same write as the cordon, and only on a node that was open.

use std::{collections::HashMap, sync::Arc, time::Instant};

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass_api::navarchos::{NodeReplacement, Phase, Stage, Work, WorkloadRecord};
use windlass_health::{
    meta::{is_terminating, uid},
    node::is_cordoned,
};
use windlass_runtime::{Key, Manager, Next, Queue};

use super::{
    checkpoint::ReplacementCheckpoint,
    inventory::{Inventory, is_held},
    jobs,
    roster::{replacement_name, resolved},
};
use crate::marks::{CORDONED_BY, DRAIN_COMPLETED, UNVERIFIED_JOB};

pub(super) fn mount(manager: &mut Manager, inventory: &Arc<Inventory>) {
    let queue = Queue::new();
    let marked = inventory
        .nodes
        .index(|node| holder(node).map(|_| String::new()));
    queue.follow(&inventory.nodes, |node| {
        is_marked(node).then(|| Key::of(node))
    });
    queue.follow(&inventory.replacements, |replacement| {
        Some(Key::cluster(&replacement.spec.node_name))
    });
    queue.follow(&inventory.rollouts, move |_| {
        marked.get("").into_iter().map(|node| Key::of(&*node))
    });
    let janitor = Arc::new(Janitor {
        inventory: inventory.clone(),
        unneeded_since: Mutex::default(),
    });
    manager.add_controller("cordon", &queue, move |key| janitor.clone().reconcile(key));
}

/// Removes the marks and cordons that no replacement has cleaned up.
struct Janitor {
    inventory: Arc<Inventory>,
    unneeded_since: Mutex<HashMap<Key, Instant>>,
}

impl Janitor {
    async fn reconcile(self: Arc<Self>, key: Key) -> kube::Result<Next> {
        let inventory = &*self.inventory;
        let node = inventory.nodes.get(&key);
        if node
            .as_ref()
            .is_some_and(|node| is_cordoned(node) && !is_needed(inventory, node, None))
        {
            // In a restore from backup, the replacement may be yet to come.
            let since = *self
                .unneeded_since
                .lock()
                .entry(key)
                .or_insert_with(Instant::now);
            if let Some(left) = inventory.restore_grace.checked_sub(since.elapsed()) {
                return Ok(Next::After(left));
            }
        } else {
            self.unneeded_since.lock().remove(&key);
        }
        if let Some(node) = node {
            release(inventory, &node, None).await?;
        }
        Ok(Next::OnChange)
    }
}

/// The name of the replacement that cordoned the node.
pub(super) fn holder(node: &Node) -> Option<&str> {
    node.annotations().get(CORDONED_BY).map(String::as_str)
}

fn is_marked(node: &Node) -> bool {
    holder(node).is_some() || node.annotations().contains_key(UNVERIFIED_JOB)
}

/// Whether the replacement may lift the node's cordon.
pub(super) fn is_held_by(node: &Node, replacement: &NodeReplacement) -> bool {
    if let Some(name) = holder(node) {
        return name == replacement.name_any();
    }
    // A restore may bring the node back before its replacement, and we then give up the cordon.
    let own = replacement
        .work()
        .filter(|work| work.restored)
        .and_then(UnverifiedJob::of);
    own.zip(UnverifiedJob::on(node))
        .is_some_and(|(own, marked)| own.job == marked.job)
}

/// The Job that may have harmed a node, or is to test it. It outlives a replacement that is tried again.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct UnverifiedJob {
    job: String,
    /// Those that had a ready pod on the node before the Job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) daemon_sets: Vec<WorkloadRecord>,
}

impl UnverifiedJob {
    pub(super) fn of(work: &Work) -> Option<Self> {
        Some(Self {
            job: jobs::key(jobs::on_closed_node(work)?).to_string(),
            daemon_sets: work.daemon_sets.clone(),
        })
    }

    pub(super) fn on(node: &Node) -> Option<Self> {
        serde_json::from_str(node.annotations().get(UNVERIFIED_JOB)?).ok()
    }

    pub(super) fn mark(&self, node: &mut Node) {
        node.annotations_mut()
            .insert(UNVERIFIED_JOB.into(), json!(self).to_string());
    }

    pub(super) fn clear(node: &mut Node) {
        node.annotations_mut().remove(UNVERIFIED_JOB);
    }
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
    UnverifiedJob::clear(node);
}

/// Lifts our cordon if nothing needs it any more, unless a Job may have harmed the node.
/// `leaving` doesn't count as needing it.
pub(super) async fn release(
    inventory: &Inventory,
    node: &Node,
    leaving: Option<&NodeReplacement>,
) -> kube::Result<()> {
    if is_marked(node) && !is_cordoned(node) {
        // A person lifted it, so the next cordon may be theirs.
        return inventory.nodes.patch(node, disown).await.map(drop);
    }
    if is_needed(inventory, node, leaving) {
        return Ok(());
    }
    inventory.catch_up(&inventory.rollouts).await?;
    inventory.catch_up(&inventory.replacements).await?;
    if is_needed(inventory, node, leaving) {
        return Ok(());
    }
    let_go(inventory, node, leaving).await
}

/// Gives up our cordon: to a person if a Job may have harmed the node, or else to another
/// replacement that works on it. Otherwise the node is opened.
pub(super) async fn let_go(
    inventory: &Inventory,
    node: &Node,
    leaving: Option<&NodeReplacement>,
) -> kube::Result<()> {
    if let Some(UnverifiedJob { job, .. }) = UnverifiedJob::on(node) {
        let give_up = |node: &mut Node| drop(node.annotations_mut().remove(CORDONED_BY));
        inventory.nodes.patch(node, give_up).await?;
        let message = format!(
            "the node stays cordoned, because it didn't pass its checks after Job {job} began. \
             Read the Job's log, and uncordon the node once it is repaired"
        );
        inventory.events.warning(node, "LeftCordoned", &message);
        return Ok(());
    }
    let heir = stayers(inventory, node, leaving)
        .into_iter()
        .filter(|other| other.work().is_none_or(|work| work.stage > Stage::Asking))
        .find(|other| is_held(&**other) || other.phase() == Phase::InProgress);
    let edit = |node: &mut Node| {
        if let Some(heir) = &heir {
            close(node, heir);
        } else {
            open(node);
            node.labels_mut().remove(DRAIN_COMPLETED);
        }
    };
    inventory.nodes.patch(node, edit).await?;
    if heir.is_none() {
        let why = "the work on the node was given up, so it is uncordoned";
        inventory.events.normal(node, "Reopened", why);
    }
    Ok(())
}

/// The node's replacements, apart from `leaving`.
fn stayers(
    inventory: &Inventory,
    node: &Node,
    leaving: Option<&NodeReplacement>,
) -> Vec<Arc<NodeReplacement>> {
    let mut all = inventory.replacements_by_node.get(&node.name_any());
    all.retain(|other| {
        (other.node_uid() == Some(uid(node)) || ReplacementCheckpoint::pending(other).is_some())
            && leaving.map(uid) != Some(uid(&**other))
    });
    all
}

/// Whether the cordon is another's, or has a replacement that exists or is to come.
fn is_needed(inventory: &Inventory, node: &Node, leaving: Option<&NodeReplacement>) -> bool {
    holder(node).is_none_or(|name| {
        stayers(inventory, node, leaving)
            .iter()
            .any(|other| other.name_any() == name)
            || awaits_retry(inventory, node, name)
    })
}

/// Whether a rollout will make that replacement again, or waits for it to be restored. A failed node
/// stays closed meanwhile.
fn awaits_retry(inventory: &Inventory, node: &Node, name: &str) -> bool {
    let rollouts = inventory.rollouts.all();
    let mut unfinished = rollouts
        .iter()
        .filter(|rollout| !is_terminating(&***rollout) && rollout.phase() != Phase::Completed);
    unfinished.any(|rollout| {
        let selected = resolved(rollout, inventory).unwrap_or_default();
        let mut awaited = rollout
            .status
            .iter()
            .flat_map(|status| &status.awaited_replacements);
        awaited.any(|awaited| *awaited == node.name_any())
            || selected
                .iter()
                .any(|entry| entry.uid == uid(node) && replacement_name(rollout, entry) == name)
    })
}
