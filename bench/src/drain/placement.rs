//! Where the pods are.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

/// The node of each pod.
#[derive(Default)]
pub(super) struct Placement(pub(super) HashMap<String, String>);

impl Placement {
    pub(super) fn take_in(&mut self, pod: Pod, exists: bool) {
        let name = pod.name_any();
        self.0.remove(&name);
        let node = pod.spec.and_then(|spec| spec.node_name).filter(|_| exists);
        self.0.extend(node.map(|node| (name, node)));
    }

    pub(super) fn on(&self, node: &str) -> impl Iterator<Item = &String> {
        (self.0.iter()).filter_map(move |(pod, own)| (own == node).then_some(pod))
    }
}
