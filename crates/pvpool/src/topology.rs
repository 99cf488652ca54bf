//! Which nodes can mount a volume.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{
    Node, NodeSelectorRequirement, NodeSelectorTerm, PersistentVolume,
};
use kube::ResourceExt;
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
        let by_label = nodes.index(|node| spelt(node.labels()).collect::<Vec<_>>());
        Self { nodes, by_label }
    }

    /// The nodes that have all these labels. An empty selector asks for none.
    pub(crate) fn selected_by(&self, selector: &Labels) -> Vec<Arc<Node>> {
        let first = spelt(selector).next();
        let mut nodes = first.map_or_else(Vec::new, |label| self.by_label.get(&label));
        nodes.retain(|node| selects(selector, node));
        nodes
    }

    /// Whether the volume has a node affinity, and no node matches it.
    pub(crate) fn strands(&self, volume: &PersistentVolume) -> bool {
        terms(volume).is_some_and(|terms| !terms.iter().any(|term| self.has_node_for(term)))
    }

    fn has_node_for(&self, term: &NodeSelectorTerm) -> bool {
        let fits = |node: &Node| matches(term, node);
        let mut requirements = term.match_expressions.iter().flatten();
        match requirements.find(|requirement| requirement.operator == "In") {
            Some(one_of) => values(one_of)
                .iter()
                .any(|value| self.by_label.any(&label(&one_of.key, value), fits)),
            None => self.nodes.any(fits),
        }
    }
}

fn label(key: &str, value: &str) -> String {
    format!("{key}={value}")
}

/// Each label as `key=value`.
pub(crate) fn spelt(labels: &Labels) -> impl Iterator<Item = String> {
    labels.iter().map(|(key, value)| label(key, value))
}

pub(crate) fn selects(selector: &Labels, node: &Node) -> bool {
    selector
        .iter()
        .all(|(key, value)| node.labels().get(key) == Some(value))
}

pub(crate) fn can_mount(node: &Node, volume: &PersistentVolume) -> bool {
    terms(volume).is_none_or(|terms| terms.iter().any(|term| matches(term, node)))
}

fn terms(volume: &PersistentVolume) -> Option<&[NodeSelectorTerm]> {
    let affinity = volume.spec.as_ref()?.node_affinity.as_ref()?;
    Some(&affinity.required.as_ref()?.node_selector_terms)
}

fn matches(term: &NodeSelectorTerm, node: &Node) -> bool {
    let on_labels = term.match_expressions.iter().flatten();
    let on_labels = on_labels.map(|required| holds(required, node.labels().get(&required.key)));
    // The name is the only field that the server lets a term test.
    let on_name = term.match_fields.iter().flatten();
    let on_name = on_name.map(|required| holds(required, node.metadata.name.as_ref()));
    let mut results = on_labels.chain(on_name).peekable();
    // An empty term matches no node.
    results.peek().is_some() && results.all(|holds| holds)
}

fn holds(requirement: &NodeSelectorRequirement, actual: Option<&String>) -> bool {
    let is_listed = actual.is_some_and(|actual| values(requirement).contains(actual));
    let number = |text: Option<&String>| text?.parse::<i64>().ok();
    let numbers = || number(actual).zip(number(values(requirement).first()));
    match requirement.operator.as_str() {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => actual.is_some(),
        "DoesNotExist" => actual.is_none(),
        "Gt" => numbers().is_some_and(|(actual, bound)| actual > bound),
        "Lt" => numbers().is_some_and(|(actual, bound)| actual < bound),
        _ => false,
    }
}

fn values(requirement: &NodeSelectorRequirement) -> &[String] {
    requirement.values.as_deref().unwrap_or_default()
}
