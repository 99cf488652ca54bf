//! The workloads that replace evicted pods, and their state.
//!
//! A workload is found by its kind and name, since a restore from backup gives it a new UID.

use std::sync::Arc;

use k8s_openapi::{
    api::{
        apps::v1::{ReplicaSetSpec, StatefulSetSpec},
        core::v1::{Pod, ReplicationController},
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::ResourceExt;
use windlass_api::navarchos::WorkloadRecord;
use windlass_health::{
    meta::{controller, is_terminating, uid},
    pod::{self, has_finished},
};
use windlass_runtime::{Cache, Cacheable, View};

use crate::{
    drain::{
        caches::{self, Caches, Source, look_up},
        release::Release,
        workload::{WorkloadId, complaint},
    },
    objects::{has_custom_controller, is_custom, optional},
};

pub(crate) struct Workloads {
    pub(crate) caches: Caches,
    pub(crate) replication_controllers: Cache<ReplicationController>,
}

/// A workload as it is now. One that is deleted wants no pods.
#[derive(Default)]
pub(crate) struct Standing {
    pub(crate) exists: bool,
    pub(crate) desired: u32,
    /// Those that aren't on their way out.
    pub(crate) pods: Vec<Arc<Pod>>,
    /// Why its controller can't create a pod.
    pub(crate) complaint: Option<String>,
}

impl Workloads {
    pub(crate) fn new(source: &mut impl Source) -> Self {
        Self {
            caches: Caches::new(source),
            replication_controllers: source.cache(View::whole()),
        }
    }

    /// The workload that will replace the pod, with its present count of ready pods.
    pub(crate) async fn of(&self, pod: &Pod) -> kube::Result<Option<WorkloadRecord>> {
        let release = Release::on(pod);
        let mut found = if let Some(release) = &release {
            Some(record(
                pod,
                &release.deployment.reference("Deployment"),
                false,
            ))
        } else if let Some(set) = look_up(&self.caches.replica_sets, pod).await? {
            // Whatever controls a ReplicaSet is observed through it.
            let owner = controller(&*set).or(controller(pod));
            owner.map(|owner| record(pod, owner, false))
        } else if has_custom_controller(pod)
            || look_up(&self.caches.stateful_sets, pod).await?.is_some()
            || look_up(&self.replication_controllers, pod).await?.is_some()
        {
            controller_record(pod)
        } else {
            None
        };
        if let Some(record) = &mut found {
            let pods = self.standing(record).pods;
            let ready = pods.iter().map(|pod| u32::from(pod::is_ready(pod)));
            record.ready = ready.sum::<u32>() + u32::from(release.is_some());
        }
        Ok(found)
    }

    pub(crate) fn standing(&self, record: &WorkloadRecord) -> Standing {
        let (id, mut standing) = (id_of(record), Standing::default());
        let mut add = |mut pods: Vec<Arc<Pod>>, replicas: Option<i32>| {
            pods.retain(|pod| !is_terminating(&**pod) && !has_finished(pod));
            standing.exists = true;
            standing.desired += replicas.unwrap_or(1).unsigned_abs();
            standing.pods.extend(pods);
        };
        let pods_of = |owner: &str| {
            let mut pods = self.caches.own_pods(&id);
            pods.retain(|pod| controller(&**pod).is_some_and(|found| found.uid == owner));
            pods
        };
        if record.custom {
            // We can't read how many pods it wants, so it needs as many as it had.
            add(self.caches.own_pods(&id), record.ready.try_into().ok());
            return standing;
        }
        if let Some(set) = named(&self.caches.stateful_sets, record) {
            let spec = optional::<&StatefulSetSpec>(&set.spec);
            add(pods_of(uid(&*set)), spec.and_then(|spec| spec.replicas));
        }
        if let Some(set) = named(&self.replication_controllers, record) {
            add(
                pods_of(uid(&*set)),
                set.spec.as_ref().and_then(|spec| spec.replicas),
            );
        }
        // A Deployment is the sum of its sets, so one that is being updated counts in full.
        let mut sets = self.caches.sets_of(&id);
        sets.retain(|set| !is_terminating(&**set));
        for set in &sets {
            let spec = optional::<&ReplicaSetSpec>(&set.spec);
            add(
                self.caches.pods_of_set(set),
                spec.and_then(|spec| spec.replicas),
            );
        }
        standing.complaint = complaint(sets.iter().map(AsRef::as_ref));
        standing
    }
}

/// The pod's controller, as a workload with one ready pod.
pub(crate) fn controller_record(pod: &Pod) -> Option<WorkloadRecord> {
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
pub(crate) fn add_new(list: &mut Vec<WorkloadRecord>, new: WorkloadRecord) {
    if !list.iter().any(|known| is_same(known, &new)) {
        list.push(new);
    }
}

pub(crate) fn is_same(a: &WorkloadRecord, b: &WorkloadRecord) -> bool {
    (&a.namespace, &a.kind, &a.name, a.custom) == (&b.namespace, &b.kind, &b.name, b.custom)
}

fn id_of(record: &WorkloadRecord) -> WorkloadId {
    WorkloadId {
        namespace: record.namespace.clone(),
        kind: record.kind.clone(),
        name: record.name.clone(),
    }
}

/// The workload, if it is a `K` and isn't deleted.
pub(crate) fn named<K: Cacheable<DynamicType = ()>>(
    cache: &Cache<K>,
    record: &WorkloadRecord,
) -> Option<Arc<K>> {
    caches::named(cache, &id_of(record)).filter(|found| !is_terminating(&**found))
}
