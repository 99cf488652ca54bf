//! Decides which keys of a queue may start, so that reconciles that hang don't block the others.
//!
//! A reconcile holds one of [`SLOTS`] until it ends or is overdue. An overdue one runs on without a
//! slot, and counts only towards the wider limits.

use std::{
    any::Any,
    collections::{HashMap, HashSet},
    hash::Hash,
    time::Duration,
};

use tokio::time::Instant;

use crate::{Key, pulse::Pulse};

const SLOTS: usize = 32;
const MAX_RUNNING: usize = 256;
const MAX_PER_NAMESPACE: usize = 192;

/// A key whose last reconcile was overdue starts only while fewer than this many run. The rest of the
/// room is kept for keys that may be healthy.
const MAX_FOR_SLOW_KEYS: usize = 128;

/// A reconcile is overdue after this long without an answer from the server.
const OVERDUE: Duration = Duration::from_secs(1);

/// One that gets answers is overdue after this long, so that a few large ones don't hold up the rest.
const LONGEST_TURN: Duration = Duration::from_secs(10);

/// If all slots are taken and none has an answer for this long, their reconciles are overdue too. A
/// server that is merely busy keeps answering some of them, and so gets no more requests at once.
const STALL: Duration = Duration::from_millis(100);

/// A server that got 32 requests at once may answer none for a while, and more would slow it further.
/// So each stall doubles the wait for the next, until there has been none for this long.
const CALM: Duration = Duration::from_secs(10);

pub(crate) struct Slots<T> {
    /// When each running reconcile started.
    running: HashMap<T, Instant>,
    with_slot: HashMap<T, Pulse>,
    by_namespace: HashMap<String, usize>,
    slow: HashSet<T>,
    /// When the last stall was, and how long the next takes.
    last_stall: Option<(Instant, Duration)>,
}

fn namespace(key: &dyn Any) -> Option<&String> {
    key.downcast_ref::<Key>()?.namespace.as_ref()
}

impl<T: Clone + Eq + Hash + 'static> Slots<T> {
    pub(crate) fn new() -> Self {
        Self {
            running: HashMap::new(),
            with_slot: HashMap::new(),
            by_namespace: HashMap::new(),
            slow: HashSet::new(),
            last_stall: None,
        }
    }

    pub(crate) fn admits(&self, key: &T) -> bool {
        let limit = || {
            if self.slow.contains(key) {
                MAX_FOR_SLOW_KEYS
            } else {
                MAX_RUNNING
            }
        };
        let neighbours = || namespace(key).and_then(|name| self.by_namespace.get(name));
        self.with_slot.len() < SLOTS
            && !self.running.contains_key(key)
            && self.running.len() < limit()
            && neighbours().is_none_or(|&count| count < MAX_PER_NAMESPACE)
    }

    pub(crate) fn start(&mut self, key: T, now: Instant) -> Pulse {
        if let Some(name) = namespace(&key) {
            *self.by_namespace.entry(name.clone()).or_default() += 1;
        }
        self.free_overdue(now);
        let pulse = Pulse::new(now);
        self.with_slot.insert(key.clone(), pulse.clone());
        self.running.insert(key, now);
        pulse
    }

    fn free_overdue(&mut self, now: Instant) {
        self.with_slot.retain(|key, pulse| {
            now < pulse.last() + OVERDUE && now < self.running[key] + LONGEST_TURN
        });
    }

    pub(crate) fn finish(&mut self, key: &T, now: Instant) {
        if let Some(count) = namespace(key).and_then(|name| self.by_namespace.get_mut(name)) {
            *count -= 1;
            self.by_namespace.retain(|_, count| *count > 0);
        }
        self.with_slot.remove(key);
        if self
            .running
            .remove(key)
            .is_some_and(|started| now >= started + OVERDUE)
        {
            self.slow.insert(key.clone());
        } else {
            self.slow.remove(key);
        }
    }

    /// When to call [`review`](Self::review), unless a reconcile ends before.
    pub(crate) fn stalls_at(&self) -> Option<Instant> {
        let last_answer = self.with_slot.values().map(Pulse::last).max()?;
        (self.with_slot.len() >= SLOTS).then(|| last_answer + self.patience(last_answer))
    }

    fn patience(&self, now: Instant) -> Duration {
        let recent = self.last_stall.filter(|(at, _)| now < *at + CALM);
        recent.map_or(STALL, |(_, patience)| patience)
    }

    pub(crate) fn review(&mut self, now: Instant) {
        if self.stalls_at().is_some_and(|at| at <= now) {
            self.with_slot.clear();
            self.last_stall = Some((now, OVERDUE.min(2 * self.patience(now))));
        }
        self.free_overdue(now);
    }
}
