//! Tells the caller that something changed for an owner.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};
use windlass_runtime::{Cache, Cacheable, Key};

use crate::marks::{Marks, Owner};

type Listener = Box<dyn Fn(&Owner) + Send + Sync>;

/// Something that an owner waits on, and that doesn't name it.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Interest {
    /// The pods of the workloads with this key, and the Events about them.
    Pods(Key),
    /// An object, by its kind and key.
    Object(String, Key),
}

#[derive(Clone, Default)]
pub(crate) struct Waker {
    listeners: Arc<RwLock<Vec<Listener>>>,
    interests: Arc<Mutex<HashMap<Owner, HashSet<Interest>>>>,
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

    /// Wakes the owners that have one of the interests that `touched` gives for a changed object.
    pub(crate) fn follow<K: Cacheable>(
        &self,
        cache: &Cache<K>,
        touched: impl Fn(&K) -> Vec<Interest> + Send + Sync + 'static,
    ) {
        let waker = self.clone();
        cache.on_change(move |before, after| {
            let changed: Vec<_> = before.into_iter().chain(after).flat_map(&touched).collect();
            let interests = waker.interests.lock();
            let concerned = interests
                .iter()
                .filter(|(_, own)| changed.iter().any(|interest| own.contains(interest)));
            concerned.for_each(|(owner, _)| waker.wake(owner));
        });
    }

    /// Call it before reading the cache, so that no change falls in between.
    pub(crate) fn note(&self, owner: &Owner, interest: Interest) {
        self.interests
            .lock()
            .entry(owner.clone())
            .or_default()
            .insert(interest);
    }

    pub(crate) fn forget(&self, owner: &Owner) {
        self.interests.lock().remove(owner);
    }
}
