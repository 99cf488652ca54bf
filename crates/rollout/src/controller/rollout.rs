//! Reconciles a `NodeRollout`.

mod cadence;
mod plan;
mod reconcile;
mod restore;

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use k8s_openapi::{api::core::v1::Node, jiff::Timestamp};
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, PropagationPolicy},
};
use windlass_api::navarchos::{
    NodeReplacement, NodeReplacementSpec, NodeRollout, NodeRolloutStatus, Phase, ReplacementSpec,
};
use windlass_conditions::Summary;
use windlass_health::meta::{controller_of_kind, has_finalizer, is_terminating, uid};
use windlass_runtime::{
    ErrorExt, Key, Lulls, Manager, Next, Queue, describe, run_all, time::until,
};

use self::{cadence::Due, plan::Trouble, reconcile::Reconcile};
use super::{
    checkpoint::{Link, Membership, ReplacementCheckpoint, RolloutCheckpoint},
    cordon,
    inventory::{Inventory, is_current, is_held, set_held},
    jobs,
    roster::{Entry, Roster, label, refusal, replacement_name, resolved, scheduling_fields},
    taints,
    time::{self, rest_after},
};
use crate::{marks::RETRY, selection::select, status::UpdateError, text::listing};

/// How many replacements are written at once.
const CONCURRENCY: usize = 16;

pub(super) fn mount(manager: &mut Manager, inventory: &Arc<Inventory>) {
    let queue = Queue::new();
    queue.follow(&inventory.rollouts, |rollout| Some(Key::of(rollout)));
    queue.follow(&inventory.replacements, |replacement| {
        Some(match controller_of_kind::<NodeRollout>(replacement) {
            Some(owner) => Key::cluster(&owner.name),
            None => Key::cluster(ReplacementCheckpoint::read(replacement)?.rollout?.name),
        })
    });
    let (rollouts, waker) = (inventory.rollouts.clone(), queue.clone());
    let wake_unfinished = move || {
        let mut unfinished = rollouts.all();
        unfinished.retain(|rollout| rollout.phase() != Phase::Completed);
        for rollout in unfinished {
            waker.push(Key::of(&*rollout));
        }
    };
    let wake = wake_unfinished.clone();
    inventory.nodes.on_change(move |before, after| {
        if before.map(scheduling_fields) != after.map(scheduling_fields) {
            wake();
        }
    });
    inventory.replacements.on_change(move |before, after| {
        let holds_slot = |one: &NodeReplacement| one.phase() == Phase::InProgress;
        if before.is_some_and(holds_slot) != after.is_some_and(holds_slot) {
            wake_unfinished();
        }
    });
    let (inventory, lulls) = (inventory.clone(), Arc::new(time::lulls()));
    manager.add_controller("rollout", &queue, move |key| {
        reconcile(inventory.clone(), lulls.clone(), key)
    });
}

async fn reconcile(
    inventory: Arc<Inventory>,
    lulls: Arc<Lulls>,
    key: Key,
) -> Result<Next, UpdateError> {
    let Some(rollout) = inventory.rollouts.get(&key) else {
        return Ok(Next::OnChange);
    };
    let step = Reconcile {
        inventory: &inventory,
        rollout: &rollout,
        now: Timestamp::now(),
    };
    let is_resolved = rollout
        .status
        .as_ref()
        .is_some_and(|status| !status.selected_nodes.is_empty());
    if is_terminating(&*rollout) {
        step.abort().await?;
    } else if let Some(checkpoint) = RolloutCheckpoint::pending(&rollout) {
        return step.resume(checkpoint).await;
    } else if step.save().await? || step.adopt().await? {
        // The write calls for another reconcile.
    } else if rollout.phase() == Phase::Completed {
        return step.retire().await;
    } else if is_resolved {
        return step.follow(&lulls).await;
    } else {
        step.resolve().await?;
    }
    Ok(Next::OnChange)
}

