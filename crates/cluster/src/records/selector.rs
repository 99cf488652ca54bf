//! Labels, and the selectors that match them.
//!
//! kube's `Selector` matches only a `BTreeMap`, which costs too much to keep for every pod, and has
//! no `Gt` or `Lt`.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{
    api::core::v1::{Node, NodeSelector, NodeSelectorRequirement, PodSpec},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::core::{Expression, ObjectMeta};

use super::{NodeRecord, Shared};

/// Pairs sorted by key.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Labels(Box<[(Arc<str>, Arc<str>)]>);

impl Labels {
    pub(super) fn of(metadata: &ObjectMeta, shared: &mut Shared) -> Arc<Self> {
        let mut share = |text: &String| shared.strings.share(text.as_str());
        let pairs = metadata
            .labels
            .iter()
            .flatten()
            .map(|(key, value)| (share(key), share(value)))
            .collect();
        shared.labels.share(Self(pairs))
    }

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

    pub(super) fn of(selector: &NodeSelector) -> Self {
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

    pub(crate) fn admits(&self, name: &str, node: &NodeRecord) -> bool {
        self.matches(name, &node.labels)
    }

    fn matches(&self, name: &str, labels: &Labels) -> bool {
        self.0.iter().any(|term| {
            labels.satisfy(&term.labels) && term.name.iter().all(|field| field.accepts(Some(name)))
        })
    }
}

/// Whether the node meets a pod's node selector and required node affinity. Taints and room don't count.
pub fn selects_node(pod: &PodSpec, node: &Node) -> bool {
    let labels = Labels::of(&node.metadata, &mut Shared::default());
    let name = node.metadata.name.as_deref().unwrap_or_default();
    labels.satisfy(&Requirement::all_equal(pod.node_selector.as_ref()))
        && NodeAffinity::required_by(pod).is_none_or(|affinity| affinity.matches(name, &labels))
}
