//! The caches from which the [`Surroundings`] of a node's pods are gathered.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::api::{
    apps::v1::{
        Deployment, DeploymentSpec, ReplicaSet, ReplicaSetSpec, StatefulSet, StatefulSetSpec,
    },
    core::v1::{
        Node, PersistentVolume, PersistentVolumeClaim, Pod, PodSpec, PodTemplateSpec, Service,
        ServiceSpec,
    },
    policy::v1::PodDisruptionBudget,
};
use kube::ResourceExt;
use windlass_health::{
    meta::{controller, controller_of_kind, uid},
    pod::claim_names,
};
use windlass_runtime::{Cache, Cacheable, Index, Key, View};

use super::{release::Release, surroundings::Surroundings, workload::WorkloadId};
use crate::objects::optional;

/// What keeps caches filled: a manager, or watches of a drain's own.
pub(crate) trait Source {
    fn cache<K: Cacheable<DynamicType = ()>>(&mut self, view: View<K>) -> Cache<K>;
}

#[derive(Clone)]
pub(crate) struct Caches {
    pub(crate) nodes: Cache<Node>,
    pub(crate) deployments: Cache<Deployment>,
    pub(crate) replica_sets: Cache<ReplicaSet>,
    pub(crate) stateful_sets: Cache<StatefulSet>,
    pub(crate) claims: Cache<PersistentVolumeClaim>,
    pub(crate) volumes: Cache<PersistentVolume>,
    budgets_by_namespace: Index<PodDisruptionBudget>,
    services_by_namespace: Index<Service>,
    /// By the [`WorkloadId`] of their controller.
    sets_by_owner: Index<ReplicaSet>,
    /// The same. A released pod is found under its Deployment.
    pods_by_owner: Index<Pod>,
}

impl Caches {
    pub(crate) fn new(source: &mut impl Source) -> Self {
        let (pods, replica_sets) = (source.cache(View::pods()), source.cache(replica_sets()));
        let budgets = source.cache(View::<PodDisruptionBudget>::whole());
        Self {
            nodes: source.cache(View::nodes()),
            deployments: source.cache(deployments()),
            stateful_sets: source.cache(stateful_sets()),
            claims: source.cache(View::whole()),
            volumes: source.cache(View::whole()),
            budgets_by_namespace: budgets.index(ResourceExt::namespace),
            services_by_namespace: source.cache(services()).index(ResourceExt::namespace),
            sets_by_owner: replica_sets
                .index(|set| Some(WorkloadId::of_owner(set, controller(set)?).to_string())),
            pods_by_owner: pods.index(|pod| {
                let released = Release::on(pod).map(|from| from.deployment.reference("Deployment"));
                let owner = released.as_ref().or(controller(pod))?;
                Some(WorkloadId::of_owner(pod, owner).to_string())
            }),
            replica_sets,
        }
    }

    /// The workload's `ReplicaSet` objects, or itself if it is one.
    pub(crate) fn sets_of(&self, id: &WorkloadId) -> Vec<Arc<ReplicaSet>> {
        let mut sets = self.sets_by_owner.get(&id.to_string());
        sets.extend(named(&self.replica_sets, id));
        sets
    }

    /// The pods that the workload controls itself, or was made to release.
    pub(crate) fn own_pods(&self, id: &WorkloadId) -> Vec<Arc<Pod>> {
        self.pods_by_owner.get(&id.to_string())
    }

    pub(crate) fn pods_of_set(&self, set: &ReplicaSet) -> Vec<Arc<Pod>> {
        let mut pods = self.own_pods(&WorkloadId {
            namespace: set.namespace().unwrap_or_default(),
            kind: "ReplicaSet".into(),
            name: set.name_any(),
        });
        pods.retain(|pod| controller(&**pod).is_some_and(|owner| owner.uid == uid(set)));
        pods
    }

    /// Reads the owners that the caches lack, or their pods would pass for those of no workload.
    pub(crate) async fn find_owners(&self, pods: &[&Pod]) -> kube::Result<()> {
        for &pod in pods {
            look_up(&self.stateful_sets, pod).await?;
            if let Some(set) = look_up(&self.replica_sets, pod).await? {
                look_up(&self.deployments, &*set).await?;
            }
        }
        Ok(())
    }

