use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Node, NodeSpec, Taint},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::api::ObjectMeta;

pub(super) const HOSTNAME: &str = "kubernetes.io/hostname";

/// How a simulated node registers. See [`Cluster::add_node`](crate::Cluster::add_node).
#[derive(Clone, Debug)]
#[must_use]
pub struct NodeOptions {
    pub(super) name: String,
    pub(super) allocatable: BTreeMap<String, Quantity>,
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
}

impl NodeOptions {
    /// A Linux node with 32 CPUs, 128 GiB of memory, 1 TiB of scratch space and room for 250 pods.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            name: name.clone(),
            allocatable: BTreeMap::new(),
            labels: BTreeMap::new(),
            taints: Vec::new(),
        }
        .label(HOSTNAME, name)
        .label("kubernetes.io/os", "linux")
        .label("kubernetes.io/arch", "amd64")
        .allocatable("cpu", "32")
        .allocatable("memory", "128Gi")
        .allocatable("ephemeral-storage", "1Ti")
        .allocatable("pods", "250")
    }

    /// Sets a label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Adds a taint. `value` may be empty, and `effect` is `NoSchedule`, for example.
    pub fn taint(
        mut self,
        key: impl Into<String>,
        value: impl Into<String>,
        effect: impl Into<String>,
    ) -> Self {
        let value = Some(value.into()).filter(|value| !value.is_empty());
        self.taints.push(Taint {
            key: key.into(),
            value,
            effect: effect.into(),
            ..Taint::default()
        });
        self
    }

    /// Sets how much of a resource the node offers, as both its capacity and its allocatable.
    pub fn allocatable(mut self, resource: impl Into<String>, quantity: impl Into<String>) -> Self {
        self.allocatable
            .insert(resource.into(), Quantity(quantity.into()));
        self
    }

    pub(super) fn to_node(&self) -> Node {
        // Without this, the attach-detach controller leaves the node's volumes to the kubelet.
        let managed = (
            "volumes.kubernetes.io/controller-managed-attach-detach".to_owned(),
            "true".to_owned(),
        );
        Node {
            metadata: ObjectMeta {
                name: Some(self.name.clone()),
                labels: Some(self.labels.clone()),
                annotations: Some([managed].into()),
                ..ObjectMeta::default()
            },
            spec: Some(NodeSpec {
                taints: Some(self.taints.clone()),
                ..NodeSpec::default()
            }),
            status: None,
        }
    }
}
