//! What the executor keeps in memory for each owner. Losing it costs a few requests, and no more.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::core::GroupVersionKind;
use parking_lot::{Mutex, RwLock};
use tokio::{sync::OnceCell, time::Instant};
use windlass_runtime::{Cache, Cacheable, Delays, Key};

use crate::{
    Marks, Owner, Verdict,
    failure::{Class, Failure},
    kinds::Watch,
    workload::workloads_of,
};

const TRANSIENT: Delays = Delays::new(Duration::from_millis(50), Duration::from_secs(30));
const REFUSED: Delays = Delays::new(Duration::from_millis(500), Duration::from_mins(2));

/// A step's object is applied at most this often in one [`WINDOW`].
const MAX_APPLIES: u32 = 20;
const WINDOW: Duration = Duration::from_mins(1);

type Listener = Box<dyn Fn(&Owner) + Send + Sync>;

/// Tells the caller that something changed for an owner.
#[derive(Clone, Default)]
pub(crate) struct Waker {
    listeners: Arc<RwLock<Vec<Listener>>>,
    /// The owners that wait on pods, and the workloads of those pods.
    pod_watchers: Arc<Mutex<HashMap<Owner, HashSet<Key>>>>,
}

impl Waker {
    pub(crate) fn add(&self, listener: Listener) {
        self.listeners.write().push(listener);
    }

    fn wake(&self, owner: &Owner) {
        self.listeners
            .read()
            .iter()
            .for_each(|listener| listener(owner));
    }

    pub(crate) fn follow_owners<K: Cacheable>(&self, cache: &Cache<K>, marks: &Marks) {
        let (waker, marks) = (self.clone(), marks.clone());
        cache.on_change(move |before, after| {
            let mut owners: Vec<_> = before
                .into_iter()
                .chain(after)
                .filter_map(|object| marks.owner_of(object))
                .collect();
            owners.dedup();
            for owner in &owners {
                waker.wake(owner);
            }
        });
    }

    pub(crate) fn follow_pods(&self, pods: &Cache<Pod>) {
        let waker = self.clone();
        pods.on_change(move |before, after| {
            let changed: Vec<_> = before
                .into_iter()
                .chain(after)
                .flat_map(workloads_of)
                .collect();
            let watchers = waker.pod_watchers.lock();
            let concerned = watchers
                .iter()
                .filter(|(_, awaited)| changed.iter().any(|workload| awaited.contains(workload)));
            concerned.for_each(|(owner, _)| waker.wake(owner));
        });
    }

    /// Call it before reading the pods, so that no change falls in between.
    pub(crate) fn watch_pods(&self, owner: &Owner, workload: Key) {
        self.pod_watchers
            .lock()
            .entry(owner.clone())
            .or_default()
            .insert(workload);
    }

    pub(crate) fn ignore_pods(&self, owner: &Owner) {
        self.pod_watchers.lock().remove(owner);
    }
}

#[derive(Default)]
pub(crate) struct Memory {
    attempt: String,
    holds: HashMap<String, Hold>,
    /// For each step, when its window began and how many applies it has seen.
    applies: HashMap<String, (Instant, u32)>,
    /// For each step whose object has been ready and no longer is, since when.
    pub(crate) unready_since: HashMap<String, Timestamp>,
    /// For each step whose object must be read to be judged, its `resourceVersion` and how it stood.
    pub(crate) judged: HashMap<String, (Option<String>, Verdict)>,
    pub(crate) watches: HashMap<GroupVersionKind, Arc<OnceCell<Watch>>>,
}

/// A request that failed, and isn't to be made again yet.
struct Hold {
    failure: Failure,
    circumstance: String,
    failures: u32,
    retry_at: Option<Instant>,
}

impl Memory {
    /// A new generation or a retry request ends every hold.
    pub(crate) fn begin(&mut self, attempt: String) {
        if self.attempt != attempt {
            self.attempt = attempt;
            self.holds.clear();
            self.applies.clear();
            self.unready_since.clear();
            self.judged.clear();
        }
    }

    /// The request's last failure, and the time until it may be made again, while that is to come.
    pub(crate) fn held(
        &self,
        request: &str,
        circumstance: &str,
    ) -> Option<(Failure, Option<Duration>)> {
        let hold = self
            .holds
            .get(request)
            .filter(|hold| hold.circumstance == circumstance)?;
        let left = hold
            .retry_at
            .map(|at| at.saturating_duration_since(Instant::now()));
        (left != Some(Duration::ZERO)).then(|| (hold.failure.clone(), left))
    }

    /// Returns the time until the next attempt. An invalid request has none.
    pub(crate) fn hold(
        &mut self,
        request: &str,
        circumstance: &str,
        failure: &Failure,
    ) -> Option<Duration> {
        let earlier = self
            .holds
            .get(request)
            .filter(|hold| hold.failure.class == failure.class);
        let failures = earlier.map_or(1, |hold| hold.failures.saturating_add(1));
        let delay = match failure.class {
            Class::Transient => Some(TRANSIENT.after(failures, &mut rand::rng())),
            Class::Refused => Some(REFUSED.after(failures, &mut rand::rng())),
            Class::Invalid => None,
        };
        let retry_at = delay.map(|delay| Instant::now() + delay);
        self.holds.insert(
            request.into(),
            Hold {
                failure: failure.clone(),
                circumstance: circumstance.into(),
                failures,
                retry_at,
            },
        );
        delay
    }

    pub(crate) fn count_apply(&mut self, step: &str) {
        let fresh = (Instant::now(), 0);
        let window = self.applies.entry(step.into()).or_insert(fresh);
        if window.0.elapsed() >= WINDOW {
            *window = fresh;
        }
        window.1 += 1;
    }

    /// The time until the step's object may be applied again, if it has been applied too often.
    pub(crate) fn pause_after_applies(&self, step: &str) -> Option<Duration> {
        let (began, _) = self
            .applies
            .get(step)
            .filter(|(_, count)| *count >= MAX_APPLIES)?;
        WINDOW.checked_sub(began.elapsed())
    }

    pub(crate) fn release(&mut self, request: &str) {
        self.holds.remove(request);
    }
}
