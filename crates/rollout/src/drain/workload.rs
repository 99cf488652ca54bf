//! The workload that replaces a pod.

use std::fmt;

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec, ReplicaSet, ReplicaSetSpec, StatefulSetSpec},
        core::v1::{Pod, PodTemplateSpec},
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{Resource, ResourceExt};
use windlass_health::{
    explain_pods,
    meta::{controller, controller_of_kind, is_terminating},
    pod::has_finished,
};

use super::{
    release::Release,
    surroundings::{Surroundings, find},
};
use crate::objects::{has_custom_controller, optional};

/// A workload by kind and name, since a restore from backup gives it a new UID.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WorkloadId {
    pub(crate) namespace: String,
    pub(crate) kind: String,
    pub(crate) name: String,
}

impl WorkloadId {
    pub(crate) fn of_owner(object: &impl Resource, owner: &OwnerReference) -> Self {
        Self {
            namespace: object.namespace().unwrap_or_default(),
            kind: owner.kind.clone(),
            name: owner.name.clone(),
        }
    }

    /// The workload that keeps the pod running. `find_set` finds a `ReplicaSet` beside it by name.
    pub(crate) fn of<S: AsRef<ReplicaSet>>(
        pod: &Pod,
        find_set: impl FnOnce(&str) -> Option<S>,
    ) -> Option<Self> {
        if let Some(release) = Release::on(pod) {
            let deployment = release.deployment.reference("Deployment");
            return Some(Self::of_owner(pod, &deployment));
        }
        let owner = controller(pod)?;
        if controller_of_kind::<ReplicaSet>(pod).is_some() {
            let set = find_set(&owner.name)?;
            return Some(Self::of_owner(
                pod,
                controller(set.as_ref()).unwrap_or(owner),
            ));
        }
        let is_built_in = matches!(&*owner.kind, "StatefulSet" | "ReplicationController");
        (is_built_in || has_custom_controller(pod)).then(|| Self::of_owner(pod, owner))
    }

    pub(crate) fn among(pod: &Pod, around: &Surroundings) -> Option<Self> {
        Self::of(pod, |name| {
            around.replica_sets.iter().find(|set| {
                set.metadata.name.as_deref() == Some(name)
                    && set.metadata.namespace == pod.metadata.namespace
            })
        })
    }

    fn owns(&self, set: &ReplicaSet) -> bool {
        let is_it = |kind: &str, name: &str| self.kind == kind && self.name == name;
        set.metadata.namespace.as_ref() == Some(&self.namespace)
            && match controller(set) {
                Some(owner) => is_it(&owner.kind, &owner.name),
                None => is_it("ReplicaSet", &set.name_any()),
            }
    }
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// A workload as it stands.
pub(super) struct Workload<'a> {
    pub(super) id: WorkloadId,
    /// How many pods it wants, if its kind is one that we can read.
    pub(super) replicas: Option<usize>,
    pub(super) deployment: Option<&'a DeploymentSpec>,
    pub(super) sets: Vec<&'a ReplicaSet>,
    /// Its pods that haven't finished, released and terminating ones too.
    pub(super) pods: Vec<&'a Pod>,
    template: Option<&'a PodTemplateSpec>,
}

impl<'a> Workload<'a> {
    pub(super) fn new(id: WorkloadId, mut pods: Vec<&'a Pod>, around: &'a Surroundings) -> Self {
        pods.retain(|pod| !has_finished(pod));
        let namespace = Some(&*id.namespace);
        let mut sets: Vec<_> = around.replica_sets.iter().map(AsRef::as_ref).collect();
        sets.retain(|set| id.owns(set));
        let deployment = find(&around.deployments, namespace, &id.name)
            .filter(|found| id.kind == Deployment::kind(&()) && !is_terminating(*found))
            .and_then(|found| optional::<&DeploymentSpec>(&found.spec));
        let stateful = find(&around.stateful_sets, namespace, &id.name)
            .filter(|_| id.kind == "StatefulSet")
            .and_then(|found| optional::<&StatefulSetSpec>(&found.spec));
        let count = |replicas: Option<i32>| replicas.unwrap_or(1).unsigned_abs() as usize;
        let of_sets = (sets.iter())
            .filter_map(|set| optional::<&ReplicaSetSpec>(&set.spec))
            .map(|spec| count(spec.replicas))
            .reduce(|a, b| a + b);
        let (replicas, template) = match (deployment, stateful) {
            (Some(spec), _) => (Some(count(spec.replicas)), Some(&spec.template)),
            (_, Some(spec)) => (Some(count(spec.replicas)), Some(&spec.template)),
            _ => (of_sets, None),
        };
        Self {
            id,
            replicas,
            deployment,
            sets,
            pods,
            template,
        }
    }

    /// Whether its pods bypass the scheduler, and so can't go to another node.
    pub(super) fn names_a_node(&self) -> bool {
        let spec = self.template.and_then(|template| template.spec.as_ref());
        spec.is_some_and(|spec| spec.node_name.as_ref().is_some_and(|name| !name.is_empty()))
    }

    /// What keeps a new pod from becoming ready, other than that it is still starting.
    pub(super) fn fault(&self) -> Option<String> {
        let of_a_pod = explain_pods(self.pods.iter().copied()).filter(|why| why.problem.is_fault());
        (of_a_pod.map(|why| why.to_string())).or_else(|| complaint(self.sets.iter().copied()))
    }
}

/// Whether the pod's replacement could run on no other node, by its own rules or its workload's.
#[cfg(feature = "controller")]
pub(crate) fn is_bound_to(node: &str, pod: &Pod, around: &Surroundings) -> bool {
    let workload = WorkloadId::among(pod, around).map(|id| Workload::new(id, Vec::new(), around));
    workload.is_some_and(|workload| workload.names_a_node())
        || super::mobility::is_tied_to(node, pod, around)
}

/// Why one of these sets can't create a pod.
pub(crate) fn complaint<'a>(sets: impl Iterator<Item = &'a ReplicaSet>) -> Option<String> {
    sets.filter_map(|set| set.status.as_ref()?.conditions.as_ref())
        .flatten()
        .find(|condition| {
            optional::<&String>(&condition.type_).is_some_and(|type_| type_ == "ReplicaFailure")
        })
        .and_then(|found| found.message.clone())
}
