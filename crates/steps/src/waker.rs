//! Tells the caller that something changed for an owner.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use k8s_openapi::api::core::v1::Pod;
use parking_lot::{Mutex, RwLock};
use windlass_runtime::{Cache, Cacheable, Key};

use crate::{
    marks::{Marks, Owner},
    workload::workloads_of,
};

type Listener = Box<dyn Fn(&Owner) + Send + Sync>;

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
