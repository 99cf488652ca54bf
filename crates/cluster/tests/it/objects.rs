//! Short ways to write objects.

use k8s_openapi::{
    DeepMerge,
    api::{
        core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod},
        discovery::v1::EndpointSlice,
    },
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use windlass_cluster::{Ledger, ObjectKey, Quantity};

pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";
pub(crate) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub(crate) fn parse<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

/// The object with a JSON merge patch applied.
pub(crate) fn with<T: DeserializeOwned + serde::Serialize>(object: &T, patch: Value) -> T {
    let mut json = json!(object);
    json.merge_from(patch);
    parse(json)
}

pub(crate) fn q(text: &str) -> Quantity {
    text.parse().unwrap()
}

pub(crate) fn key(name: &str) -> ObjectKey {
    ObjectKey::new("shop", name)
}

pub(crate) fn node(name: &str, cpu: &str) -> Node {
    parse(json!({
        "metadata": {"name": name, "labels": {HOSTNAME: name}},
        "status": {
            "allocatable": {"cpu": cpu, "memory": "8Gi", "ephemeral-storage": "100Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }))
}

pub(crate) fn owned_by(kind: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{"kind": kind, "controller": true}]}})
}

/// A pod of a `ReplicaSet`. An empty node name leaves it unbound.
pub(crate) fn pod(name: &str, node: &str, cpu: &str) -> Pod {
    let pod = parse(json!({
        "metadata": {"namespace": "shop", "name": name},
        "spec": {"nodeName": node, "containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]},
    }));
    with(&pod, owned_by("ReplicaSet"))
}

pub(crate) fn using_claim(name: &str) -> Value {
    json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}})
}

/// A claim and a volume of one name, bound to each other and tied to a node.
pub(crate) fn local_volume(name: &str, node: &str) -> (PersistentVolumeClaim, PersistentVolume) {
    let term = json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]});
    parse(json!([
        {"metadata": {"namespace": "shop", "name": name}, "spec": {"volumeName": name}, "status": {"phase": "Bound"}},
        {
            "metadata": {"name": name},
            "spec": {"capacity": {"storage": "5Gi"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}},
        },
    ]))
}

pub(crate) fn slice(name: &str, service: &str, pods: &[(&str, bool)]) -> EndpointSlice {
    let endpoints: Vec<_> = (pods.iter())
        .map(|(pod, ready)| json!({"conditions": {"ready": ready}, "targetRef": {"kind": "Pod", "name": pod}}))
        .collect();
    parse(json!({
        "metadata": {"namespace": "shop", "name": name, "labels": {"kubernetes.io/service-name": service}},
        "endpoints": endpoints,
    }))
}

pub(crate) fn ledger(nodes: &[Node], pods: &[Pod]) -> Ledger {
    let mut ledger = Ledger::new();
    ledger.relist(nodes).unwrap();
    ledger.relist(pods).unwrap();
    ledger
}
