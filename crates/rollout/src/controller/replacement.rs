//! Reconciles a `NodeReplacement`: observes, has the next step planned, and takes it.

mod after_drain;
mod agents;
mod decision;
mod deleted_node;
mod dependents;
mod ending;
mod gates;
mod job_run;
mod observe;
mod order;
mod plan;
mod pod_lists;
mod restore;
mod verify;
mod volumes;

use std::{collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1::Node, jiff::Timestamp};
use kube::{ResourceExt, api::PropagationPolicy};
use parking_lot::Mutex;
use windlass_api::navarchos::{NodeReplacement, NodeReplacementStatus, Phase, Stage};
use windlass_conditions::Summary;
use windlass_health::{
    meta::{is_terminating, uid},
    pod::node_name,
};
use windlass_runtime::{Cache, Cacheable, ErrorExt, Key, Lulls, Manager, Next, Queue};

use self::{
    decision::{Action, Decision},
    observe::Observed,
};
use super::{
    checkpoint::ReplacementCheckpoint,
    cordon,
    inventory::{Inventory, is_current, is_held},
    jobs,
    report::{report, retry_request, status_saying},
    surges,
    timeline::Entry,
};
use crate::{
    drain::{self, Drain},
    marks::{DRAIN_COMPLETED, RETRY},
    selection::drain_options,
    status::UpdateError,
};

struct Reconciler {
    inventory: Arc<Inventory>,
    /// Losing one only costs repeated evictions.
    drains: Mutex<HashMap<Key, (Version, Drain)>>,
    lulls: Lulls,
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
        jobs::replacement_name(job).map(Key::cluster)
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
    let workloads = &inventory.workloads;
    follow_workloads(&queue, inventory, &inventory.pods);
    follow_workloads(&queue, inventory, &inventory.daemon_sets);
    follow_workloads(&queue, inventory, &workloads.caches.deployments);
    follow_workloads(&queue, inventory, &workloads.caches.replica_sets);
    follow_workloads(&queue, inventory, &workloads.caches.stateful_sets);
    follow_workloads(&queue, inventory, &workloads.replication_controllers);
    let by_owner = inventory.replacements_by_owner.clone();
    queue.follow(&inventory.rollouts, move |rollout| {
        let mut concerned = by_owner.get(uid(rollout));
        concerned.retain(|replacement| {
            match replacement.phase() {
                Phase::Completed => is_held(&**replacement),
                // It may be held by a pause.
                Phase::InProgress => replacement
                    .work()
                    .is_some_and(|work| work.stage == Stage::Drained),
                _ => false,
            }
        });
        keys(concerned)
    });
    let replacements = Arc::new(Reconciler {
        inventory: inventory.clone(),
        drains: Mutex::default(),
        lulls: super::time::lulls(),
    });
    manager.add_controller("replacement", &queue, move |key| {
        replacements.clone().reconcile(key)
    });
}

/// Pushes the replacements that wait for a workload in the namespace of a changed object.
fn follow_workloads<K: Cacheable>(queue: &Queue<Key>, inventory: &Inventory, cache: &Cache<K>) {
    let awaiting = inventory.awaiting_workloads.clone();
    queue.follow(cache, move |object| {
        let concerned = awaiting.get(object.meta().namespace.as_deref().unwrap_or_default());
        concerned
            .into_iter()
            .map(|replacement| Key::of(&*replacement))
    });
}

impl Reconciler {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next, UpdateError> {
        let inventory = &*self.inventory;
        let Some(replacement) = inventory.replacements.get(&key) else {
            self.drains.lock().remove(&key);
            return Ok(Next::OnChange);
        };
        let replacement = &*replacement;
        if replacement.phase() != Phase::InProgress {
            self.drains.lock().remove(&key);
        }
        if is_terminating(replacement) {
            if replacement.phase() != Phase::Completed
                && !ending::must_finish(inventory, replacement).await?
            {
                ending::abort(inventory, replacement).await?;
                return Ok(Next::OnChange);
            }
        } else if let Some(checkpoint) = ReplacementCheckpoint::pending(replacement) {
            return Ok(restore::resume(inventory, replacement, checkpoint).await?);
        } else if restore::save(inventory, replacement).await? {
            return Ok(Next::OnChange);
        } else if ending::is_to_be_skipped(replacement)
            && !ending::must_finish(inventory, replacement).await?
        {
            ending::skip(inventory, replacement).await?;
            return Ok(Next::OnChange);
        }

        if replacement.phase() == Phase::Completed {
            ending::conclude(inventory, replacement).await?;
        } else if let Some(node_uid) = replacement.node_uid() {
            return match inventory
                .find_node(&replacement.spec.node_name, node_uid)
                .await?
            {
                None => deleted_node::follow(inventory, replacement).await,
                Some(node) if replacement.phase() == Phase::InProgress => {
                    self.resume_work(replacement, node).await
                }
                Some(node) => {
                    if let Some(mark) = ending::missing_mark(replacement, &node) {
                        inventory.nodes.patch(&node, |node| mark.mark(node)).await?;
                    }
                    ending::restate(inventory, replacement).await?;
                    Ok(Next::OnChange)
                }
            };
        } else {
            self.look_for_node(replacement).await?;
        }
        Ok(Next::OnChange)
    }

