//! What a drain must know beyond the pods of its node.

use std::sync::Arc;

use k8s_openapi::api::{
    apps::v1::{Deployment, ReplicaSet, StatefulSet},
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod, Service},
    policy::v1::PodDisruptionBudget,
};
use kube::Resource;

/// What a drain must know, beyond the pods of its node, to avoid an outage. Other objects than
/// those asked for here do no harm.
///
/// A pod is evicted without regard to its workload if that, or every other node, is missing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Surroundings {
    /// All nodes.
    pub nodes: Vec<Arc<Node>>,
    /// All pods of the workloads that have a pod on the node.
    pub pods: Vec<Arc<Pod>>,
    /// The Deployments among those workloads.
    pub deployments: Vec<Arc<Deployment>>,
    /// Their `ReplicaSet` objects, and those that no Deployment owns.
    pub replica_sets: Vec<Arc<ReplicaSet>>,
    /// The StatefulSets among those workloads.
    pub stateful_sets: Vec<Arc<StatefulSet>>,
    /// The disruption budgets of their namespaces.
    pub budgets: Vec<Arc<PodDisruptionBudget>>,
    /// The Services of their namespaces.
    pub services: Vec<Arc<Service>>,
    /// The claims that their pods mount.
    pub claims: Vec<Arc<PersistentVolumeClaim>>,
    /// The volumes of those claims.
    pub volumes: Vec<Arc<PersistentVolume>>,
}

/// The object of that name. A cluster-scoped one has no namespace.
pub(super) fn find<'a, K: Resource>(
    objects: &'a [Arc<K>],
    namespace: Option<&str>,
    name: &str,
) -> Option<&'a K> {
    objects.iter().map(AsRef::as_ref).find(|object: &&K| {
        let meta = object.meta();
        meta.name.as_deref() == Some(name) && meta.namespace.as_deref() == namespace
    })
}
