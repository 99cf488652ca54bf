//! Reconciles a `NodeReplacement`: observes, has the next step planned, and takes it.

mod after_drain;
mod ending;
mod gates;
mod observe;
mod plan;
mod pod_lists;

use std::{collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1::Node, jiff::Timestamp};
use kube::ResourceExt;
use parking_lot::Mutex;
use windlass_api::navarchos::{NodeReplacement, Phase, Stage};
use windlass_runtime::{Cache, Cacheable, ErrorExt, Key, Manager, Next, Queue};

use self::{
    observe::Observed,
    plan::{Action, Step},
};
use super::{
    Error, Inventory, cordon,
    inventory::{is_current, is_held, owner, set_held},
    verdict::{Verdict, report, status_saying},
};
use crate::{
    drain::Drain,
    marks::DRAIN_COMPLETED,
    objects::{is_deleting, node_name, uid},
    selection::drain_options,
};

struct Replacements {
    inventory: Arc<Inventory>,
    /// Losing one only costs repeated evictions.
    drains: Mutex<HashMap<Key, (Version, Drain)>>,
}

/// The UID and generation of a replacement.
type Version = (String, Option<i64>);

pub(super) fn mount(manager: &mut Manager, inventory: &Arc<Inventory>) {
    let keys = |list: Vec<Arc<NodeReplacement>>| {
        list.into_iter().map(|replacement| Key::of(&*replacement))
    };
    let queue = Queue::new();
    queue.follow(&inventory.replacements, |replacement| {
        Some(Key::of(replacement))
    });
    queue.follow(&inventory.jobs, |job| {
        Some(Key::cluster(&owner::<NodeReplacement>(job)?.name))
    });
    let by_node = inventory.replacements_by_node.clone();
    queue.follow(&inventory.nodes, move |node| {
        keys(by_node.get(&node.name_any()))
    });
    let by_node = inventory.replacements_by_node.clone();
    queue.follow(&inventory.pods, move |pod| {
        keys(by_node.get(node_name(pod).unwrap_or_default()))
    });
    let running = inventory.running.clone();
    queue.follow(&inventory.budgets, move |_| keys(running.get("")));
    let by_node = inventory.replacements_by_node.clone();
    queue.follow(&inventory.attachments, move |attachment| {
        keys(by_node.get(&attachment.spec.node_name))
    });
    follow_recovery(&queue, inventory, &inventory.pods);
    follow_recovery(&queue, inventory, &inventory.workloads.replica_sets);
    follow_recovery(&queue, inventory, &inventory.workloads.stateful_sets);
    follow_recovery(
        &queue,
        inventory,
        &inventory.workloads.replication_controllers,
    );
    let by_owner = inventory.replacements_by_owner.clone();
    queue.follow(&inventory.rollouts, move |rollout| {
        let mut unreleased = by_owner.get(uid(rollout));
        unreleased.retain(|replacement| {
            replacement.phase() == Phase::Completed && is_held(&**replacement)
        });
        keys(unreleased)
    });
    let replacements = Arc::new(Replacements {
        inventory: inventory.clone(),
        drains: Mutex::default(),
    });
    manager.add_controller("replacement", &queue, move |key| {
        replacements.clone().reconcile(key)
    });
}

/// Pushes the replacements that wait for a workload in the namespace of a changed object.
fn follow_recovery<K: Cacheable>(queue: &Queue<Key>, inventory: &Inventory, cache: &Cache<K>) {
    let running = inventory.running.clone();
    queue.follow(cache, move |object| {
        let is_concerned = |replacement: &Arc<NodeReplacement>| {
            let mut workloads = replacement
                .work()
                .filter(|work| work.stage == Stage::Recovering)
                .into_iter()
                .flat_map(|work| &work.workloads);
            workloads.any(|workload| object.meta().namespace.as_ref() == Some(&workload.namespace))
        };
        running
            .get("")
            .into_iter()
            .filter(is_concerned)
            .map(|replacement| Key::of(&*replacement))
            .collect::<Vec<_>>()
    });
}

