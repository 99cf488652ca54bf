//! The Services that a drain would leave without a ready endpoint.

use std::collections::BTreeSet;

use super::Drain;
use crate::{Ledger, ObjectKey};

impl Ledger {
    /// Sorted. Pods that held drains are about to evict are no comfort, but a Service that this drain
    /// doesn't touch isn't listed.
    pub(super) fn services_at_risk(
        &self,
        drain: &Drain,
        down: &BTreeSet<ObjectKey>,
    ) -> Vec<ObjectKey> {
        let evicted: BTreeSet<_> = drain.evicted(self).collect();
        let others = self
            .drains
            .values()
            .flat_map(|held| held.drain.evicted(self));
        let lost: BTreeSet<_> = others.chain(down).chain(evicted.iter().copied()).collect();
        let among = |pods: &BTreeSet<&ObjectKey>, endpoint: &Option<ObjectKey>| {
            endpoint.as_ref().is_some_and(|pod| pods.contains(pod))
        };

        let mut one_in_each_namespace: Vec<_> = evicted.iter().copied().collect();
        one_in_each_namespace.dedup_by_key(|pod| pod.namespace.clone());
        let mut at_risk = Vec::new();
        for pod in one_in_each_namespace {
            // Most slices show a survivor in their first endpoint, which keeps this scan short.
            let (emptied, serving): (Vec<_>, Vec<_>) = self
                .slices_beside(pod)
                .partition(|slice| slice.ready.iter().all(|endpoint| among(&lost, endpoint)));
            let mut services: BTreeSet<_> = (emptied.iter())
                .filter(|slice| slice.ready.iter().any(|endpoint| among(&evicted, endpoint)))
                .filter_map(|slice| slice.service.as_ref())
                .collect();
            for service in serving.iter().filter_map(|slice| slice.service.as_ref()) {
                services.remove(service);
            }
            at_risk.extend(
                services
                    .into_iter()
                    .map(|service| pod.sibling(service.clone())),
            );
        }
        at_risk
    }
}
