//! The ledger, and how objects enter and leave it.

mod hosts;
mod reports;
mod tracked;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub(crate) use hosts::{Host, Hosts};
pub use reports::{IngressClassSummary, Totals, Usage};
pub use tracked::{Kind, Tracked};

use crate::{
    ObjectKey, QuantityError,
    drain::HeldDrain,
    lease::HeldLease,
    records::{
        AttachmentRecord, ClaimRecord, ClassRecord, IngressRecord, Shared, SliceRecord,
        VolumeRecord,
    },
};

/// What a cluster has and uses, kept as compact records of the objects that you give it.
///
/// Objects may arrive in any order. Two ledgers are equal if they hold the same records and leases,
/// however they came by them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    pub(crate) hosts: Hosts,
    pub(crate) claims: BTreeMap<ObjectKey, ClaimRecord>,
    pub(crate) volumes: BTreeMap<Arc<str>, VolumeRecord>,
    pub(crate) slices: BTreeMap<ObjectKey, SliceRecord>,
    pub(crate) leases: BTreeMap<String, HeldLease>,
    pub(crate) drains: BTreeMap<String, HeldDrain>,
    attachments: BTreeMap<Arc<str>, AttachmentRecord>,
    classes: BTreeMap<Arc<str>, ClassRecord>,
    ingresses: BTreeMap<ObjectKey, IngressRecord>,
    seen: [BTreeMap<ObjectKey, Sighting>; Kind::ALL.len()],
    listed: BTreeSet<Kind>,
    shared: Shared,
}

#[derive(Clone, Debug, PartialEq)]
struct Sighting {
    uid: Option<Box<str>>,
    /// A relist is under way, and has not come to this object.
    awaited: bool,
}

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
    /// An empty ledger.
    pub fn new() -> Self {
        Self::default()
    }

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

    /// The kinds that have never been listed in full. While there are any, answers may be wrong.
    pub fn unsynced(&self) -> impl Iterator<Item = Kind> {
        Kind::ALL
            .into_iter()
            .filter(|kind| !self.listed.contains(kind))
    }

    pub(crate) fn remove(&mut self, kind: Kind, key: &ObjectKey) {
        self.seen[kind as usize].remove(key);
        match kind {
            Kind::Node => {
                self.hosts.remove_node(&key.name);
                self.leases.retain(|_, held| held.lease.node != key.name);
            }
            Kind::Pod => self.hosts.remove_pod(key),
            Kind::PersistentVolumeClaim => drop(self.claims.remove(key)),
            Kind::PersistentVolume => drop(self.volumes.remove(&key.name)),
            Kind::VolumeAttachment => drop(self.attachments.remove(&key.name)),
            Kind::EndpointSlice => drop(self.slices.remove(key)),
            Kind::IngressClass => drop(self.classes.remove(&key.name)),
            Kind::Ingress => drop(self.ingresses.remove(key)),
        }
    }
}