impl Reconcile<'_> {
    /// Records the selection, before any replacement is made from it.
    async fn resolve(&self) -> Result<(), UpdateError> {
        let Self {
            inventory,
            rollout,
            now,
        } = *self;
        if resolved(rollout, inventory).is_some() {
            inventory.catch_up(&inventory.replacements).await?;
        }
        if let Some(inherited) = resolved(rollout, inventory).filter(|nodes| !nodes.is_empty()) {
            return self.write(plan::resolved(rollout, inherited, now)?).await;
        }
        if let Some(message) = refusal(rollout) {
            return self
                .write(plan::refused(rollout, message.into(), now)?)
                .await;
        }
        // The selection is for good, so it must not miss a node that the cache is late with.
        match Api::<Node>::all(inventory.connection.client())
            .list_metadata(&ListParams::default())
            .await
        {
            Ok(live) => {
                let nodes: Vec<_> = live
                    .into_iter()
                    .map(|node| Node {
                        metadata: node.metadata,
                        ..Node::default()
                    })
                    .collect();
                let status = match select(&rollout.spec, &Vec::from_iter(&nodes)) {
                    Ok(selected) => plan::resolved(rollout, selected, now),
                    Err(error) => {
                        let advice = format!(
                            "To look again, edit the rollout or set the annotation {RETRY} to a new value"
                        );
                        plan::refused(rollout, format!("{}. {advice}", describe(&error)), now)
                    }
                };
                self.write(status?).await
            }
            Err(error) => {
                self.write(plan::unresolved(
                    rollout,
                    &Trouble::of("ErrorListingNodes", &error),
                    now,
                )?)
                .await?;
                Err(error.into())
            }
        }
    }

    /// Keeps a current replacement for each node that is to come, and sums up.
    async fn follow(&self, lulls: &Lulls) -> Result<Next, UpdateError> {
        let Self {
            inventory,
            rollout,
            now,
        } = *self;
        let before = self.roster();
        let outdated: Vec<_> = before
            .in_phase(Phase::New)
            .filter(|entry| match &entry.replacement {
                Some(replacement) => !before.is_up_to_date(replacement),
                None => !self.expects_replacement(&entry.selected.name),
            })
            .map(|entry| self.provide(&before, entry))
            .collect();
        // An old view could bring back the replacement of a node that is done.
        if !outdated.is_empty() && !is_current(&inventory.rollouts, rollout).await? {
            return Ok(Next::OnChange);
        }
        let outcomes: Vec<_> = stream::iter(outdated).buffered(CONCURRENCY).collect().await;
        let (mut trouble, mut failure) = (None, None);
        for outcome in outcomes {
            match outcome {
                Ok(obstacle) => trouble = trouble.or(obstacle),
                Err(error) if error.is_conflict() => return Err(error.into()),
                Err(error) => {
                    trouble = trouble.or_else(|| Some(Trouble::of(plan::ERROR_CREATING, &error)));
                    failure = Some(error);
                }
            }
        }
        let began = Instant::now();
        let (roster, holders) = (self.roster(), self.slot_holders());
        let status = plan::progress(rollout, &roster, trouble.as_ref(), &holders, now)?;
        let cost = began.elapsed();
        let delay = self.write_when_due(status, &roster, lulls).await?;
        rest_after(cost).await;
        let next = before
            .next_change()
            .into_iter()
            .chain(self.next_restore_deadline())
            .min();
        let next = next.map(|at| until(at, Timestamp::now()));
        let next = next.into_iter().chain(delay).min();
        failure.map_or(Ok(next.into()), |error| Err(error.into()))
    }

    /// Returns the time after which a status that it has held back is due.
    async fn write_when_due(
        &self,
        next: NodeRolloutStatus,
        roster: &Roster,
        lulls: &Lulls,
    ) -> Result<Option<Duration>, UpdateError> {
        let key = Key::of(self.rollout);
        // Write at once if a completed replacement isn't counted yet, and is being deleted or lacks our finalizer.
        let counted = (self.rollout.status.iter()).flat_map(|own| &own.replacements_completed);
        let counted: HashSet<_> = counted.collect();
        let is_awaited = (roster.in_phase(Phase::Completed))
            .filter(|entry| !counted.contains(&entry.selected.name))
            .filter_map(|entry| entry.replacement.as_deref())
            .any(|replacement| is_terminating(replacement) || !is_held(replacement));
        let stored = self.rollout.status.as_ref().filter(|_| !is_awaited);
        let due = stored.map_or(Due::Now, |stored| cadence::due(stored, &next));
        if due == Due::InALull
            && let Some(summary) = Summary::read(&next.conditions)
            && let Some(delay) = lulls.delay(&key, &summary.message)
        {
            return Ok(Some(delay));
        }
        if due != Due::NotYet {
            self.write(next).await?;
        }
        lulls.settle(&key);
        Ok(None)
    }

    /// The nodes in progress, each with what it is worked on for.
    fn slot_holders(&self) -> BTreeSet<String> {
        let describe = |replacement: &Arc<NodeReplacement>| {
            let node = &replacement.spec.node_name;
            match controller_of_kind::<NodeRollout>(&**replacement) {
                Some(owner) => format!("{node} of rollout {}", owner.name),
                None => format!("{node} of replacement {}", replacement.name_any()),
            }
        };
        self.inventory.running().iter().map(describe).collect()
    }

    async fn provide(&self, roster: &Roster, entry: &Entry) -> kube::Result<Option<Trouble>> {
        let replacements = &self.inventory.replacements;
        if let Some(replacement) = &entry.replacement {
            replacements
                .patch(replacement, |replacement| {
                    replacement.spec.procedure = roster.procedure.clone();
                })
                .await?;
            return Ok(None);
        }
        let node = &entry.selected;
        let key = Key::cluster(replacement_name(self.rollout, node));
        if let Some(other) = replacements.get(&key) {
            let is_ours = other.node_uid() == Some(&node.uid)
                && other.spec.node_name == node.name
                && controller_of_kind::<NodeRollout>(&*other)
                    .is_some_and(|owner| owner.uid == uid(self.rollout));
            let message = format!(
                "the name {key} is taken by a NodeReplacement that isn't this rollout's: delete it"
            );
            return Ok((!is_ours).then(|| Trouble::lasting(plan::ERROR_CREATING, message)));
        }
        let spec = NodeReplacementSpec::builder()
            .node_name(&node.name)
            .node_uid(&node.uid)
            .replacement(ReplacementSpec::builder().priority(node.priority).build())
            .procedure(roster.procedure.clone());
        let mut replacement = NodeReplacement::new(&key.name, spec.build());
        replacement.metadata.owner_references = self
            .rollout
            .controller_owner_ref(&())
            .map(|owner| vec![owner]);
        let checkpoint = ReplacementCheckpoint {
            rollout: Some(Membership::of(self.rollout, Link::Owned)),
            ..ReplacementCheckpoint::default()
        };
        checkpoint.write(&mut replacement);
        label(&mut replacement, Some(self.rollout));
        replacements.create(&key, &replacement).await.map(|_| None)
    }

    async fn retire(&self) -> Result<Next, UpdateError> {
        let Self {
            inventory,
            rollout,
            now,
        } = *self;
        let status = plan::completed(rollout, now)?;
        if rollout.status.as_ref() != Some(&status) {
            self.write(status).await?;
        } else if is_held(rollout) {
            set_held(&inventory.rollouts, rollout, false).await?;
        } else if let Some(expiry) = plan::expiry(rollout) {
            if now < expiry {
                return Ok(Next::After(until(expiry, now)));
            }
            inventory
                .rollouts
                .delete(rollout, PropagationPolicy::Background)
                .await?;
        }
        Ok(Next::OnChange)
    }

    /// Deletes the replacements, each of which undoes its own work, and waits for them.
    async fn abort(&self) -> Result<(), UpdateError> {
        let Self {
            inventory,
            rollout,
            now,
        } = *self;
        // With `--cascade=orphan` the garbage collector first sets the replacements free.
        if !is_held(rollout) || has_finalizer(rollout, "orphan") {
            return Ok(());
        }
        let owned = || inventory.replacements_by_owner.get(uid(rollout));
        if owned().is_empty() {
            inventory.catch_up(&inventory.replacements).await?;
        }
        let mut doomed = owned();
        if doomed.is_empty() {
            // A node that awaited another try has our cordon, and no replacement that would lift it.
            for entry in self.roster().entries {
                let name = replacement_name(rollout, &entry.selected);
                // The dispatcher does this too, but it might be stopped right after the deletion.
                if let Some(node) = entry.node.clone().filter(|node| taints::is_on(node)) {
                    taints::set(inventory, node, false).await?;
                }
                if let Some(node) = inventory
                    .node(&entry.selected.name, &entry.selected.uid)
                    .filter(|node| cordon::holder(node) == Some(&name))
                {
                    cordon::release(inventory, &node, None).await?;
                }
            }
            return Ok(set_held(&inventory.rollouts, rollout, false).await?);
        }
        let has_job = |replacement: &&Arc<NodeReplacement>| {
            replacement.phase() == Phase::InProgress
                && replacement
                    .work()
                    .is_some_and(|work| jobs::on_closed_node(work).is_some())
        };
        let finishing: BTreeSet<_> = doomed
            .iter()
            .filter(has_job)
            .map(|replacement| replacement.spec.node_name.clone())
            .collect();
        doomed.retain(|replacement| !is_terminating(&**replacement));
        doomed.sort_by_key(|replacement| replacement.phase() != Phase::InProgress);
        let deletions: Vec<_> = doomed
            .iter()
            .map(|replacement| {
                inventory
                    .replacements
                    .delete(replacement, PropagationPolicy::Background)
            })
            .collect();
        run_all(CONCURRENCY, deletions).await?;
        if !finishing.is_empty() {
            let message = format!(
                "waiting for the afterDrain Job to end on {}",
                listing(finishing)
            );
            self.write(plan::saying(
                rollout,
                &Summary::waiting("Aborting", message),
                now,
            )?)
            .await?;
        }
        Ok(())
    }
}
