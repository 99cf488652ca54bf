//! A pod, or a lease that stands in for one.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, PodSpec};
use windlass_health::meta::controller;

use super::{Labels, Needs, Shared};
use crate::{ObjectKey, QuantityError};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PodRecord {
    pub(crate) key: ObjectKey,
    pub(crate) labels: Arc<Labels>,
    pub(crate) needs: Arc<Needs>,
    /// Apart from the needs, because each replica of a `StatefulSet` has its own.
    pub(crate) claims: Box<[ObjectKey]>,
    pub(crate) owner: Owner,
    pub(crate) terminating: bool,
}

/// A pod to place, and the one node that it must go to, if there is one.
#[derive(Clone, Copy)]
pub(crate) struct Demand<'a> {
    pub(crate) pod: &'a PodRecord,
    pub(crate) node: Option<&'a str>,
}

/// Who, if anyone, replaces the pod when it is evicted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Owner {
    #[default]
    Nobody,
    /// A `DaemonSet`, or the kubelet of a static pod.
    NodeBound,
    /// A `ReplicaSet` or `ReplicationController`, which acts as soon as the pod starts to terminate.
    Prompt,
    /// Any other controller. It may wait until the pod is gone, as a `StatefulSet` does.
    Other,
}

impl PodRecord {
    pub(crate) fn of(
        key: ObjectKey,
        pod: &Pod,
        shared: &mut Shared,
    ) -> Result<Self, QuantityError> {
        let needs = match &pod.spec {
            Some(spec) => Needs::of(pod, spec)?,
            None => Needs::of(pod, &PodSpec::default())?,
        };
        let claims = windlass_health::pod::volumes(pod)
            .filter_map(|volume| volume.persistent_volume_claim.as_ref())
            .map(|claim| key.sibling(claim.claim_name.as_str()))
            .collect();
        Ok(Self {
            key,
            labels: shared.labels_of(&pod.metadata),
            needs: shared.needs.share(needs),
            claims,
            owner: Owner::of(pod),
            terminating: pod.metadata.deletion_timestamp.is_some(),
        })
    }

    pub(crate) fn is_replaced(&self) -> bool {
        matches!(self.owner, Owner::Prompt | Owner::Other)
    }

    /// Whether this pod refuses to share a node with `other`.
    pub(crate) fn shuns(&self, other: &Self) -> bool {
        self.needs
            .anti_affinity
            .iter()
            .any(|term| term.modelled && term.selects(other.key.namespace(), &other.labels))
    }
}

impl Owner {
    fn of(pod: &Pod) -> Self {
        let metadata = &pod.metadata;
        if metadata
            .annotations
            .as_ref()
            .is_some_and(|all| all.contains_key("kubernetes.io/config.mirror"))
        {
            return Self::NodeBound;
        }
        match controller(pod).map(|owner| owner.kind.as_str()) {
            None => Self::Nobody,
            Some("DaemonSet") => Self::NodeBound,
            Some("ReplicaSet" | "ReplicationController") => Self::Prompt,
            Some(_) => Self::Other,
        }
    }
}