    /// Records which node has the name. If none has, only an edit or a retry makes us look again:
    /// a node that joins days later isn't the one that was meant.
    async fn look_for_node(&self, replacement: &NodeReplacement) -> kube::Result<()> {
        let (name, retry) = (&replacement.spec.node_name, retry_request(replacement));
        let missing = Summary::stalled(
            "NodeNotFound",
            format!(
                "there is no node named {name}. To look again, set the annotation {RETRY} to a new value"
            ),
        );
        let has_looked = replacement.status.as_ref().is_some_and(|status| {
            Some(status.observed_generation) == replacement.metadata.generation
                && (status.observed_retry == retry || status.observed_uid.is_none())
                && Summary::read(&status.conditions)
                    .is_some_and(|summary| summary.reason == missing.reason)
        });
        let node = if has_looked {
            None
        } else {
            self.inventory.nodes.refresh(&Key::cluster(name)).await?
        };
        let summary = match node {
            Some(_) => Summary::waiting("WaitingForSlot", "the node was found"),
            None => missing,
        };
        let mut status = status_saying(replacement, &summary, Timestamp::now());
        (status.node_uid, status.observed_retry) = (node.and_then(|node| node.uid()), retry);
        report(&self.inventory, replacement, status).await
    }

    /// Works on the node with the drain that was last used, if that still fits.
    async fn resume_work(
        &self,
        replacement: &NodeReplacement,
        node: Arc<Node>,
    ) -> Result<Next, UpdateError> {
        let key = Key::of(replacement);
        let version = (uid(replacement).to_owned(), replacement.metadata.generation);
        let remembered = self.drains.lock().remove(&key);
        let mut drain = match remembered {
            Some((known, drain)) if known == version && pod_lists::has_begun(replacement) => drain,
            _ => Drain::new(
                &self.inventory.connection,
                &node,
                drain::Options {
                    on_behalf_of: Some(replacement.name_any()),
                    ..drain_options(&replacement.spec.procedure.drain)
                },
            ),
        };
        if let Some(record) = pod_lists::record(replacement) {
            drain = drain.resuming(record);
        }
        let outcome = self.work(replacement, node, &mut drain).await;
        self.drains.lock().insert(key, (version, drain));
        outcome
    }

    async fn work(
        &self,
        replacement: &NodeReplacement,
        node: Arc<Node>,
        drain: &mut Drain,
    ) -> Result<Next, UpdateError> {
        let mut observed = Observed::of(&self.inventory, replacement, node, drain).await?;
        let mut step = observed.plan()?;
        // A stale cache would show a broken agent as ready.
        if !observed.agents.is_empty() && step.leaves(observed.work.stage) {
            observed.refresh_agents(&self.inventory).await?;
            step = observed.plan()?;
        }
        match step {
            Decision::Report { status, recheck } => {
                let is_draining = status.phase == Phase::InProgress
                    && status
                        .work
                        .as_ref()
                        .is_some_and(|work| work.stage == Stage::Draining)
                    && observed.progress.is_some();
                if status.phase == Phase::Failed {
                    surges::undo_among(&self.inventory, &observed.pods).await;
                }
                // First, so that no pod is evicted without a record of it.
                let delay = self.report_when_due(replacement, *status).await?;
                if is_draining
                    && let Some(reported) = self.inventory.replacements.get(&Key::of(replacement))
                    && uid(&*reported) == uid(replacement)
                {
                    restore::save(&self.inventory, &reported).await?;
                }
                let has_answers = is_draining && drain.evict().await;
                Ok(if has_answers {
                    Next::After(Duration::ZERO)
                } else {
                    recheck.into_iter().chain(delay).min().into()
                })
            }
            Decision::Act(action) => {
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

    /// Returns the time after which a status that it has held back is due.
    async fn report_when_due(
        &self,
        replacement: &NodeReplacement,
        next: NodeReplacementStatus,
    ) -> kube::Result<Option<Duration>> {
        let key = Key::of(replacement);
        let stored = replacement.status.as_ref();
        if stored.is_some_and(|stored| pod_lists::is_mere_progress(stored, &next))
            && let Some(summary) = Summary::read(&next.conditions)
            && let Some(delay) = self.lulls.delay(&key, &summary.message)
        {
            return Ok(Some(delay));
        }
        report(&self.inventory, replacement, next).await?;
        self.lulls.settle(&key);
        Ok(None)
    }

    async fn act(
        &self,
        replacement: &NodeReplacement,
        node: &Node,
        action: &Action,
    ) -> kube::Result<()> {
        let Inventory { nodes, events, .. } = &*self.inventory;
        match action {
            Action::Cordon => {
                nodes
                    .patch(node, |node| cordon::close(node, replacement))
                    .await?;
                Entry::cordoned(replacement, pod_lists::has_begun(replacement))
                    .record(events, node);
                Ok(())
            }
            Action::Uncordon => {
                nodes.patch(node, cordon::open).await?;
                Entry::reopened(replacement).record(events, node);
                Ok(())
            }
            Action::DeleteJob(job) => {
                self.inventory
                    .jobs
                    .delete(job, PropagationPolicy::Background)
                    .await
            }
            Action::Label(time) => {
                let label = [(DRAIN_COMPLETED.to_owned(), time.clone())];
                nodes
                    .patch(node, |node| node.labels_mut().extend(label))
                    .await
                    .map(drop)
            }
            Action::MarkJob(mark) => nodes.patch(node, |node| mark.mark(node)).await.map(drop),
            Action::StartJob(job) => job.start(&self.inventory.jobs).await.map(drop),
        }
    }
}
