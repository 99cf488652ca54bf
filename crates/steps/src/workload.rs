//! Which pods are whose, so that a step neither reads nor is woken by a whole namespace's.

use k8s_openapi::{
    api::core::v1::{Event, Pod},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{ResourceExt, core::Selector};
use serde::Deserialize;
use serde_json::Value;
use windlass_runtime::Key;

/// The keys of the workloads that the pod may be of. They lack the kind and the UID, so check those.
pub(crate) fn workloads_of(pod: &Pod) -> impl Iterator<Item = Key> {
    let hash = pod.labels().get("pod-template-hash");
    let names = pod.owner_references().iter().flat_map(move |owner| {
        // A Deployment names its ReplicaSets so, cutting its own name short if it must.
        let deployment = hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
        std::iter::once(owner.name.as_str()).chain(deployment)
    });
    // While its StatefulSet is recreated, a pod has no owner.
    let member = pod.labels().get("statefulset.kubernetes.io/pod-name");
    let set = member.and_then(|name| Some(name.rsplit_once('-')?.0));
    let names = names.chain(set.filter(|_| pod.owner_references().is_empty()));
    names.map(|name| workload_key(&Key::beside(pod, name)))
}

/// The key of the workload that an Event is about.
pub(crate) fn subject_of(event: &Event) -> Key {
    let name = event.involved_object.name.as_deref().unwrap_or_default();
    workload_key(&Key::beside(event, name))
}

/// Kubernetes shortens a long workload name when it names the pods' owner, so only the start is compared.
pub(crate) fn workload_key(workload: &Key) -> Key {
    Key {
        namespace: workload.namespace.clone(),
        name: workload.name.get(..200).unwrap_or(&workload.name).into(),
    }
}

/// The selector in a workload's spec, if it has a valid one.
pub(crate) fn selector_of(spec: &Value) -> Option<Selector> {
    LabelSelector::deserialize(&spec["selector"])
        .ok()?
        .try_into()
        .ok()
}
