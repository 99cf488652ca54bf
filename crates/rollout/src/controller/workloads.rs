//! The workloads that replace evicted pods, and how they stand.

use std::sync::Arc;

use k8s_openapi::api::{
    apps::v1::{ReplicaSet, ReplicaSetSpec, StatefulSet, StatefulSetSpec},
    core::v1::{Pod, PodTemplateSpec, ReplicationController},
};
use kube::{Resource, ResourceExt};
use windlass_api::navarchos::WorkloadRecord;
use windlass_runtime::{Cache, Cacheable, Index, Key, Manager};

use super::inventory::owner;
use crate::objects::{controller, has_finished, is_deleting, is_pod_ready, optional, uid};

pub(super) struct Workloads {
    pub(super) replica_sets: Cache<ReplicaSet>,
    pub(super) stateful_sets: Cache<StatefulSet>,
    pub(super) replication_controllers: Cache<ReplicationController>,
    /// By their own UID, and by that of their Deployment or its like.
    sets_by_workload: Index<ReplicaSet>,
    pods_by_owner: Index<Pod>,
}

/// A workload as it is now. One that is deleted wants no pods.
#[derive(Default)]
pub(super) struct Standing {
    pub(super) desired: u32,
    /// Those that aren't on their way out.
    pub(super) pods: Vec<Arc<Pod>>,
    /// Why its controller can't create a pod.
    pub(super) complaint: Option<String>,
}

impl Workloads {
    pub(super) fn new(manager: &mut Manager) -> Self {
        let (replica_sets, stateful_sets) = (
            manager.cache::<ReplicaSet>(),
            manager.cache::<StatefulSet>(),
        );
        // The templates are most of their size, and a Deployment keeps ten old sets.
        replica_sets.trim(|set| {
            if let Some(spec) = optional::<&mut ReplicaSetSpec>(&mut set.spec) {
                spec.template = None;
            }
        });
        stateful_sets.trim(|set| {
            if let Some(spec) = optional::<&mut StatefulSetSpec>(&mut set.spec) {
                spec.template = PodTemplateSpec::default();
            }
        });
        Self {
            sets_by_workload: replica_sets.index(|set| {
                set.uid()
                    .into_iter()
                    .chain(controller(set).map(|owner| owner.uid.clone()))
            }),
            pods_by_owner: manager
                .cache::<Pod>()
                .index(|pod| Some(controller(pod)?.uid.clone())),
            replication_controllers: manager.cache(),
            replica_sets,
            stateful_sets,
        }
    }

    /// The workload that will replace the pod, with its present count of ready pods.
    pub(super) async fn of(&self, pod: &Pod) -> kube::Result<Option<WorkloadRecord>> {
        let reference = if let Some(set) = look_up(&self.replica_sets, pod).await? {
            controller(&*set).or(controller(pod)).cloned()
        } else if look_up(&self.stateful_sets, pod).await?.is_some()
            || look_up(&self.replication_controllers, pod).await?.is_some()
        {
            controller(pod).cloned()
        } else {
            None
        };
        Ok(reference.map(|owner| {
            let record = WorkloadRecord::builder().namespace(pod.namespace().unwrap_or_default());
            let mut record = record
                .kind(owner.kind)
                .name(owner.name)
                .uid(owner.uid)
                .ready(0)
                .build();
            let pods = self.standing(&record).pods;
            record.ready = pods.iter().map(|pod| u32::from(is_pod_ready(pod))).sum();
            record
        }))
    }

    pub(super) fn standing(&self, record: &WorkloadRecord) -> Standing {
        let mut standing = Standing::default();
        let mut add = |owner: &str, replicas: Option<i32>| {
            standing.desired += replicas.unwrap_or(1).unsigned_abs();
            let pods = self.pods_by_owner.get(owner).into_iter();
            standing
                .pods
                .extend(pods.filter(|pod| !is_deleting(&**pod) && !has_finished(pod)));
        };
        if let Some(set) = named(&self.stateful_sets, record) {
            add(
                &record.uid,
                optional::<&StatefulSetSpec>(&set.spec).and_then(|spec| spec.replicas),
            );
        }
        if let Some(set) = named(&self.replication_controllers, record) {
            add(
                &record.uid,
                set.spec.as_ref().and_then(|spec| spec.replicas),
            );
        }
        // A Deployment is the sum of its sets, so one that is being updated counts in full.
        let mut sets = self.sets_by_workload.get(&record.uid);
        sets.retain(|set| {
            !is_deleting(&**set) && set.metadata.namespace.as_ref() == Some(&record.namespace)
        });
        for set in &sets {
            add(
                uid(&**set),
                optional::<&ReplicaSetSpec>(&set.spec).and_then(|spec| spec.replicas),
            );
        }
        let mut conditions = sets
            .iter()
            .filter_map(|set| set.status.as_ref()?.conditions.as_ref())
            .flatten();
        standing.complaint = conditions
            .find(|condition| {
                optional::<&String>(&condition.type_).is_some_and(|type_| type_ == "ReplicaFailure")
            })
            .and_then(|found| found.message.clone());
        standing
    }
}

fn named<K: Cacheable>(cache: &Cache<K>, record: &WorkloadRecord) -> Option<Arc<K>> {
    let found = cache.get(&Key::namespaced(&record.namespace, &record.name))?;
    (uid(&*found) == record.uid && !is_deleting(&*found)).then_some(found)
}

/// The pod's controller, if that is a `K`. A miss would skip the gate, so the server has the last word.
async fn look_up<K: Cacheable + Resource<DynamicType = ()>>(
    cache: &Cache<K>,
    pod: &Pod,
) -> kube::Result<Option<Arc<K>>> {
    let Some(owner) = owner::<K>(pod) else {
        return Ok(None);
    };
    let (key, is_it) = (Key::beside(pod, &owner.name), |found: &Arc<K>| {
        uid(&**found) == owner.uid
    });
    match cache.get(&key).filter(is_it) {
        None => Ok(cache.refresh(&key).await?.filter(is_it)),
        found => Ok(found),
    }
}
