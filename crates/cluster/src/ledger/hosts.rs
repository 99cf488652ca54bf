//! Nodes, the pods on them, and the running sums of their requests.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    ObjectKey, Resources,
    records::{AntiAffinity, NodeRecord, PodRecord},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Hosts {
    by_name: BTreeMap<Arc<str>, Host>,
    node_of_pod: BTreeMap<ObjectKey, Arc<str>>,
    /// The anti-affinity terms that aren't modelled, each with the number of pods that have it.
    unmodelled_terms: BTreeMap<AntiAffinity, usize>,
}

/// Everything under one node name. Pods may be known before their node is, and outlive it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Host {
    node: Option<NodeRecord>,
    pub(crate) pods: BTreeMap<ObjectKey, Arc<PodRecord>>,
    pub(crate) requested: Resources,
}

impl Hosts {
    /// The nodes that exist, by name.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &NodeRecord, &Host)> {
        self.by_name
            .iter()
            .filter_map(|(name, host)| Some((name, host.node.as_ref()?, host)))
    }

    pub(crate) fn get(&self, name: &str) -> Option<(&NodeRecord, &Host)> {
        let host = self.by_name.get(name)?;
        Some((host.node.as_ref()?, host))
    }

    pub(crate) fn node_mut(&mut self, name: &str) -> Option<&mut NodeRecord> {
        self.by_name.get_mut(name)?.node.as_mut()
    }

    pub(crate) fn node_of(&self, pod: &ObjectKey) -> Option<&str> {
        self.node_of_pod.get(pod).map(AsRef::as_ref)
    }

    pub(crate) fn unmodelled_terms(&self) -> impl Iterator<Item = &AntiAffinity> {
        self.unmodelled_terms.keys()
    }

    pub(crate) fn set_node(&mut self, name: Arc<str>, node: NodeRecord) {
        self.by_name.entry(name).or_default().node = Some(node);
    }

    pub(crate) fn remove_node(&mut self, name: &str) {
        self.shrink(name, |host| host.node = None);
    }

    pub(crate) fn set_pod(&mut self, node: Arc<str>, pod: Arc<PodRecord>) {
        self.remove_pod(&pod.key);
        for term in pod.needs.anti_affinity.iter().filter(|term| !term.modelled) {
            *self.unmodelled_terms.entry(term.clone()).or_default() += 1;
        }
        self.node_of_pod.insert(pod.key.clone(), node.clone());
        let host = self.by_name.entry(node).or_default();
        host.requested += &pod.needs.requests;
        host.pods.insert(pod.key.clone(), pod);
    }

    pub(crate) fn remove_pod(&mut self, key: &ObjectKey) {
        let Some(node) = self.node_of_pod.remove(key) else {
            return;
        };
        let mut removed = None;
        self.shrink(&node, |host| {
            removed = host
                .pods
                .remove(key)
                .inspect(|pod| host.requested -= &pod.needs.requests);
        });
        for term in removed.iter().flat_map(|pod| &pod.needs.anti_affinity) {
            match self.unmodelled_terms.get_mut(term) {
                Some(1) => drop(self.unmodelled_terms.remove(term)),
                Some(count) => *count -= 1,
                None => {}
            }
        }
    }

    /// Takes something from a host, and forgets the host once nothing is left.
    fn shrink(&mut self, name: &str, change: impl FnOnce(&mut Host)) {
        if let Some(host) = self.by_name.get_mut(name) {
            change(host);
            if host.node.is_none() && host.pods.is_empty() {
                self.by_name.remove(name);
            }
        }
    }
}
