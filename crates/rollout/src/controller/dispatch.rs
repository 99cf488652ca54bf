//! Starts replacements, and tells the others why they wait.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use windlass_api::navarchos::{NodeReplacement, NodeReplacementStatus, Phase, Stage, Work};
use windlass_cluster::Verdict;
use windlass_conditions::{Status, Summary, Update};
use windlass_health::meta::{is_terminating, uid};
use windlass_runtime::{ErrorExt, Key, Manager, Next, Queue, Rest, run_all, time::until};

use super::{
    capacity::Capacity,
    checkpoint::{ReplacementCheckpoint, RolloutCheckpoint},
    inventory::{Inventory, refresh_each},
    report::{report, status_saying},
    roster::{Roster, refusal, resolved, scheduling_fields},
    schedule::{Decision, decide},
    slots::{Slot, Slots},
    taints,
    time::rest_after,
};
use crate::{
    hold::Hold, objects::borrowed, order::is_control_plane, selection::select, status::on_the_wire,
};

/// The queue's only key: every decision weighs all nodes.
const ALL: &str = "nodes";

/// How many waiting replacements one pass updates. Each write calls for another pass, so a large
/// rollout gets to all of them without holding up a start.
const EXPLANATIONS_PER_PASS: usize = 64;

/// While nodes wait for room, any pod's change calls for a pass. After a slow one, a timer does instead.
const REST_FROM_PODS: Rest = Rest {
    above: Duration::from_millis(100),
    times: 10,
    longest: Duration::MAX,
};

struct Dispatcher {
    inventory: Arc<Inventory>,
    capacity: Arc<Capacity>,
    leases: Api<Lease>,
    /// `None` after a pass that has failed.
    recorded: Mutex<Option<Recorded>>,
}

/// The record of the slots, as we last left it.
struct Recorded {
    uids: BTreeSet<String>,
    version: Option<String>,
    /// The versions of all rollouts at that time.
    rollouts: BTreeSet<String>,
}

pub(super) fn mount(manager: &mut Manager, inventory: &Arc<Inventory>, slots_namespace: &str) {
    let queue = Queue::new();
    queue.push(ALL);
    queue.follow(&inventory.rollouts, |_| Some(ALL));
    let waker = queue.clone();
    inventory.replacements.on_change(move |before, after| {
        // Most changes are a running node's progress within a stage, which decides nothing here.
        if before
            .and_then(running_stage)
            .is_none_or(|stage| after.and_then(running_stage) != Some(stage))
        {
            waker.push(ALL);
        }
    });
    let waker = queue.clone();
    inventory.nodes.on_change(move |before, after| {
        if before.map(scheduling_fields) != after.map(scheduling_fields)
            || before.map(taints::is_on) != after.map(taints::is_on)
        {
            waker.push(ALL);
        }
    });
    let waker = queue.clone();
    let capacity = Capacity::new(inventory, move || waker.push(ALL));
    super::metrics::mount(manager, inventory, &capacity);
    let dispatcher = Arc::new(Dispatcher {
        capacity,
        inventory: inventory.clone(),
        leases: Api::namespaced(inventory.connection.client(), slots_namespace),
        recorded: Mutex::default(),
    });
    manager.add_controller("node-dispatch", &queue, move |_| {
        dispatcher.clone().reconcile()
    });
}

fn running_stage(replacement: &NodeReplacement) -> Option<(&str, Option<i64>, Stage)> {
    let work = replacement
        .work()
        .filter(|_| replacement.phase() == Phase::InProgress)?;
    Some((
        uid(replacement),
        replacement.metadata.generation,
        work.stage,
    ))
}

impl Dispatcher {
    async fn reconcile(self: Arc<Self>) -> kube::Result<Next> {
        let running = self.inventory.running();
        let began = Instant::now();
        let mut decision = self.decide(&running);
        let cost = began.elapsed();
        let running = running
            .iter()
            .map(|replacement| uid(&**replacement).to_owned())
            .collect();
        let recorded = self.recorded.lock().take();
        let recorded = match recorded {
            Some(unchanged) if unchanged.uids == running && decision.starts.is_empty() => unchanged,
            last => match self.grant(&mut decision, last).await {
                Ok(recorded) => recorded,
                Err(error) => {
                    self.explain_failure(&decision, &error).await;
                    return Err(error);
                }
            },
        };
        *self.recorded.lock() = Some(recorded);
        let tainted = taints::keep(&self.inventory, &decision.awaiting).await;
        let awaits_room = decision
            .waits
            .iter()
            .any(|(_, hold)| matches!(hold, Hold::NoRoom(_)));
        let now = Timestamp::now();
        self.explain(decision.waits.into_iter().map(|(replacement, hold)| {
            let mut status = status_saying(&replacement, &hold.summary(), now);
            let fit = match &hold {
                Hold::NoRoom(fit) => Some(fit),
                _ => None,
            };
            note_fit(&mut status, fit, now);
            (replacement, status)
        }))
        .await?;
        tainted?;
        rest_after(cost).await;
        let put_off = REST_FROM_PODS.after(cost).filter(|_| awaits_room);
        if put_off.is_some() {
            self.capacity.stop_waking();
        }
        let window = decision.recheck_at.map(|at| until(at, Timestamp::now()));
        Ok(put_off.into_iter().chain(window).min().into())
    }