impl Replacements {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next, Error> {
        let inventory = &*self.inventory;
        let remembered = self.drains.lock().remove(&key);
        let Some(replacement) = inventory.replacements.get(&key) else {
            return Ok(Next::OnChange);
        };
        let replacement = &*replacement;
        if replacement.phase() == Phase::Completed {
            ending::conclude(inventory, replacement).await?;
        } else if is_deleting(replacement) {
            ending::abort(inventory, replacement).await?;
        } else if let Some(node) = self.find_node(replacement).await? {
            if replacement.phase() != Phase::InProgress {
                ending::restate(inventory, replacement).await?;
            } else if !is_held(replacement) {
                set_held(&inventory.replacements, replacement, true).await?;
            } else {
                let version = (uid(replacement).to_owned(), replacement.metadata.generation);
                let remembered = remembered
                    .filter(|(known, _)| *known == version && pod_lists::has_begun(replacement));
                let mut drain = remembered.map_or_else(
                    || {
                        Drain::new(
                            &inventory.connection,
                            &node,
                            drain_options(&replacement.spec.procedure.drain),
                        )
                    },
                    |(_, drain)| drain,
                );
                if let Some(record) = pod_lists::record(replacement) {
                    drain = drain.resuming(record);
                }
                let outcome = self.work(replacement, node, &mut drain).await;
                self.drains.lock().insert(key, (version, drain));
                return outcome;
            }
        }
        Ok(Next::OnChange)
    }

    /// The replacement's node. If there is none to work on, the status has been told why.
    async fn find_node(&self, replacement: &NodeReplacement) -> Result<Option<Arc<Node>>, Error> {
        let (inventory, name, now) = (
            &*self.inventory,
            &replacement.spec.node_name,
            Timestamp::now(),
        );
        let key = Key::cluster(name);
        let status = if let Some(node_uid) = replacement.node_uid() {
            if inventory.node(name, node_uid).is_none() {
                inventory.nodes.refresh(&key).await?;
            }
            match inventory.node(name, node_uid) {
                None => plan::gone(replacement, now)?,
                found => return Ok(found),
            }
        } else {
            let missing = status_saying(
                replacement,
                &Verdict::stalled("NodeNotFound", format!("there is no node named {name}")),
                now,
            );
            if inventory.nodes.get(&key).is_none() && replacement.status.as_ref() == Some(&missing)
            {
                return Ok(None);
            }
            inventory
                .nodes
                .refresh(&key)
                .await?
                .map_or(missing, |node| {
                    let mut status = status_saying(
                        replacement,
                        &Verdict::waiting("WaitingForSlot", "the node was found"),
                        now,
                    );
                    status.node_uid = node.uid();
                    status
                })
        };
        report(inventory, replacement, status).await?;
        Ok(None)
    }

    async fn work(
        &self,
        replacement: &NodeReplacement,
        node: Arc<Node>,
        drain: &mut Drain,
    ) -> Result<Next, Error> {
        let observed = Observed::of(&self.inventory, replacement, node, drain).await?;
        match observed.plan()? {
            Step::Report { status, recheck } => {
                let is_draining = status.phase == Phase::InProgress
                    && status
                        .work
                        .as_ref()
                        .is_some_and(|work| work.stage == Stage::Draining)
                    && observed.progress.is_some();
                // First, so that no pod is evicted without a record of it.
                report(&self.inventory, replacement, *status).await?;
                let has_answers = is_draining && drain.evict().await;
                Ok(if has_answers {
                    Next::After(Duration::ZERO)
                } else {
                    recheck.into()
                })
            }
            Step::Act(action) => {
                // A leader that has been replaced must not repeat what its successor has finished.
                if is_current(&self.inventory.replacements, replacement).await?
                    && let Err(error) = self.act(replacement, &observed.node, &action).await
                {
                    if !error.is_conflict() {
                        report(
                            &self.inventory,
                            replacement,
                            observed.after_failure(&action, &error)?,
                        )
                        .await?;
                    }
                    return Err(error.into());
                }
                Ok(Next::OnChange)
            }
        }
    }

    async fn act(
        &self,
        replacement: &NodeReplacement,
        node: &Node,
        action: &Action,
    ) -> kube::Result<()> {
        let nodes = &self.inventory.nodes;
        match action {
            Action::Cordon => nodes
                .patch(node, |node| cordon::close(node, replacement))
                .await
                .map(drop),
            Action::Uncordon => nodes.patch(node, cordon::open).await.map(drop),
            Action::Label(time) => {
                let label = [(DRAIN_COMPLETED.to_owned(), time.clone())];
                nodes
                    .patch(node, |node| node.labels_mut().extend(label))
                    .await
                    .map(drop)
            }
            Action::StartJob(job) => job.start(&self.inventory.jobs).await.map(drop),
        }
    }
}
