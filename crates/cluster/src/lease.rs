//! Setting room aside for pods and volumes that don't exist yet.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::core::Selector;
use windlass_health::pod::node_name;

use crate::{
    ObjectKey, Quantity, QuantityError, Refusal, Resource, Resources, Unmodelled,
    records::{Demand, PodRecord, Requirement, Shared},
};

/// The room that a lease asks for, and where it may be.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct LeaseRequest {
    pod: PodRecord,
    node: Option<String>,
}

impl LeaseRequest {
    /// A pod slot on a node that is ready, untainted and not cordoned.
    pub fn pod() -> Self {
        Self::volume(Quantity::ZERO).resource(&Resource::Pods, Quantity::from_units(1))
    }

    /// Space on a node's own disk, counted against its allocatable `ephemeral-storage`. It takes no
    /// pod slot.
    pub fn volume(storage: Quantity) -> Self {
        Self {
            pod: PodRecord::default(),
            node: None,
        }
        .storage(storage)
    }

    /// Room for this pod, with all its requests and constraints.
    ///
    /// # Errors
    ///
    /// If the pod holds a bad quantity.
    pub fn for_pod(pod: &Pod) -> Result<Self, QuantityError> {
        Ok(Self {
            pod: PodRecord::of(ObjectKey::of(&pod.metadata), pod, &mut Shared::default())?,
            node: node_name(pod).map(String::from),
        })
    }

    /// A [volume](Self::volume) of the size that this claim requests, on the node that the scheduler
    /// selected for it, if it has.
    ///
    /// # Errors
    ///
    /// If the claim holds a bad quantity.
    pub fn for_claim(claim: &PersistentVolumeClaim) -> Result<Self, QuantityError> {
        let size = claim
            .spec
            .as_ref()
            .and_then(|spec| spec.resources.as_ref()?.requests.as_ref()?.get("storage"));
        let annotations = claim.metadata.annotations.as_ref();
        Ok(Self {
            node: annotations
                .and_then(|all| all.get("volume.kubernetes.io/selected-node"))
                .cloned(),
            ..Self::volume(size.map(Quantity::amount).transpose()?.unwrap_or_default())
        })
    }

    /// Accepts this node only.
    pub fn node(mut self, name: impl Into<String>) -> Self {
        self.node = Some(name.into());
        self
    }

    /// Accepts only nodes with these labels, on top of any earlier selector.
    pub fn selector(mut self, selector: Selector) -> Self {
        Arc::make_mut(&mut self.pod.needs)
            .node_selector
            .extend(selector.into_iter().map(Requirement::from));
        self
    }

    /// Sets the CPU.
    pub fn cpu(self, amount: Quantity) -> Self {
        self.resource(&Resource::Cpu, amount)
    }

    /// Sets the memory.
    pub fn memory(self, amount: Quantity) -> Self {
        self.resource(&Resource::Memory, amount)
    }

    /// Sets the space on the node's own disk.
    pub fn storage(self, amount: Quantity) -> Self {
        self.resource(&Resource::Storage, amount)
    }

    /// Sets the amount of any resource.
    pub fn resource(mut self, resource: &Resource, amount: Quantity) -> Self {
        let requests = &mut Arc::make_mut(&mut self.pod.needs).requests;
        requests.set(resource, amount);
        *requests = std::mem::take(requests).rounded();
        self
    }

    /// The amounts asked for, rounded as the scheduler rounds them.
    pub fn resources(&self) -> &Resources {
        &self.pod.needs.requests
    }

    pub(crate) fn demand(&self) -> Demand<'_> {
        Demand {
            pod: &self.pod,
            node: self.node.as_deref(),
        }
    }
}

/// Room that has been set aside. Dropping this doesn't release it: [`Ledger::release`](crate::Ledger::release) does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lease {
    /// The caller's name for the lease.
    pub key: String,
    /// The node that has the room.
    pub node: Arc<str>,
    /// A constraint of the request that wasn't checked.
    pub unmodelled: Option<Unmodelled>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HeldLease {
    pub(crate) lease: Lease,
    pub(crate) request: LeaseRequest,
}

/// Why a lease wasn't granted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LeaseError {
    /// No node has room.
    #[error("lease {key} fits on no node: {refusal}")]
    #[non_exhaustive]
    Refused {
        /// The lease that didn't fit.
        key: String,
        /// Each node's reason.
        refusal: Refusal,
    },
    /// The key already stands for another request.
    #[error("lease {key} is already held for a different request: release it first")]
    #[non_exhaustive]
    KeyInUse {
        /// The key.
        key: String,
    },
    /// The request is for a negative amount.
    #[error("lease {key} asks for a bad amount")]
    #[non_exhaustive]
    Invalid {
        /// The key.
        key: String,
        /// The amount.
        source: QuantityError,
    },
}
