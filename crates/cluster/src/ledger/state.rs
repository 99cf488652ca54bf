//! The records that a ledger holds.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Hosts, Kind};
use crate::{
    ObjectKey,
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
    pub(super) attachments: BTreeMap<Arc<str>, AttachmentRecord>,
    pub(super) classes: BTreeMap<Arc<str>, ClassRecord>,
    pub(super) ingresses: BTreeMap<ObjectKey, IngressRecord>,
    pub(super) seen: [BTreeMap<ObjectKey, Sighting>; Kind::ALL.len()],
    pub(super) listed: BTreeSet<Kind>,
    pub(super) shared: Shared,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Sighting {
    pub(super) uid: Option<Box<str>>,
    /// A relist is under way, and has not come to this object.
    pub(super) awaited: bool,
}

impl Ledger {
    /// An empty ledger.
    pub fn new() -> Self {
        Self::default()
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
