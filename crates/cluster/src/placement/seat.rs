//! One node during planning, and the checks that a pod must pass to get onto it.

use std::sync::Arc;

use super::Objection;
use crate::{
    Quantity, Resource, Resources,
    ledger::Host,
    records::{NodeRecord, PodRecord, Taint, VolumeRecord},
};

pub(super) struct Seat<'a> {
    pub(super) name: &'a Arc<str>,
    pub(super) node: &'a NodeRecord,
    pub(super) draining: bool,
    host: &'a Host,
    /// Pods that aren't there yet: leases, and the moves planned so far.
    expected: Vec<&'a PodRecord>,
    reserved: Resources,
}

/// A pod's bound volumes, by name.
pub(super) type Volumes<'a> = [(&'a Arc<str>, &'a VolumeRecord)];

impl<'a> Seat<'a> {
    pub(super) fn new(name: &'a Arc<str>, node: &'a NodeRecord, host: &'a Host) -> Self {
        Self {
            name,
            node,
            host,
            draining: false,
            expected: Vec::new(),
            reserved: Resources::default(),
        }
    }

    pub(super) fn reserve(&mut self, pod: &'a PodRecord) {
        self.reserved += &pod.needs.requests;
        self.expected.push(pod);
    }

    /// The sum of the free shares of these resources, in millionths.
    pub(super) fn headroom(&self, resources: &[Resource]) -> i128 {
        let share = |resource| {
            let free = self.free(resource).nanos().saturating_mul(1_000_000);
            free.checked_div(self.node.allocatable.get(resource).nanos())
        };
        resources.iter().filter_map(share).sum()
    }

    /// What can't change comes first, since it is the more useful thing to be told.
    pub(super) fn objection(&self, pod: &PodRecord, volumes: &Volumes<'_>) -> Option<Objection> {
        (self.closed_to(pod))
            .or_else(|| self.mismatch(pod, volumes))
            .or_else(|| self.shortage(pod))
            .or_else(|| self.clash(pod))
    }

    fn free(&self, resource: &Resource) -> Quantity {
        self.node.allocatable.get(resource)
            - self.host.requested.get(resource)
            - self.reserved.get(resource)
    }

    fn closed_to(&self, pod: &PodRecord) -> Option<Objection> {
        let needs = &pod.needs;
        if self.draining {
            Some(Objection::Draining)
        } else if self.node.cordoned && !needs.tolerate(&Taint::CORDONED) {
            Some(Objection::Cordoned)
        } else if !self.node.ready && !needs.tolerate(&Taint::NOT_READY) {
            Some(Objection::NotReady)
        } else {
            let taint = self
                .node
                .taints
                .iter()
                .find(|taint| !needs.tolerate(taint))?;
            Some(Objection::Taint(taint.key.clone()))
        }
    }

    fn mismatch(&self, pod: &PodRecord, volumes: &Volumes<'_>) -> Option<Objection> {
        if !self.node.labels.satisfy(&pod.needs.node_selector) {
            return Some(Objection::Selector);
        }
        if pod
            .needs
            .node_affinity
            .as_ref()
            .is_some_and(|affinity| !affinity.admits(self.name, |key| self.node.labels.get(key)))
        {
            return Some(Objection::NodeAffinity);
        }
        let (name, _) = volumes.iter().find(|(_, volume)| {
            volume.affinity.as_ref().is_some_and(|affinity| {
                !affinity.admits(self.name, |key| self.node.labels.get(key))
            })
        })?;
        Some(Objection::VolumeAffinity(Arc::clone(name)))
    }

    /// Only what the pod requests is checked: it may join a node that is overcommitted in something else.
    fn shortage(&self, pod: &PodRecord) -> Option<Objection> {
        pod.needs.requests.iter().find_map(|(resource, requested)| {
            let free = self.free(resource);
            (requested > free).then(|| Objection::Insufficient {
                resource: resource.clone(),
                requested,
                free,
            })
        })
    }

    fn clash(&self, pod: &PodRecord) -> Option<Objection> {
        let present = self.host.pods.values().map(AsRef::as_ref);
        let mut neighbours = present.chain(self.expected.iter().copied());
        let by_hostname = self.node.has_hostname();
        neighbours.find_map(|other| {
            let taken = (pod.needs.host_ports.iter()).find(|port| {
                other
                    .needs
                    .host_ports
                    .iter()
                    .any(|used| used.clashes_with(port))
            });
            match taken {
                Some(taken) => Some(Objection::HostPort(taken.port)),
                None => (by_hostname && (pod.shuns(other) || other.shuns(pod)))
                    .then_some(Objection::AntiAffinity),
            }
        })
    }
}
