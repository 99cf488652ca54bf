//! The workloads that replace evicted pods, and how they stand.
//!
//! A workload is found by its kind and name, since a restore from backup gives it a new UID.

use std::sync::Arc;

use k8s_openapi::{
    api::{
        apps::v1::{DaemonSet, ReplicaSet, ReplicaSetSpec, StatefulSet, StatefulSetSpec},
        core::v1::{Pod, PodTemplateSpec, ReplicationController},
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{Resource, ResourceExt};
use windlass_api::navarchos::WorkloadRecord;
use windlass_health::{
    meta::controller,
    meta::controller_of_kind,
    meta::is_terminating,
    meta::uid,
    pod::{self, has_finished},
};
use windlass_runtime::{Cache, Cacheable, Index, Key, Manager, Namespaces, View};

use crate::objects::{has_custom_controller, is_custom, optional};

pub(super) struct Workloads {
    pub(super) replica_sets: Cache<ReplicaSet>,
    pub(super) stateful_sets: Cache<StatefulSet>,
    pub(super) replication_controllers: Cache<ReplicationController>,
    pub(super) daemon_sets: Cache<DaemonSet>,
    /// By the [`term`] of their Deployment or its like.
    sets_by_workload: Index<ReplicaSet>,
    /// By the UID of a built-in controller, or the [`term`] of a custom one.
    pods_by_owner: Index<Pod>,
}

/// A workload as it is now. One that is deleted wants no pods.
#[derive(Default)]
pub(super) struct Standing {
    pub(super) exists: bool,
    pub(super) desired: u32,
    /// Those that aren't on their way out.
    pub(super) pods: Vec<Arc<Pod>>,
    /// Why its controller can't create a pod.
    pub(super) complaint: Option<String>,
}

impl Workloads {
    pub(super) fn new(manager: &mut Manager) -> Self {
        // The templates are most of their size, and a Deployment keeps ten old sets.
        let replica_sets = View::<ReplicaSet>::whole().trimmed(|set| {
            if let Some(spec) = optional::<&mut ReplicaSetSpec>(&mut set.spec) {
                spec.template = None;
            }
        });
        let stateful_sets = View::<StatefulSet>::whole().trimmed(|set| {
            if let Some(spec) = optional::<&mut StatefulSetSpec>(&mut set.spec) {
                spec.template = PodTemplateSpec::default();
            }
        });
        let replica_sets = manager.cache_of(replica_sets.within(Namespaces::all()));
        let stateful_sets = manager.cache_of(stateful_sets.within(Namespaces::all()));
        Self {
            sets_by_workload: replica_sets.index(|set| Some(term_of(set, controller(set)?))),
            pods_by_owner: manager
                .cache_of(View::pods().within(Namespaces::all()))
                .index(|pod| {
                    let owner = controller(pod)?;
                    Some(if is_custom(owner) {
                        term_of(pod, owner)
                    } else {
                        owner.uid.clone()
                    })
                }),
            daemon_sets: manager.cache_of(View::whole().within(Namespaces::all())),
            replication_controllers: manager.cache_of(View::whole().within(Namespaces::all())),
            replica_sets,
            stateful_sets,
        }
    }

    /// The workload that will replace the pod, with its present count of ready pods.
    pub(super) async fn of(&self, pod: &Pod) -> kube::Result<Option<WorkloadRecord>> {
        let mut found = if let Some(set) = look_up(&self.replica_sets, pod).await? {
            // Whatever controls a ReplicaSet is observed through it.
            let owner = controller(&*set).or(controller(pod));
            owner.map(|owner| record(pod, owner, false))
        } else if has_custom_controller(pod)
            || look_up(&self.stateful_sets, pod).await?.is_some()
            || look_up(&self.replication_controllers, pod).await?.is_some()
        {
            controller_record(pod)
        } else {
            None
        };
        if let Some(record) = &mut found {
            let pods = self.standing(record).pods;
            record.ready = pods.iter().map(|pod| u32::from(pod::is_ready(pod))).sum();
        }
        Ok(found)
    }

    pub(super) fn standing(&self, record: &WorkloadRecord) -> Standing {
        let mut standing = Standing::default();
        let mut add = |owner: &str, replicas: Option<i32>| {
            standing.exists = true;
            standing.desired += replicas.unwrap_or(1).unsigned_abs();
            let pods = self.pods_by_owner.get(owner).into_iter();
            standing
                .pods
                .extend(pods.filter(|pod| !is_terminating(&**pod) && !has_finished(pod)));
        };
        let term = term(&record.namespace, &record.kind, &record.name);
        if record.custom {
            // We can't read how many pods it wants, so it needs as many as it had.
            add(&term, record.ready.try_into().ok());
            return standing;
        }
        if let Some(set) = named(&self.stateful_sets, record) {
            add(
                uid(&*set),
                optional::<&StatefulSetSpec>(&set.spec).and_then(|spec| spec.replicas),
            );
        }
        if let Some(set) = named(&self.replication_controllers, record) {
            add(uid(&*set), set.spec.as_ref().and_then(|spec| spec.replicas));
        }
        // A Deployment is the sum of its sets, so one that is being updated counts in full.
        let mut sets = self.sets_by_workload.get(&term);
        sets.retain(|set| !is_terminating(&**set));
        sets.extend(named(&self.replica_sets, record));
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

/// The pod's controller, as a workload with one ready pod.
pub(super) fn controller_record(pod: &Pod) -> Option<WorkloadRecord> {
    controller(pod).map(|owner| record(pod, owner, is_custom(owner)))
}

fn record(pod: &Pod, owner: &OwnerReference, custom: bool) -> WorkloadRecord {
    WorkloadRecord::builder()
        .namespace(pod.namespace().unwrap_or_default())
        .kind(&owner.kind)
        .name(&owner.name)
        .uid(&owner.uid)
        .ready(1)
        .custom(custom)
        .build()
}

/// Adds the workload, unless the list has it.
pub(super) fn add_new(list: &mut Vec<WorkloadRecord>, new: WorkloadRecord) {
    if !list.iter().any(|known| is_same(known, &new)) {
        list.push(new);
    }
}

pub(super) fn is_same(a: &WorkloadRecord, b: &WorkloadRecord) -> bool {
    (&a.namespace, &a.kind, &a.name, a.custom) == (&b.namespace, &b.kind, &b.name, b.custom)
}

fn term(namespace: &str, kind: &str, name: &str) -> String {
    format!("{namespace}/{kind}/{name}")
}

fn term_of(object: &impl Resource, owner: &OwnerReference) -> String {
    term(
        &object.namespace().unwrap_or_default(),
        &owner.kind,
        &owner.name,
    )
}

/// The workload, if it is a `K` and isn't deleted.
pub(super) fn named<K: Cacheable<DynamicType = ()>>(
    cache: &Cache<K>,
    record: &WorkloadRecord,
) -> Option<Arc<K>> {
    let found = cache.get(&Key::namespaced(&record.namespace, &record.name))?;
    (record.kind == K::kind(&()) && !is_terminating(&*found)).then_some(found)
}

/// The pod's controller, if that is a `K`. A miss would skip the gate, so the server has the last word.
async fn look_up<K: Cacheable + Resource<DynamicType = ()>>(
    cache: &Cache<K>,
    pod: &Pod,
) -> kube::Result<Option<Arc<K>>> {
    let Some(owner) = controller_of_kind::<K>(pod) else {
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
