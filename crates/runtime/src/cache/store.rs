//! What a cache knows, as a synchronous state machine.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use kube::Resource;
use serde::de::DeserializeOwned;

use super::held::{Dictionary, Held};
use crate::{Key, Namespaces, view::Encoder};

pub(super) type IndexFn<K> = Box<dyn Fn(&K) -> Vec<String> + Send + Sync>;

/// An object's key is kept once. Copies of it in each index add up, with many pods.
type SharedKey = Arc<Key>;
type KeysByTerm = HashMap<String, BTreeSet<SharedKey>>;

/// An object before and after a change in what readers see.
pub(super) type Change<K> = (Option<Held<K>>, Option<Held<K>>);

/// The objects that the watch has delivered, overlaid with answers that it hasn't caught up with.
pub(super) struct Store<K> {
    watched: HashMap<SharedKey, Held<K>>,
    ahead: HashMap<SharedKey, Ahead<K>>,
    feeds: Vec<Feed<K>>,
    indexes: Vec<(IndexFn<K>, KeysByTerm)>,
    changes: Vec<Change<K>>,
    pub(super) encoder: Option<Encoder<K>>,
    dictionary: Dictionary,
}

/// The state of one watch. Those of different namespaces lag and list independently.
struct Feed<K> {
    namespace: Option<String>,
    /// The newest version that the watch has delivered. Versions of one kind are ordered.
    progress: u64,
    /// Counts lists, to tell whether an answer came before or after the running one began.
    epoch: u64,
    listing: HashMap<SharedKey, Held<K>>,
}

impl<K> Feed<K> {
    fn covers(&self, key: &Key) -> bool {
        self.namespace.is_none() || self.namespace == key.namespace
    }
}

struct Ahead<K> {
    /// Packed like the rest: while a watch lags, hundreds of objects can be ahead of it.
    object: Held<K>,
    uid: Option<String>,
    /// Parsed once, since each watch event compares it.
    version: Option<u64>,
    is_gone: bool,
    epoch: u64,
}

fn version(object: &impl Resource) -> Option<u64> {
    object.meta().resource_version.as_ref()?.parse().ok()
}

fn same_object<K: Resource>(a: &K, b: &K) -> bool {
    a.meta().uid == b.meta().uid
}

impl<K: Resource + DeserializeOwned> Store<K> {
    /// A store with a feed for each of [`Namespaces::each`], numbered in that order.
    pub(super) fn new(namespaces: &Namespaces) -> Self {
        let feeds = namespaces.each().map(|namespace| Feed {
            namespace: namespace.map(Into::into),
            progress: 0,
            epoch: 0,
            listing: HashMap::new(),
        });
        Self {
            watched: HashMap::new(),
            ahead: HashMap::new(),
            feeds: feeds.collect(),
            indexes: Vec::new(),
            changes: Vec::new(),
            encoder: None,
            dictionary: Dictionary::new(),
        }
    }

    pub(super) fn get(&self, key: &Key) -> Option<Arc<K>> {
        Some(self.held(key)?.open())
    }

    fn feed_of(&self, key: &Key) -> Option<&Feed<K>> {
        self.feeds.iter().find(|feed| feed.covers(key))
    }

    fn held(&self, key: &Key) -> Option<Held<K>> {
        match self.ahead.get(key) {
            Some(ahead) => (!ahead.is_gone).then(|| ahead.object.clone()),
            None => self.watched.get(key).cloned(),
        }
    }

