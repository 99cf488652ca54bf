//! The kinds that the ledger tracks.

use std::fmt;

/// A kind of object that the ledger tracks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each has the name of its Kubernetes kind")]
pub enum Kind {
    Node,
    Pod,
    PersistentVolumeClaim,
    PersistentVolume,
    VolumeAttachment,
    EndpointSlice,
    IngressClass,
    Ingress,
}

impl Kind {
    pub(super) const ALL: [Self; 8] = [
        Self::Node,
        Self::Pod,
        Self::PersistentVolumeClaim,
        Self::PersistentVolume,
        Self::VolumeAttachment,
        Self::EndpointSlice,
        Self::IngressClass,
        Self::Ingress,
    ];
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
