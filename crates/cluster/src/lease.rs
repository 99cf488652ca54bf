//! Setting room aside for pods and volumes that don't exist yet.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::core::Selector;

use crate::{
    Ledger, ObjectKey, Placement, Quantity, QuantityError, Refusal, Resource, Resources,
    Unmodelled,
    placement::{Board, Demand},
    records::{PodRecord, Requirement, Shared},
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
            node: pod
                .spec
                .as_ref()
                .and_then(|spec| spec.node_name.clone())
                .filter(|node| !node.is_empty()),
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

/// Room that has been set aside. Dropping this doesn't release it: [`Ledger::release`] does.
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

impl Ledger {
    /// Where a lease would go now. Nothing is set aside.
    pub fn fit(&self, request: &LeaseRequest) -> Placement {
        Board::current(self).place(&[request.demand()]).remove(0)
    }

    /// Sets room aside on the emptiest node that accepts the request, or the first by name among equals.
    ///
    /// Asking again with the same key and request returns the same lease. Leases are advisory: the
    /// scheduler doesn't see them, and they live only in this ledger. Release one when the pod that it
    /// stood for is bound, or both will count.
    ///
    /// # Errors
    ///
    /// If no node has room, or the key is held for another request.
    pub fn lease(&mut self, key: &str, request: &LeaseRequest) -> Result<Lease, LeaseError> {
        Ok(self.lease_all([(key, request)])?.remove(0))
    }

    /// Takes all of these leases or none, and returns them in the order asked.
    ///
    /// # Errors
    ///
    /// As for [`lease`](Self::lease). Leases that were held before the call stay held.
    pub fn lease_all<'a>(
        &mut self,
        requests: impl IntoIterator<Item = (&'a str, &'a LeaseRequest)>,
    ) -> Result<Vec<Lease>, LeaseError> {
        let requests = Vec::from_iter(requests);
        let mut new = BTreeMap::new();
        for &(key, request) in &requests {
            if let Some(source) = request
                .resources()
                .iter()
                .find_map(|(_, amount)| amount.non_negative().err())
            {
                return Err(LeaseError::Invalid {
                    key: key.to_owned(),
                    source,
                });
            }
            let first = match self.leases.get(key) {
                Some(held) => &held.request,
                None => *new.entry(key).or_insert(request),
            };
            if first != request {
                return Err(LeaseError::KeyInUse {
                    key: key.to_owned(),
                });
            }
        }

        let demands: Vec<_> = new.values().map(|request| request.demand()).collect();
        let mut granted = Vec::new();
        for ((key, request), placement) in new.into_iter().zip(Board::current(self).place(&demands))
        {
            let key = key.to_owned();
            let (node, unmodelled) = match placement {
                Placement::Fits(node) => (node, None),
                Placement::Unknown { node, constraint } => (node, Some(constraint)),
                Placement::NoFit(refusal) => return Err(LeaseError::Refused { key, refusal }),
            };
            granted.push((
                key.clone(),
                HeldLease {
                    lease: Lease {
                        key,
                        node,
                        unmodelled,
                    },
                    request: request.clone(),
                },
            ));
        }
        self.leases.extend(granted);
        Ok(requests
            .iter()
            .map(|(key, _)| self.leases[*key].lease.clone())
            .collect())
    }

    /// Ends a lease and returns it, if it was held.
    pub fn release(&mut self, key: &str) -> Option<Lease> {
        self.leases.remove(key).map(|held| held.lease)
    }

    /// The leases that are held, by key.
    pub fn leases(&self) -> impl Iterator<Item = &Lease> {
        self.leases.values().map(|held| &held.lease)
    }
}
