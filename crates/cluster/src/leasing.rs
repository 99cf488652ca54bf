//! Granting and releasing leases.

use std::collections::BTreeMap;

use crate::{
    Lease, LeaseError, LeaseRequest, Ledger, Placement, lease::HeldLease, placement::Board,
};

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
