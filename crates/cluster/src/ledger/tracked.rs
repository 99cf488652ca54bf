//! How each kind of object is recorded.

use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod},
    discovery::v1::EndpointSlice,
    networking::v1::{Ingress, IngressClass},
    storage::v1::VolumeAttachment,
};

use super::{Kind, Ledger};
use crate::{
    ObjectKey, QuantityError,
    records::{
        AttachmentRecord, ClaimRecord, ClassRecord, IngressRecord, NodeRecord, PodRecord,
        SliceRecord, VolumeRecord,
    },
};

/// A type of object that a [`Ledger`] takes: one for each [`Kind`]. It can't be implemented elsewhere.
pub trait Tracked: kube::Resource<DynamicType = ()> + sealed::Record {
    /// The kind.
    const KIND: Kind;
}

mod sealed {
    pub trait Record {
        fn record(
            &self,
            key: crate::ObjectKey,
            ledger: &mut crate::Ledger,
        ) -> Result<(), crate::QuantityError>;
    }
}
use sealed::Record;
use windlass_health::pod;

macro_rules! kinds {
    ($($kind:ident),+) => {
        $(impl Tracked for $kind {
            const KIND: Kind = Kind::$kind;
        })+
    };
}

kinds!(
    Node,
    Pod,
    PersistentVolumeClaim,
    PersistentVolume,
    VolumeAttachment,
    EndpointSlice,
    IngressClass,
    Ingress
);

impl Record for Node {
    fn record(&self, key: ObjectKey, ledger: &mut Ledger) -> Result<(), QuantityError> {
        ledger
            .hosts
            .set_node(key.name, NodeRecord::of(self, &mut ledger.shared)?);
        Ok(())
    }
}

impl Record for Pod {
    fn record(&self, key: ObjectKey, ledger: &mut Ledger) -> Result<(), QuantityError> {
        // A pod holds room from its binding until it has ended, also while it terminates.
        match pod::node_name(self).filter(|_| !pod::has_finished(self)) {
            Some(node) => {
                let record = PodRecord::of(key, self, &mut ledger.shared)?;
                ledger
                    .hosts
                    .set_pod(ledger.shared.strings.share(node), Arc::new(record));
            }
            None => ledger.hosts.remove_pod(&key),
        }
        Ok(())
    }
}

impl Record for PersistentVolumeClaim {
    fn record(&self, key: ObjectKey, ledger: &mut Ledger) -> Result<(), QuantityError> {
        ledger.claims.insert(key, ClaimRecord::of(self));
        Ok(())
    }
}

impl Record for PersistentVolume {
    fn record(&self, key: ObjectKey, ledger: &mut Ledger) -> Result<(), QuantityError> {
        ledger.volumes.insert(key.name, VolumeRecord::of(self)?);
        Ok(())
    }
}

impl Record for VolumeAttachment {
    fn record(&self, key: ObjectKey, ledger: &mut Ledger) -> Result<(), QuantityError> {
        ledger
            .attachments
            .insert(key.name, AttachmentRecord::of(self, &mut ledger.shared));
        Ok(())
    }
}

impl Record for EndpointSlice {
    fn record(&self, key: ObjectKey, ledger: &mut Ledger) -> Result<(), QuantityError> {
        let record = SliceRecord::of(&key, self);
        ledger.slices.insert(key, record);
        Ok(())
    }
}

impl Record for IngressClass {
    fn record(&self, key: ObjectKey, ledger: &mut Ledger) -> Result<(), QuantityError> {
        ledger.classes.insert(key.name, ClassRecord::of(self));
        Ok(())
    }
}

impl Record for Ingress {
    fn record(&self, key: ObjectKey, ledger: &mut Ledger) -> Result<(), QuantityError> {
        let record = IngressRecord::of(&key, self);
        ledger.ingresses.insert(key, record);
        Ok(())
    }
}
