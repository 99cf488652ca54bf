//! The last refusal of each object. A change of its spec, or of its namespace's limits, ends the wait.

use std::{collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::{
    api::core::v1::{LimitRange, ResourceQuota},
    jiff::Timestamp,
};
use kube::Resource;
use parking_lot::Mutex;
use windlass_runtime::{Cache, Cacheable, Delays, Key, Manager, Next, Queue, Refusals};

use crate::{error::Error, refusal::Refusal};

/// For causes that we can't watch, such as a webhook, or the server's own lagging view of a quota.
const RETRIES: Delays = Delays::new(Duration::from_millis(250), Duration::from_mins(5));

/// Kept in memory only: after a restart, one request finds it out again.
#[derive(Clone, Default)]
pub(super) struct SharedRefusals(Arc<Mutex<Memory>>);

#[derive(Default)]
struct Memory {
    refusals: Refusals<Key, Circumstances, Refusal>,
    /// Counts the changes of quotas and limit ranges in each namespace that has any.
    limit_changes: HashMap<Option<String>, u64>,
}

/// What a request's fate depends on. It is read before the request, so that no change is missed.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Circumstances {
    spec: (Option<String>, Option<i64>),
    limit_changes: u64,
}

impl Memory {
    fn circumstances(&self, object: &impl Resource) -> Circumstances {
        let meta = object.meta();
        let limit_changes = self
            .limit_changes
            .get(&meta.namespace)
            .copied()
            .unwrap_or(0);
        Circumstances {
            spec: (meta.uid.clone(), meta.generation),
            limit_changes,
        }
    }
}

impl SharedRefusals {
    /// A memory that wakes its objects in `queue` when their namespace's limits change.
    pub(super) fn new(manager: &mut Manager, queue: &Queue<Key>) -> Self {
        let refusals = Self::default();
        refusals.follow(&manager.cache::<ResourceQuota>(), queue.clone());
        refusals.follow(&manager.cache::<LimitRange>(), queue.clone());
        refusals
    }

    fn follow<K: Cacheable>(&self, limits: &Cache<K>, queue: Queue<Key>) {
        let memory = self.0.clone();
        limits.on_change(move |before, after| {
            let namespace = after
                .or(before)
                .and_then(|limit| limit.meta().namespace.clone());
            let mut memory = memory.lock();
            let waiting: Vec<_> = memory
                .refusals
                .requests()
                .filter(|key| key.namespace == namespace)
                .cloned()
                .collect();
            if after.is_none() && waiting.is_empty() {
                memory.limit_changes.remove(&namespace);
            } else {
                *memory.limit_changes.entry(namespace).or_default() += 1;
            }
            for key in waiting {
                queue.push(key);
            }
        });
    }

    /// The object's last refusal, if its spec is still the same.
    pub(super) fn recall(&self, object: &impl Resource) -> (Option<Refusal>, Circumstances) {
        let memory = self.0.lock();
        let (key, present) = (Key::of(object), memory.circumstances(object));
        let is_held = memory
            .refusals
            .holding(&key, &present, Timestamp::now())
            .is_some();
        let last = memory
            .refusals
            .last(&key)
            .filter(|last| last.circumstances.spec == present.spec);
        let refusal = last.map(|last| Refusal {
            holds: is_held || last.error.is_invalid,
            ..last.error.clone()
        });
        (refusal, present)
    }

    pub(super) fn forget(&self, key: &Key) {
        self.0.lock().refusals.forget(key);
    }

    /// Takes in the outcome of an apply, and says when to reconcile again.
    pub(super) fn conclude(
        &self,
        key: &Key,
        (recalled, circumstances): (Option<Refusal>, Circumstances),
        outcome: Result<Option<Duration>, Error>,
    ) -> Result<Next, Error> {
        let (refusals, now) = (&mut self.0.lock().refusals, Timestamp::now());
        match (outcome, recalled) {
            (Err(Error::Refused { refusal, .. }), _) => {
                let delays = (!refusal.is_invalid).then_some(RETRIES);
                refusals.record(key.clone(), circumstances, refusal, delays, now);
                // At once, to report it.
                Ok(Next::After(Duration::ZERO))
            }
            (Err(error), _) => Err(error),
            (Ok(recheck), Some(refusal)) if refusal.holds => {
                let retry = refusals.last(key).and_then(|last| last.retry_after(now));
                Ok(recheck.into_iter().chain(retry).min().into())
            }
            (Ok(recheck), recalled) => {
                refusals.forget(key);
                Ok(recalled.map(|_| Duration::ZERO).or(recheck).into())
            }
        }
    }
}