    pub(crate) fn around(&self, pods: &[&Pod]) -> Surroundings {
        let mut around = Surroundings {
            nodes: self.nodes.all(),
            ..Surroundings::default()
        };
        let workloads: BTreeSet<_> = (pods.iter())
            .filter_map(|&pod| {
                WorkloadId::of(pod, |set| self.replica_sets.get(&Key::beside(pod, set)))
            })
            .collect();
        for id in &workloads {
            around.deployments.extend(named(&self.deployments, id));
            around.stateful_sets.extend(named(&self.stateful_sets, id));
            if id.kind != "ReplicaSet" {
                around.pods.extend(self.own_pods(id));
            }
            for set in self.sets_of(id) {
                around.pods.extend(self.pods_of_set(&set));
                around.replica_sets.push(set);
            }
        }
        let namespaces: BTreeSet<_> = pods.iter().filter_map(|pod| pod.namespace()).collect();
        for namespace in &namespaces {
            around
                .budgets
                .extend(self.budgets_by_namespace.get(namespace));
            around
                .services
                .extend(self.services_by_namespace.get(namespace));
        }
        let all = (around.pods.iter().map(AsRef::as_ref)).chain(pods.iter().copied());
        let claims: BTreeSet<_> = all
            .flat_map(|pod: &Pod| claim_names(pod).map(|claim| Key::beside(pod, claim)))
            .collect();
        for claim in claims.iter().filter_map(|key| self.claims.get(key)) {
            let volume = claim
                .spec
                .as_ref()
                .and_then(|spec| spec.volume_name.as_ref());
            (around.volumes).extend(volume.and_then(|name| self.volumes.get(&Key::cluster(name))));
            around.claims.push(claim);
        }
        around
    }
}

/// The workload, if it is a `K`.
pub(crate) fn named<K: Cacheable<DynamicType = ()>>(
    cache: &Cache<K>,
    id: &WorkloadId,
) -> Option<Arc<K>> {
    let key = (id.kind == K::kind(&())).then(|| Key::namespaced(&id.namespace, &id.name))?;
    cache.get(&key)
}

/// The object's controller, if that is a `K`. If the cache lacks it, the server is asked.
pub(crate) async fn look_up<K: Cacheable<DynamicType = ()>>(
    cache: &Cache<K>,
    object: &impl kube::Resource,
) -> kube::Result<Option<Arc<K>>> {
    let Some(owner) = controller_of_kind::<K>(object) else {
        return Ok(None);
    };
    let key = Key::beside(object, &owner.name);
    let is_it = |found: &Arc<K>| uid(&**found) == owner.uid;
    match cache.get(&key).filter(is_it) {
        None => Ok(cache.refresh(&key).await?.filter(is_it)),
        found => Ok(found),
    }
}

// The templates are most of a workload's size, and a Deployment keeps ten old sets.

pub(crate) fn replica_sets() -> View<ReplicaSet> {
    View::whole().trimmed(|set: &mut ReplicaSet| {
        if let Some(spec) = optional::<&mut ReplicaSetSpec>(&mut set.spec) {
            spec.template = None;
        }
    })
}

pub(crate) fn deployments() -> View<Deployment> {
    View::whole().trimmed(|deployment: &mut Deployment| {
        deployment.status = None;
        if let Some(spec) = optional::<&mut DeploymentSpec>(&mut deployment.spec) {
            keep_node_name(&mut spec.template);
        }
    })
}

pub(crate) fn stateful_sets() -> View<StatefulSet> {
    View::whole().trimmed(|set: &mut StatefulSet| {
        if let Some(spec) = optional::<&mut StatefulSetSpec>(&mut set.spec) {
            keep_node_name(&mut spec.template);
        }
    })
}

pub(crate) fn services() -> View<Service> {
    View::whole().trimmed(|service: &mut Service| {
        service.status = None;
        service.spec = service.spec.take().map(|spec| ServiceSpec {
            selector: spec.selector,
            ..ServiceSpec::default()
        });
    })
}

fn keep_node_name(template: &mut PodTemplateSpec) {
    template.metadata = None;
    template.spec = template.spec.take().map(|spec| PodSpec {
        node_name: spec.node_name,
        ..PodSpec::default()
    });
}
