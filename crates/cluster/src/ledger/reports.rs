//! Reading the ledger.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Ledger;
use crate::{ObjectKey, Quantity, Resource, Resources, Route, records::SliceRecord};

/// What a node, or a whole cluster, has and has given out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// What pods may use.
    pub allocatable: Resources,
    /// What the pods there request.
    pub requested: Resources,
    /// What leases and held drains have set aside.
    pub leased: Resources,
}

impl Usage {
    /// What is left. It is negative where the scheduler has since filled leased room, or a node shrank.
    pub fn free(&self, resource: &Resource) -> Quantity {
        self.allocatable.get(resource) - self.requested.get(resource) - self.leased.get(resource)
    }
}

/// Sums over the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Totals {
    /// The number of nodes.
    pub nodes: usize,
    /// The number of nodes that are ready and not cordoned.
    pub open_nodes: usize,
    /// The usage of all nodes together.
    pub usage: Usage,
    /// The capacity of all persistent volumes together.
    pub volume_capacity: Quantity,
}

/// An ingress class, and where its Ingresses are reachable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct IngressClassSummary {
    /// The class's name.
    pub name: String,
    /// The controller that implements it.
    pub controller: Option<String>,
    /// Whether it serves the Ingresses that name no class.
    pub is_default: bool,
    /// The IP addresses and host names in its Ingresses' statuses.
    pub addresses: BTreeSet<String>,
}

impl Ledger {
    /// The names of the nodes, in order.
    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        self.hosts.iter().map(|(name, ..)| name.as_ref())
    }

    /// The pods that hold room on a node, in order.
    pub fn pods_on<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a ObjectKey> + use<'a> {
        self.hosts
            .get(node)
            .into_iter()
            .flat_map(|(_, host)| host.pods.keys())
    }

    /// How many of a node's pods a drain would have replaced on other nodes.
    pub fn movable_pods_on(&self, node: &str) -> usize {
        let hosted = self.hosts.get(node).into_iter();
        (hosted.flat_map(|(_, host)| host.pods.values()))
            .filter(|pod| pod.is_replaced() && !pod.terminating)
            .count()
    }

    /// What a node has and has given out.
    pub fn usage(&self, node: &str) -> Option<Usage> {
        let (record, host) = self.hosts.get(node)?;
        let mut leased = Resources::default();
        for (_, pod) in self
            .reservations()
            .filter(|(reserved_on, _)| *reserved_on == node)
        {
            leased += &pod.needs.requests;
        }
        Some(Usage {
            allocatable: record.allocatable.clone(),
            requested: host.requested.clone(),
            leased,
        })
    }

    /// Sums over the cluster.
    pub fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        for (_, node, host) in self.hosts.iter() {
            totals.nodes += 1;
            totals.open_nodes += usize::from(node.ready && !node.cordoned);
            totals.usage.allocatable += &node.allocatable;
            totals.usage.requested += &host.requested;
        }
        for (_, pod) in self
            .reservations()
            .filter(|(node, _)| self.hosts.get(node).is_some())
        {
            totals.usage.leased += &pod.needs.requests;
        }
        totals.volume_capacity = self
            .volumes
            .values()
            .fold(Quantity::ZERO, |sum, volume| sum + volume.capacity);
        totals
    }

    /// The volume that a claim is bound to.
    pub fn volume_of(&self, claim: &ObjectKey) -> Option<&str> {
        self.claims.get(claim)?.volume.as_deref()
    }

    /// The persistent volumes that have an attachment to a node, be it complete or under way.
    pub fn volumes_attached_to(&self, node: &str) -> BTreeSet<&str> {
        let here = self
            .attachments
            .values()
            .filter(|attachment| &*attachment.node == node);
        here.filter_map(|attachment| attachment.volume.as_deref())
            .collect()
    }

    /// The number of a Service's ready endpoints. A pod with an address in each family counts once.
    pub fn ready_endpoints(&self, service: &ObjectKey) -> usize {
        let (pods, others): (Vec<_>, Vec<_>) = (self.slices_beside(service))
            .filter(|slice| slice.service.as_ref() == Some(&service.name))
            .flat_map(|slice| &slice.ready)
            .partition(|endpoint| endpoint.is_some());
        BTreeSet::from_iter(pods).len() + others.len()
    }

    /// The routes of all Ingresses.
    pub fn routes(&self) -> impl Iterator<Item = &Route> {
        self.ingresses.values().flat_map(|ingress| &ingress.routes)
    }

    /// The ingress classes, in order.
    pub fn ingress_classes(&self) -> impl Iterator<Item = IngressClassSummary> {
        self.classes
            .iter()
            .map(|(name, class)| IngressClassSummary {
                name: name.to_string(),
                controller: class.controller.clone(),
                is_default: class.is_default,
                addresses: (self.ingresses.values())
                    .filter(|ingress| {
                        ingress
                            .class
                            .as_deref()
                            .map_or(class.is_default, |named| named == &**name)
                    })
                    .flat_map(|ingress| ingress.addresses.iter().cloned())
                    .collect(),
            })
    }

    /// The slices in the namespace of `object`.
    pub(crate) fn slices_beside(&self, object: &ObjectKey) -> impl Iterator<Item = &SliceRecord> {
        let onwards = self.slices.range(object.sibling("")..);
        onwards
            .take_while(|(key, _)| key.namespace == object.namespace)
            .map(|(_, slice)| slice)
    }
}