    fn decide(&self, running: &[Arc<NodeReplacement>]) -> Decision {
        let inventory = &*self.inventory;
        let (nodes, now) = (inventory.nodes.all(), Timestamp::now());
        let mut rollouts = inventory.rollouts.all();
        rollouts.retain(|rollout| {
            rollout.phase() != Phase::Completed
                && refusal(rollout).is_none()
                && RolloutCheckpoint::pending(rollout).is_none()
        });
        rollouts.sort_by_key(|rollout| (rollout.creation_timestamp(), rollout.name_any()));
        let mut rosters = Vec::new();
        for rollout in rollouts {
            // One that is yet to be resolved counts already, or others would slip in before it.
            let selected = resolved(&rollout, inventory)
                .or_else(|| select(&rollout.spec, &borrowed(&nodes)).ok());
            rosters.extend(selected.map(|selected| Roster::of(&rollout, selected, inventory, now)));
        }

        let members = rosters
            .iter()
            .flat_map(|roster| &roster.entries)
            .filter_map(|entry| entry.replacement.as_deref());
        let members: HashSet<_> = members.map(uid).collect();
        let mut others = inventory.replacements.all();
        let failed = others.iter().filter(|other| other.phase() == Phase::Failed);
        let stopped = failed
            .filter_map(|other| Some(ReplacementCheckpoint::read(other)?.rollout?.uid))
            .collect();
        others.retain(|other| {
            matches!(other.phase(), Phase::New | Phase::InProgress)
                && !members.contains(uid(&**other))
                && ReplacementCheckpoint::pending(other).is_none()
        });
        others.sort_by_key(|other| (other.creation_timestamp(), other.name_any()));
        rosters.extend(
            others
                .into_iter()
                .filter_map(|other| Roster::alone(other, nodes.len(), &stopped, inventory, now)),
        );
        let mut round = self.capacity.round(inventory, running);
        let busy: Vec<_> = (running.iter())
            .map(|replacement| replacement.spec.node_name.as_str())
            .map(|name| (name, inventory.nodes.get(&Key::cluster(name))))
            .collect();
        let busy = busy
            .iter()
            .map(|(name, node)| (*name, node.as_deref()))
            .collect();
        let load = |node: &str| self.capacity.movable_pods_on(node);
        decide(
            &rosters,
            busy,
            borrowed(&nodes),
            load,
            |replacement, must_fit| round.reserve(replacement, must_fit),
            now,
        )
    }

    /// Decides again on fresh facts, records the slots, and starts the nodes that got one.
    async fn grant(
        &self,
        decision: &mut Decision,
        last: Option<Recorded>,
    ) -> kube::Result<Recorded> {
        let inventory = &*self.inventory;
        // In this order: whatever starts after the record was read makes the swap fail.
        let slots = Slots::read(&self.leases).await?;
        inventory.catch_up(&inventory.rollouts).await?;
        let rollouts = inventory.rollouts.all();
        let rollouts = (rollouts.iter())
            .filter_map(|rollout| rollout.resource_version())
            .collect();
        // Every start changes the record, and a restore changes its rollout. If neither has happened
        // unseen, only the record's nodes can have news, which spares listing thousands for each start.
        let is_same = |last: Recorded| last.version == slots.version && last.rollouts == rollouts;
        if slots.version.is_some() && last.is_some_and(is_same) {
            let holders = slots.taken.iter().map(|slot| &slot.replacement);
            refresh_each(&inventory.replacements, holders.map(Key::cluster).collect()).await?;
        } else {
            inventory.catch_up(&inventory.replacements).await?;
        }
        for slot in &slots.taken {
            self.void_if_unused(slot).await?;
        }

        let running = inventory.running();
        *decision = self.decide(&running);
        if self.refresh_control_plane(decision).await? {
            *decision = self.decide(&running);
        }
        let slot_of = |replacement: &Arc<NodeReplacement>| {
            let known = slots
                .taken
                .iter()
                .find(|slot| slot.uid == uid(&**replacement));
            known
                .filter(|_| replacement.phase() == Phase::InProgress)
                .cloned()
                .unwrap_or_else(|| Slot::for_version_of(replacement))
        };
        let mut taken: Vec<_> = running
            .iter()
            .chain(decision.starts.iter().map(|(replacement, _)| replacement))
            .map(slot_of)
            .collect();
        taken.sort_by(|a, b| a.uid.cmp(&b.uid));
        let version = slots.swap(&self.leases, &taken).await?;

        // Before the first eviction. The taint is only a hint, so a failure is left to the next try.
        if !decision.starts.is_empty() {
            let _ = taints::keep(inventory, &decision.awaiting).await;
        }

        for (replacement, fit) in std::mem::take(&mut decision.starts) {
            let now = Timestamp::now();
            let mut status = opening(&replacement, now);
            note_fit(&mut status, fit.as_ref(), now);
            report(inventory, &replacement, status).await?;
            if let Some(fit @ Verdict::NoFit { .. }) = fit {
                inventory
                    .events
                    .warning(&*replacement, "NoFit", &fit.to_string());
            }
            if replacement.work().is_none() {
                let note = format!("starting on node {}", replacement.spec.node_name);
                inventory.events.normal(&*replacement, "Started", &note);
            }
        }
        let uids = taken.into_iter().map(|slot| slot.uid).collect();
        Ok(Recorded {
            uids,
            version,
            rollouts,
        })
    }