    fn share(&self, key: &Key) -> SharedKey {
        let watched = self.watched.get_key_value(key).map(|(key, _)| key);
        let known = watched.or_else(|| Some(self.ahead.get_key_value(key)?.0));
        known.map_or_else(|| Arc::new(key.clone()), Arc::clone)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Held<K>> {
        let only_ahead = self
            .ahead
            .keys()
            .filter(|&key| !self.watched.contains_key(key));
        self.watched
            .keys()
            .chain(only_ahead)
            .filter_map(|key| self.held(key))
    }

    pub(super) fn add_index(&mut self, terms: IndexFn<K>) -> usize {
        let mut index = KeysByTerm::new();
        for object in self.all().map(|held| held.open()) {
            let key = self.share(&Key::of(&*object));
            for term in terms(&object) {
                index.entry(term).or_default().insert(key.clone());
            }
        }
        self.indexes.push((terms, index));
        self.indexes.len() - 1
    }

    pub(super) fn look_up(&self, index: usize, term: &str) -> Vec<Arc<K>> {
        self.under(index, term).collect()
    }

    pub(super) fn under(&self, index: usize, term: &str) -> impl Iterator<Item = Arc<K>> {
        let keys = self.indexes[index].1.get(term).into_iter().flatten();
        keys.filter_map(|key| self.get(key))
    }

    pub(super) fn take_changes(&mut self) -> Vec<Change<K>> {
        std::mem::take(&mut self.changes)
    }

    /// The watch delivered an object.
    pub(super) fn apply(&mut self, feed: usize, object: Arc<K>) {
        let reached = version(&*object);
        self.edit(&Key::of(&*object), |store, key| {
            let held = Held::new(object, store.encoder, &store.dictionary);
            store.watched.insert(key.clone(), held);
        });
        self.advance(feed, reached);
    }

    /// The watch delivered a deletion.
    pub(super) fn delete(&mut self, feed: usize, object: &impl Resource) {
        self.edit(&Key::of(object), |store, key| {
            store.watched.remove(key);
            if store
                .ahead
                .get(key)
                .is_some_and(|a| a.is_gone && a.uid == object.meta().uid)
            {
                store.ahead.remove(key);
            }
        });
        self.advance(feed, version(object));
    }

    pub(super) fn begin_list(&mut self, feed: usize) {
        self.feeds[feed].epoch += 1;
        self.feeds[feed].listing.clear();
    }

    pub(super) fn list(&mut self, feed: usize, object: Arc<K>) {
        let key = self.share(&Key::of(&*object));
        // Sharing unchanged objects keeps a relist from doubling the memory.
        let known = self
            .watched
            .get(&key)
            .filter(|known| known.resource_version() == object.meta().resource_version.as_deref());
        let held = known
            .cloned()
            .unwrap_or_else(|| Held::new(object, self.encoder, &self.dictionary));
        self.feeds[feed].listing.insert(key, held);
    }

    /// Replaces the content with what was listed, dropping what was deleted meanwhile.
    pub(super) fn end_list(&mut self, feed: usize) {
        let mut listed = std::mem::take(&mut self.feeds[feed].listing);
        // Not the larger of old and new: after a restore from backup, versions start again lower.
        self.feeds[feed].progress = listed
            .values()
            .filter_map(|held| held.resource_version()?.parse().ok())
            .max()
            .unwrap_or(0);
        let keys: BTreeSet<_> = listed
            .keys()
            .chain(self.watched.keys())
            .chain(self.ahead.keys())
            .filter(|key| self.feeds[feed].covers(key))
            .cloned()
            .collect();
        for key in keys {
            self.edit(&key, |store, key| {
                let listed = listed.remove(key);
                let still_ahead = store.ahead.get(key).is_some_and(|ahead| {
                    let unconfirmed = if ahead.is_gone {
                        listed
                            .as_ref()
                            .is_some_and(|listed| listed.open().meta().uid == ahead.uid)
                    } else {
                        ahead.version > Some(store.feeds[feed].progress)
                    };
                    ahead.epoch == store.feeds[feed].epoch && unconfirmed
                });
                if !still_ahead {
                    store.ahead.remove(key);
                }
                match listed {
                    Some(object) => store.watched.insert(key.clone(), object),
                    None => store.watched.remove(key),
                };
            });
        }
    }

    /// The server answered a request with this object.
    pub(super) fn record(&mut self, object: Arc<K>) {
        let key = Key::of(&*object);
        let superseded = self.ahead.get(&key).is_some_and(|ahead| {
            ahead.version >= version(&*object) || (ahead.is_gone && ahead.uid == object.meta().uid)
        });
        let is_ahead =
            (self.feed_of(&key)).is_some_and(|feed| version(&*object) > Some(feed.progress));
        if is_ahead && !superseded {
            self.overlay(&key, object, false);
        }
    }

    /// The server said that this object no longer exists.
    pub(super) fn record_gone(&mut self, gone: &K) {
        let key = Key::of(gone);
        // If we don't show it, its deletion may have been delivered, and nothing would lift the mark.
        if let Some(object) = self.get(&key).filter(|shown| same_object(&**shown, gone)) {
            self.overlay(&key, object, true);
        }
    }

    /// The server answered with a version that the selector doesn't match. Unlike a deleted object, it
    /// can match again, so it is hidden only if the cache still shows an older version.
    pub(super) fn record_unselected(&mut self, object: &K) {
        let shown = self.get(&Key::of(object));
        if shown.is_some_and(|shown| version(&*shown) < version(object)) {
            self.record_gone(object);
        }
    }

    fn overlay(&mut self, key: &Key, object: Arc<K>, is_gone: bool) {
        let epoch = self.feed_of(key).map_or(0, |feed| feed.epoch);
        let ahead = Ahead {
            uid: object.meta().uid.clone(),
            version: version(&*object),
            object: Held::new(object, self.encoder, &self.dictionary),
            is_gone,
            epoch,
        };
        self.edit(key, |store, key| {
            drop(store.ahead.insert(key.clone(), ahead));
        });
    }

    fn advance(&mut self, feed: usize, reached: Option<u64>) {
        let feed = &mut self.feeds[feed];
        feed.progress = feed.progress.max(reached.unwrap_or(0));
        let caught_up = self.ahead.iter().filter(|(key, ahead)| {
            feed.covers(key) && !ahead.is_gone && ahead.version <= Some(feed.progress)
        });
        for key in caught_up.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.edit(&key, |store, key| drop(store.ahead.remove(key)));
        }
    }

    /// Runs an edit of one key, and brings the indexes and the list of changes up to date.
    fn edit(&mut self, key: &Key, edit: impl FnOnce(&mut Self, &SharedKey)) {
        let key = &self.share(key);
        let before = self.held(key);
        edit(self, key);
        let after = self.held(key);
        let [old_stamp, new_stamp] =
            [&before, &after].map(|held| held.as_ref().map(Held::resource_version));
        if old_stamp == new_stamp {
            return;
        }
        let [old, new] = [&before, &after].map(|held| held.as_ref().map(Held::open));
        for (terms, index) in &mut self.indexes {
            for term in old.as_deref().map(&*terms).unwrap_or_default() {
                if index
                    .get_mut(&term)
                    .is_some_and(|keys| keys.remove(key) && keys.is_empty())
                {
                    index.remove(&term);
                }
            }
            for term in new.as_deref().map(&*terms).unwrap_or_default() {
                index.entry(term).or_default().insert(key.clone());
            }
        }
        self.changes.push((before, after));
    }
}

#[cfg(test)]
mod tests;
