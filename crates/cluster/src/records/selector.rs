//! Labels, and the selectors that match them.
//!
//! kube's `Selector` matches only a `BTreeMap`, which costs too much to keep for every pod, and has
//! no `Gt` or `Lt`.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{
    api::core::v1::{Node, NodeSelector, NodeSelectorRequirement, PersistentVolume, PodSpec},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{ResourceExt, core::Expression};

pub(super) const HOSTNAME: &str = "kubernetes.io/hostname";

/// Pairs sorted by key.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Labels(pub(super) Box<[(Arc<str>, Arc<str>)]>);

impl Labels {
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        let index = self
            .0
            .binary_search_by(|(listed, _)| (**listed).cmp(key))
            .ok()?;
        Some(&self.0[index].1)
    }

    pub(crate) fn satisfy(&self, requirements: &[Requirement]) -> bool {
        requirements
            .iter()
            .all(|requirement| requirement.accepts(self.get(&requirement.key)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Requirement {
    key: String,
    test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
    Above(i64),
    Below(i64),
    /// The scheduler lets an invalid requirement match nothing.
    Invalid,
}

impl Requirement {
    fn new(key: &str, operator: &str, values: Option<&Vec<String>>) -> Self {
        let values = values.cloned().unwrap_or_default();
        let bound = || values.first()?.parse().ok();
        let test = match operator {
            "In" => Test::In(values),
            "NotIn" => Test::NotIn(values),
            "Exists" => Test::Exists,
            "DoesNotExist" => Test::DoesNotExist,
            "Gt" => bound().map_or(Test::Invalid, Test::Above),
            "Lt" => bound().map_or(Test::Invalid, Test::Below),
            _ => Test::Invalid,
        };
        Self {
            key: key.to_owned(),
            test,
        }
    }

    pub(super) fn all_equal(labels: Option<&BTreeMap<String, String>>) -> Vec<Self> {
        let pairs = labels.into_iter().flatten();
        pairs
            .map(|(key, value)| Expression::Equal(key.clone(), value.clone()).into())
            .collect()
    }

    pub(super) fn all_of(selector: &LabelSelector) -> Vec<Self> {
        let mut all = Self::all_equal(selector.match_labels.as_ref());
        let expressions = selector.match_expressions.iter().flatten();
        all.extend(expressions.map(|e| Self::new(&e.key, &e.operator, e.values.as_ref())));
        all
    }

    fn accepts(&self, value: Option<&str>) -> bool {
        let among = |values: &[String]| values.iter().any(|listed| Some(listed.as_str()) == value);
        let number = || value?.parse::<i64>().ok();
        match &self.test {
            Test::In(values) => among(values),
            Test::NotIn(values) => !among(values),
            Test::Exists => value.is_some(),
            Test::DoesNotExist => value.is_none(),
            Test::Above(bound) => number().is_some_and(|number| number > *bound),
            Test::Below(bound) => number().is_some_and(|number| number < *bound),
            Test::Invalid => false,
        }
    }
}

impl From<Expression> for Requirement {
    fn from(expression: Expression) -> Self {
        let (key, test) = match expression {
            Expression::In(key, values) => (key, Test::In(values.into_iter().collect())),
            Expression::NotIn(key, values) => (key, Test::NotIn(values.into_iter().collect())),
            Expression::Equal(key, value) => (key, Test::In(vec![value])),
            Expression::NotEqual(key, value) => (key, Test::NotIn(vec![value])),
            Expression::Exists(key) => (key, Test::Exists),
            Expression::DoesNotExist(key) => (key, Test::DoesNotExist),
        };
        Self { key, test }
    }
}

/// Required node affinity: a node must match one of the terms.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeAffinity(Vec<NodeTerm>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct NodeTerm {
    labels: Vec<Requirement>,
    /// `metadata.name` is the only field that a term may test.
    name: Vec<Requirement>,
}

impl NodeAffinity {
    pub(super) fn required_by(spec: &PodSpec) -> Option<Self> {
        let affinity = spec.affinity.as_ref()?.node_affinity.as_ref()?;
        let required = &affinity.required_during_scheduling_ignored_during_execution;
        required.as_ref().map(Self::of)
    }

    pub(super) fn of_volume(volume: &PersistentVolume) -> Option<Self> {
        let affinity = volume.spec.as_ref()?.node_affinity.as_ref()?;
        affinity.required.as_ref().map(Self::of)
    }

    fn of(selector: &NodeSelector) -> Self {
        let read = |list: &Option<Vec<NodeSelectorRequirement>>| {
            list.iter()
                .flatten()
                .map(|r| Requirement::new(&r.key, &r.operator, r.values.as_ref()))
                .collect()
        };
        let terms = (selector.node_selector_terms.iter())
            .map(|term| NodeTerm {
                labels: read(&term.match_expressions),
                name: read(&term.match_fields),
            })
            // An empty term matches no node, not all of them.
            .filter(|term| !(term.labels.is_empty() && term.name.is_empty()));
        Self(terms.collect())
    }

    /// Whether a node matches, given its name and a look-up of its labels.
    pub(crate) fn admits<'a>(&self, name: &str, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().any(|term| {
            term.labels
                .iter()
                .all(|test| test.accepts(label(&test.key)))
                && term.name.iter().all(|test| test.accepts(Some(name)))
        })
    }

    fn admits_node(&self, node: &Node) -> bool {
        let name = node.metadata.name.as_deref().unwrap_or_default();
        self.admits(name, |key| node.labels().get(key).map(String::as_str))
    }
}

/// Whether the node meets a pod's node selector and required node affinity. Taints and room don't count.
pub fn selects_node(pod: &PodSpec, node: &Node) -> bool {
    let mut selector = pod.node_selector.iter().flatten();
    selector.all(|(key, value)| node.labels().get(key) == Some(value))
        && NodeAffinity::required_by(pod).is_none_or(|affinity| affinity.admits_node(node))
}

/// Whether the node meets the volume's node affinity, if it has one.
pub fn can_mount(node: &Node, volume: &PersistentVolume) -> bool {
    NodeAffinity::of_volume(volume).is_none_or(|affinity| affinity.admits_node(node))
}
