//! Keeps a rollout's checkpoint, and gives a restored one its status and its replacements back.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt, api::PropagationPolicy};
use windlass_api::navarchos::{
    NodeReplacement, NodeRollout, NodeRolloutStatus, Phase, SelectedNode,
};
use windlass_conditions::Summary;
use windlass_health::meta::controller;
use windlass_runtime::{Key, Next, StatusWriter, time::until};

use super::{cadence::is_large, plan, reconcile::Reconcile};
use crate::{
    controller::{
        checkpoint::{
            Link, Membership, PATIENCE, ReplacementCheckpoint, RolloutCheckpoint, Selection,
            after_restore,
        },
        inventory::hold,
        report::retry_request,
        roster::{Entry, refusal},
    },
    status::UpdateError,
    text::listing,
};

impl Reconcile<'_> {
    /// Brings the checkpoint up to date, and puts our finalizer on an unfinished rollout.
    /// Returns whether it had to: the write then calls for another reconcile.
    pub(super) async fn save(&self) -> kube::Result<bool> {
        let mut next = self.rollout.clone();
        if self.rollout.phase() != Phase::Completed {
            hold(&mut next, true);
        }
        let annotated = |selection| {
            let mut annotated = next.clone();
            RolloutCheckpoint::write(&mut annotated, selection);
            annotated
        };
        let mut choices: Vec<_> = self.selections().into_iter().map(annotated).collect();
        if choices
            .iter()
            .any(|own| own.metadata == self.rollout.metadata)
        {
            return Ok(false);
        }
        let next = choices.pop().unwrap_or(next);
        let is_outdated = next.metadata != self.rollout.metadata;
        if is_outdated {
            (self.inventory.rollouts)
                .patch(self.rollout, |stored| *stored = next)
                .await?;
        }
        Ok(is_outdated)
    }

    /// The checkpoints that are recent enough to keep, with the newest last. One may lack a node that has
    /// just completed, so that the next node's start records both in one write.
    fn selections(&self) -> Vec<Selection> {
        let rollout = self.rollout;
        // With a checkpoint and no status of its own, it would pass for restored.
        let Some(status) =
            (rollout.status.as_ref()).filter(|status| status.observed_uid == rollout.metadata.uid)
        else {
            return Vec::new();
        };
        if status.selected_nodes.is_empty() && status.phase != Phase::Completed {
            return Vec::from_iter(refusal(rollout).map(|why| Selection::Refused(why.into())));
        }
        let entries = self.roster().entries;
        // A large one isn't written at each start, so after a restore any of its nodes may have begun.
        let is_coarse =
            is_large(entries.len()) && entries.iter().any(|entry| entry.phase != Phase::New);
        let names = |is_named: &dyn Fn(Phase) -> bool| {
            let named = entries.iter().filter(|entry| is_named(entry.phase));
            named.map(|entry| entry.selected.name.clone()).collect()
        };
        let mut started: BTreeSet<_> = names(&|phase| is_coarse || phase != Phase::New);
        started.extend(status.awaited_replacements.clone());
        let counted = BTreeSet::from_iter(status.replacements_completed.clone());
        let done = (!is_coarse).then(|| names(&|phase| phase == Phase::Completed));
        let completed = [counted].into_iter().chain(done);
        let selection = |completed| Selection::of(&status.selected_nodes, &started, &completed);
        completed.map(selection).collect()
    }

    /// Takes the next step from a checkpoint to a status. Nodes may have new UIDs, so names decide.
    pub(super) async fn resume(&self, checkpoint: RolloutCheckpoint) -> Result<Next, UpdateError> {
        let Self {
            inventory,
            rollout,
            now,
        } = *self;
        let mut blank = rollout.clone();
        let status = blank.status.insert(NodeRolloutStatus::default());
        status.original_uid = Some(checkpoint.uid);
        status.observed_retry = retry_request(rollout);
        let groups = match checkpoint.selection {
            Selection::Nodes(groups) => groups,
            Selection::TooLarge if checkpoint.completion_timestamp.is_some() => Vec::new(),
            Selection::TooLarge => {
                let message = "the backup doesn't say which nodes are done, because their names didn't fit \
                               in an annotation. Create a new rollout of the remaining nodes";
                self.wait_to_resume(&Summary::stalled("CheckpointTooLarge", message))
                    .await?;
                return Ok(Next::OnChange);
            }
            Selection::Refused(message) => {
                self.write(plan::refused(&blank, message, now)?).await?;
                return Ok(Next::OnChange);
            }
        };

        let node_uid = |name: &String| inventory.nodes.get(&Key::cluster(name))?.uid();
        let sizes = groups
            .iter()
            .map(|own| own.waiting.len() + own.started.len() + own.completed.len());
        let is_coarse = is_large(sizes.sum());
        let perhaps_waiting = groups
            .iter()
            .filter(|_| is_coarse)
            .flat_map(|group| &group.started);
        let waiting = (groups.iter().flat_map(|group| &group.waiting)).chain(perhaps_waiting);
        let missing: Vec<_> = waiting.filter(|name| node_uid(name).is_none()).collect();
        let patience = after_restore(rollout, PATIENCE);
        if !missing.is_empty() && now < patience {
            let message = format!(
                "nodes are yet to be restored, and count as deleted at {patience}: {}",
                listing(missing)
            );
            self.wait_to_resume(&Summary::waiting("Restoring", message))
                .await?;
            return Ok(Next::After(until(patience, now)));
        }
        // The UIDs are for good, so they must not come from a cache that is behind.
        inventory.catch_up(&inventory.nodes).await?;

        let mut selected = Vec::new();
        for group in groups {
            let names: BTreeSet<_> = group
                .waiting
                .iter()
                .chain(&group.started)
                .chain(&group.completed)
                .collect();
            selected.extend(names.into_iter().map(|name| {
                let node = SelectedNode::builder().name(name).priority(group.priority);
                node.uid(node_uid(name).unwrap_or_default()).build()
            }));
            status.awaited_replacements.extend(group.started);
            status.replacements_completed.extend(group.completed);
        }
        self.write(plan::restored(
            &blank,
            selected,
            checkpoint.completion_timestamp.map(|time| time.0),
            now,
        )?)
        .await?;
        Ok(Next::OnChange)
    }

    async fn wait_to_resume(&self, summary: &Summary) -> Result<(), UpdateError> {
        let mut status = plan::saying(self.rollout, summary, self.now)?;
        status.observed_uid = None;
        self.write(status).await
    }

    /// The restored replacements that name this rollout, and have no owner.
    ///
    /// Both checkpoints must agree, so a forged one gets no replacement of another rollout.
    pub(super) fn claimants(&self, node: &str) -> Vec<Arc<NodeReplacement>> {
        if !is_restored(self.rollout) {
            return Vec::new();
        }
        let ours = Some(Membership::of(self.rollout, Link::Restored));
        let mut found = self.inventory.replacements_by_node.get(node);
        found.retain(|replacement| {
            controller(&**replacement).is_none()
                && ReplacementCheckpoint::read(replacement)
                    .is_some_and(|checkpoint| checkpoint.rollout == ours)
        });
        found
    }

    /// Takes one step towards owning the restored replacements, and returns whether there was one.
    pub(super) async fn adopt(&self) -> Result<bool, UpdateError> {
        let Some(before) = self
            .rollout
            .status
            .as_ref()
            .filter(|_| is_restored(self.rollout))
        else {
            return Ok(false);
        };
        let (replacements, mut status) = (&self.inventory.replacements, before.clone());
        let (mut adopted, mut surplus) = (Vec::new(), Vec::new());
        for (entry, node) in self
            .roster()
            .entries
            .into_iter()
            .zip(&mut status.selected_nodes)
        {
            let mut claimants = self.claimants(&node.name).into_iter();
            let Some(claimant) =
                claimants.find(|found| ReplacementCheckpoint::pending(found).is_none())
            else {
                continue;
            };
            if supersedes(&claimant, &entry) {
                surplus.extend(entry.replacement);
                node.replacement = Some(claimant.name_any());
                claimant
                    .node_uid()
                    .unwrap_or_default()
                    .clone_into(&mut node.uid);
                adopted.push(claimant);
            } else if claimant.phase() == Phase::New {
                surplus.push(claimant);
            } else {
                adopted.push(claimant);
            }
        }
        for replacement in &surplus {
            replacements
                .delete(replacement, PropagationPolicy::Background)
                .await?;
        }
        // The roster comes first: only a replacement without an owner is considered for it.
        if status != *before {
            self.write_roster(status).await?;
            return Ok(true);
        }
        for replacement in &adopted {
            let own = |replacement: &mut NodeReplacement| {
                replacement
                    .owner_references_mut()
                    .extend(self.rollout.controller_owner_ref(&()));
            };
            replacements.patch(replacement, own).await?;
        }
        if !adopted.is_empty() || !surplus.is_empty() {
            return Ok(true);
        }
        self.stop_awaiting(status).await
    }

    /// Stops waiting for the replacements that have arrived, and for all of them after a retry.
    async fn stop_awaiting(&self, mut status: NodeRolloutStatus) -> Result<bool, UpdateError> {
        if status.awaited_replacements.is_empty() {
            return Ok(false);
        }
        let retry = retry_request(self.rollout);
        let is_retry = status.observed_retry != retry;
        status.observed_retry = retry;
        for (entry, node) in self.roster().entries.iter().zip(&mut status.selected_nodes) {
            if entry.replacement.is_none()
                && is_retry
                && status.awaited_replacements.contains(&node.name)
            {
                let live = self
                    .inventory
                    .nodes
                    .refresh(&Key::cluster(&node.name))
                    .await?;
                node.uid = live.and_then(|live| live.uid()).unwrap_or_default();
            }
            if entry.replacement.is_some() || is_retry {
                status
                    .awaited_replacements
                    .retain(|name| *name != node.name);
            }
        }
        let has_changed = self.rollout.status.as_ref() != Some(&status);
        self.write_roster(status).await?;
        Ok(has_changed)
    }

    /// Writes a status whose conditions may still be about an earlier generation.
    async fn write_roster(&self, next: NodeRolloutStatus) -> kube::Result<()> {
        let writer = StatusWriter::for_cache(&self.inventory.rollouts);
        writer
            .compare_and_swap(self.rollout, |status| *status = next)
            .await
            .map(drop)
    }

    /// Whether a node's missing replacement may still come from the backup.
    pub(super) fn expects_replacement(&self, node: &String) -> bool {
        let is_awaited = (self.rollout.status.as_ref())
            .is_some_and(|status| status.awaited_replacements.contains(node));
        is_awaited
            || (is_restored(self.rollout) && self.now < self.grace_end())
            || !self.claimants(node).is_empty()
    }

    /// Until when a restored rollout also waits for the replacements of nodes that hadn't started.
    /// A backup isn't taken at one instant, so they may know better.
    fn grace_end(&self) -> Timestamp {
        after_restore(self.rollout, self.inventory.restore_grace)
    }

    /// When a restored rollout's wait for its replacements next changes.
    pub(super) fn next_restore_deadline(&self) -> Option<Timestamp> {
        let ends = [self.grace_end(), after_restore(self.rollout, PATIENCE)];
        ends.into_iter()
            .filter(|end| is_restored(self.rollout) && self.now < *end)
            .min()
    }
}

fn is_restored(rollout: &NodeRollout) -> bool {
    (rollout.status.as_ref()).is_some_and(|status| status.original_uid.is_some())
}

/// Whether a restored replacement takes the place of the one that the node has, if any.
fn supersedes(claimant: &NodeReplacement, entry: &Entry) -> bool {
    let has_started = claimant.phase() != Phase::New;
    match &entry.replacement {
        Some(present) => has_started && present.phase() == Phase::New,
        None => has_started || entry.phase != Phase::Completed,
    }
}