    /// Reads the control-plane nodes from the server if one is to start, and returns whether it did.
    async fn refresh_control_plane(&self, decision: &Decision) -> kube::Result<bool> {
        let nodes = &self.inventory.nodes;
        let mut starting = (decision.starts.iter())
            .filter_map(|(replacement, _)| nodes.get(&Key::cluster(&replacement.spec.node_name)));
        if !starting.any(|node| is_control_plane(&node)) {
            return Ok(false);
        }
        for node in nodes.all().iter().filter(|node| is_control_plane(node)) {
            nodes.refresh(&Key::of(&**node)).await?;
        }
        Ok(true)
    }

    /// Makes sure that nobody starts on a grant whose slot we are about to free.
    async fn void_if_unused(&self, slot: &Slot) -> kube::Result<()> {
        let replacement = self
            .inventory
            .replacements
            .get(&Key::cluster(&slot.replacement));
        let Some(unused) = replacement
            .filter(|found| found.phase() == Phase::New && Slot::for_version_of(found) == *slot)
        else {
            return Ok(());
        };
        // The version in the message makes this a change, whatever the status said.
        let summary = Summary::waiting(
            "WaitingForSlot",
            format!("its start at version {} was interrupted", slot.version),
        );
        report(
            &self.inventory,
            &unused,
            status_saying(&unused, &summary, Timestamp::now()),
        )
        .await
    }

    async fn explain_failure(&self, decision: &Decision, error: &kube::Error) {
        if error.is_refusal() || error.is_not_found() {
            let summary = Summary::stalled(
                "ErrorTakingSlot",
                format!("can't take a slot: {}", error.describe()),
            );
            // The error that this is about is the one to return.
            let _ = self
                .explain(decision.starts.iter().map(|(replacement, _)| {
                    (
                        replacement.clone(),
                        status_saying(replacement, &summary, Timestamp::now()),
                    )
                }))
                .await;
        }
    }

    async fn explain(
        &self,
        waits: impl Iterator<Item = (Arc<NodeReplacement>, NodeReplacementStatus)>,
    ) -> kube::Result<()> {
        let writes: Vec<_> = waits
            .filter(|(replacement, _)| !is_terminating(&**replacement))
            .filter(|(replacement, status)| replacement.status.as_ref() != Some(status))
            .take(EXPLANATIONS_PER_PASS)
            .map(|(replacement, status)| async move {
                report(&self.inventory, &replacement, status).await
            })
            .collect();
        run_all(8, writes).await
    }
}

/// The status of a replacement that starts. The record of an earlier `beforeDrain` Job stays until
/// that Job is deleted.
fn opening(replacement: &NodeReplacement, now: Timestamp) -> NodeReplacementStatus {
    let (stage, summary) = match replacement.spec.procedure.before_drain {
        Some(_) => (
            Stage::Asking,
            Summary::waiting("Asking", "starting the beforeDrain Job"),
        ),
        None => (
            Stage::Draining,
            Summary::waiting("Draining", "cordoning the node"),
        ),
    };
    let earlier = replacement.work().filter(|_| stage == Stage::Asking);
    let work = Work::builder()
        .stage(stage)
        .since(on_the_wire(now))
        .maybe_before_drain(earlier.and_then(|work| work.before_drain.clone()))
        .maybe_ask_again_at(earlier.and_then(|work| work.ask_again_at.clone()));
    let mut status = status_saying(replacement, &summary, now);
    (status.phase, status.work) = (Phase::InProgress, Some(work.build()));
    status
}

fn note_fit(status: &mut NodeReplacementStatus, fit: Option<&Verdict>, now: Timestamp) {
    const TYPE: &str = NodeReplacement::CAPACITY_AVAILABLE;
    let Some(fit) = fit else {
        windlass_conditions::remove(&mut status.conditions, TYPE);
        return;
    };
    let update = match fit {
        Verdict::Fits => Update::new(TYPE, Status::True, "Fits"),
        Verdict::NoFit { .. } => Update::new(TYPE, Status::False, "NoFit"),
        Verdict::Unknown { .. } => Update::new(TYPE, Status::Unknown, "NotModelled"),
    };
    windlass_conditions::set(&mut status.conditions, update.message(fit.to_string()), now);
}
