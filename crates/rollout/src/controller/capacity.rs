//! Whether a node's pods would fit elsewhere, beside those of the drains in progress.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use windlass_api::navarchos::{NodeReplacement, WorkloadRecord};
use windlass_cluster::{Drain, Ledger, Totals, Tracked, Verdict};
use windlass_health::{meta::uid, pod::node_name};
use windlass_runtime::{Cache, Cacheable, Key};

use super::inventory::Inventory;
use crate::{
    objects::borrowed,
    selection::{drain_options, ledger_drain},
};

pub(super) struct Capacity {
    ledger: Mutex<Ledger>,
    /// Whether the next change of the ledger is to wake the dispatcher.
    is_awaited: AtomicBool,
}

/// One round of questions. The room of the drains in progress is held from the first on.
pub(super) struct Round<'a> {
    capacity: &'a Capacity,
    inventory: &'a Inventory,
    unheld: Option<&'a [Arc<NodeReplacement>]>,
}

impl Capacity {
    /// A ledger that the shared caches feed, so it needs no watch of its own.
    pub(super) fn new(
        inventory: &Inventory,
        wake: impl Fn() + Clone + Send + Sync + 'static,
    ) -> Arc<Self> {
        let capacity = Arc::new(Self {
            ledger: Mutex::default(),
            is_awaited: AtomicBool::default(),
        });
        capacity.follow(&inventory.nodes, wake.clone());
        capacity.follow(&inventory.pods, wake.clone());
        capacity.follow(&inventory.claims, wake.clone());
        capacity.follow(&inventory.volumes, wake);
        capacity
    }

    fn follow<K: Tracked + Cacheable>(
        self: &Arc<Self>,
        cache: &Cache<K>,
        wake: impl Fn() + Send + Sync + 'static,
    ) {
        let (capacity, latest) = (self.clone(), cache.clone());
        cache.on_change(move |before, after| {
            let Some(key) = after.or(before).map(Key::of) else {
                return;
            };
            let mut ledger = capacity.ledger.lock();
            // A write's answer and a watch's event can overtake each other on the way here.
            match (latest.get(&key), before) {
                (Some(object), _) => {
                    if let Err(error) = ledger.set(&*object) {
                        tracing::warn!(%error, "the ledger passed over an object");
                    }
                }
                (None, Some(gone)) => ledger.delete(gone),
                (None, None) => {}
            }
            if capacity.is_awaited.swap(false, Ordering::SeqCst) {
                wake();
            }
        });
    }

    pub(super) fn round<'a>(
        &'a self,
        inventory: &'a Inventory,
        running: &'a [Arc<NodeReplacement>],
    ) -> Round<'a> {
        Round {
            capacity: self,
            inventory,
            unheld: Some(running),
        }
    }

    pub(super) fn movable_pods_on(&self, node: &str) -> usize {
        self.ledger.lock().movable_pods_on(node)
    }

    pub(super) fn totals(&self) -> Totals {
        self.ledger.lock().totals()
    }

    pub(super) fn stop_waking(&self) {
        self.is_awaited.store(false, Ordering::SeqCst);
    }
}

impl Round<'_> {
    /// Plans the replacement's drain, and holds its room unless `must_fit` and it doesn't.
    pub(super) fn reserve(
        &mut self,
        replacement: &NodeReplacement,
        must_fit: bool,
    ) -> Option<Verdict> {
        let mut ledger = self.capacity.ledger.lock();
        if let Some(running) = self.unheld.take() {
            self.hold_running(&mut ledger, running);
        }
        let drain = self.drain_of(replacement);
        if must_fit {
            let verdict = ledger.plan_drain(&drain).map(|plan| plan.verdict).ok();
            if matches!(verdict, None | Some(Verdict::NoFit { .. })) {
                self.capacity.is_awaited.store(true, Ordering::SeqCst);
                return verdict;
            }
        }
        ledger
            .hold_drain(uid(replacement), &drain)
            .map(|plan| plan.verdict)
            .ok()
    }

    /// Makes the holds those of the running drains. A new leader starts with none, and so rebuilds all.
    fn hold_running(&self, ledger: &mut Ledger, running: &[Arc<NodeReplacement>]) {
        let held: Vec<_> = ledger
            .held_drains()
            .map(|(key, _)| key.to_owned())
            .collect();
        for key in held.iter().filter(|key| {
            running
                .iter()
                .all(|replacement| uid(&**replacement) != *key)
        }) {
            ledger.release_drain(key);
        }
        for replacement in running {
            let (key, work) = (uid(&**replacement), replacement.work());
            if work.is_some_and(|work| work.reopened) {
                ledger.release_drain(key);
            // Between its eviction and its successor's binding, only the earlier hold counts a pod.
            } else if !held.iter().any(|held| held == key)
                || work
                    .iter()
                    .flat_map(|work| &work.workloads)
                    .all(|workload| self.has_landed(workload))
            {
                // It fails for a node that is gone, which needs no room.
                let _ = ledger.hold_drain(key, &self.drain_of(replacement));
            }
        }
    }

    fn has_landed(&self, workload: &WorkloadRecord) -> bool {
        let standing = self.inventory.workloads.standing(workload);
        standing
            .pods
            .iter()
            .filter_map(|pod| node_name(pod))
            .count()
            >= workload.ready.min(standing.desired) as usize
    }

    fn drain_of(&self, replacement: &NodeReplacement) -> Drain {
        let node = &replacement.spec.node_name;
        let pods = self.inventory.pods_by_node.get(node);
        ledger_drain(
            [node],
            &borrowed(&pods),
            &drain_options(&replacement.spec.procedure.drain),
            Timestamp::now(),
        )
    }
}
