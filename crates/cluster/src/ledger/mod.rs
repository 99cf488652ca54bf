//! The ledger, and how objects enter and leave it.

mod hosts;
mod kind;
mod reports;
mod state;
mod tracked;

pub(crate) use hosts::{Host, Hosts};
pub use kind::Kind;
pub use reports::{IngressClassSummary, Totals, Usage};
pub use state::Ledger;
use state::Sighting;
pub use tracked::Tracked;

use crate::{ObjectKey, QuantityError};

/// An object that the ledger can't read. The API server accepts no such object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidObject {
    /// The object has no name.
    #[error("a {0} has no name")]
    Unnamed(Kind),
    /// The object holds a bad quantity.
    #[error("{kind} {key} holds a bad quantity")]
    #[non_exhaustive]
    Quantity {
        /// The object's kind.
        kind: Kind,
        /// The object's name.
        key: ObjectKey,
        /// What is wrong with the quantity.
        source: QuantityError,
    },
}

impl Ledger {
    /// Adds an object, or replaces the one of that name.
    ///
    /// # Errors
    ///
    /// If the object can't be read. Its previous record, if any, stays.
    pub fn set<K: Tracked>(&mut self, object: &K) -> Result<(), InvalidObject> {
        let metadata = object.meta();
        let name = metadata
            .name
            .as_deref()
            .filter(|name| !name.is_empty())
            .ok_or(InvalidObject::Unnamed(K::KIND))?;
        let key = ObjectKey {
            namespace: self
                .shared
                .strings
                .share(metadata.namespace.as_deref().unwrap_or_default()),
            name: name.into(),
        };
        // Maps keep an entry's first key, so reusing it avoids a second copy of the name.
        let seen = &mut self.seen[K::KIND as usize];
        let key = seen
            .get_key_value(&key)
            .map_or(key, |(known, _)| known.clone());
        seen.insert(
            key.clone(),
            Sighting {
                uid: metadata.uid.as_deref().map(Box::from),
                awaited: false,
            },
        );
        object
            .record(key.clone(), self)
            .map_err(|source| InvalidObject::Quantity {
                kind: K::KIND,
                key,
                source,
            })
    }

    /// Removes an object, unless a namesake with another UID has taken its place.
    ///
    /// The leases on a node end with it.
    pub fn delete<K: Tracked>(&mut self, object: &K) {
        let key = ObjectKey::of(object.meta());
        let known = self.seen[K::KIND as usize]
            .get(&key)
            .and_then(|sighting| sighting.uid.as_deref());
        if known
            .zip(object.meta().uid.as_deref())
            .is_none_or(|(known, deleted)| known == deleted)
        {
            self.remove(K::KIND, &key);
        }
    }

    /// Starts a full list of one kind, to be fed through [`set`](Self::set) one object at a time.
    ///
    /// The old records keep counting until [`finish_relist`](Self::finish_relist). A list that
    /// breaks off is simply begun again.
    pub fn begin_relist<K: Tracked>(&mut self) {
        for sighting in self.seen[K::KIND as usize].values_mut() {
            sighting.awaited = true;
        }
    }

    /// Drops the objects of one kind that weren't set since [`begin_relist`](Self::begin_relist), and
    /// marks the kind as synced.
    pub fn finish_relist<K: Tracked>(&mut self) {
        let seen = self.seen[K::KIND as usize].iter();
        let gone: Vec<_> = seen
            .filter(|(_, sighting)| sighting.awaited)
            .map(|(key, _)| key.clone())
            .collect();
        for key in gone {
            self.remove(K::KIND, &key);
        }
        self.listed.insert(K::KIND);
    }

    /// Replaces all objects of one kind.
    ///
    /// # Errors
    ///
    /// For the first object that can't be read. The others are set all the same.
    pub fn relist<'a, K: Tracked + 'a>(
        &mut self,
        objects: impl IntoIterator<Item = &'a K>,
    ) -> Result<(), InvalidObject> {
        self.begin_relist::<K>();
        let mut outcome = Ok(());
        for object in objects {
            outcome = outcome.and(self.set(object));
        }
        self.finish_relist::<K>();
        outcome
    }
}
