//! Which nodes can mount a volume.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{Node, NodeSelectorTerm, PersistentVolume};
use kube::ResourceExt;
use windlass_cluster::can_mount;
use windlass_runtime::{Cache, Index};

type Labels = BTreeMap<String, String>;

/// The cluster's nodes, indexed so that a question about one volume rarely reads them all.
#[derive(Clone)]
pub(crate) struct Topology {
    pub(crate) nodes: Cache<Node>,
    by_label: Index<Node>,
}

impl Topology {
    pub(crate) fn new(nodes: Cache<Node>) -> Self {
        let by_label = nodes.index(|node| as_text(node.labels()).collect::<Vec<_>>());
        Self { nodes, by_label }
    }

    /// The nodes that have all these labels. An empty selector asks for none.
    pub(crate) fn selected_by(&self, selector: &Labels) -> Vec<Arc<Node>> {
        let first = as_text(selector).next();
        let mut nodes = first.map_or_else(Vec::new, |label| self.by_label.get(&label));
        nodes.retain(|node| selects(selector, node));
        nodes
    }

    /// Whether the volume has a node affinity, and no node matches it.
    pub(crate) fn strands(&self, volume: &PersistentVolume) -> bool {
        terms(volume).is_some_and(|terms| !terms.iter().any(|term| self.has_node_for(term, volume)))
    }

    /// The term only narrows down the nodes to try.
    fn has_node_for(&self, term: &NodeSelectorTerm, volume: &PersistentVolume) -> bool {
        let fits = |node: &Node| can_mount(node, volume);
        let mut requirements = term.match_expressions.iter().flatten();
        match requirements.find(|requirement| requirement.operator == "In") {
            Some(one_of) => one_of
                .values
                .iter()
                .flatten()
                .any(|value| self.by_label.any(&label(&one_of.key, value), fits)),
            None => self.nodes.any(fits),
        }
    }
}

fn label(key: &str, value: &str) -> String {
    format!("{key}={value}")
}

/// Each label as `key=value`.
pub(crate) fn as_text(labels: &Labels) -> impl Iterator<Item = String> {
    labels.iter().map(|(key, value)| label(key, value))
}

pub(crate) fn selects(selector: &Labels, node: &Node) -> bool {
    selector
        .iter()
        .all(|(key, value)| node.labels().get(key) == Some(value))
}

fn terms(volume: &PersistentVolume) -> Option<&[NodeSelectorTerm]> {
    let affinity = volume.spec.as_ref()?.node_affinity.as_ref()?;
    Some(&affinity.required.as_ref()?.node_selector_terms)
}
