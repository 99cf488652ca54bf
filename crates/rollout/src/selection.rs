//! From a rollout's spec to its nodes, and to the settings of their drains.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashSet},
    time::Duration,
};

use k8s_openapi::{
    api::core::v1::{Node, Pod},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
    jiff::Timestamp,
};
use kube::{
    ResourceExt,
    core::{ParseExpressionError, Selector, SelectorExt},
};
use windlass_api::navarchos::{DrainSpec, NodeRolloutSpec, SelectedNode, Surge};
use windlass_cluster::ObjectKey;
use windlass_health::meta::uid;

use crate::{
    drain::{self, Treatment},
    text::listing,
};

/// Why a rollout has no nodes.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SelectionError {
    /// These names are in `nodeNames`, and no node has them.
    #[error("spec.nodeNames: there is no node named {}", listing(.0))]
    UnknownNames(Vec<String>),
    /// Nothing matches.
    #[error("no node matches spec.nodeSelectors or spec.nodeNames")]
    NoMatch,
    /// The selector at this position is empty, and `allNodes` isn't set.
    #[error(
        "spec.nodeSelectors[{0}] is empty, and selects every node: set spec.allNodes to true if you mean that"
    )]
    EmptySelector(usize),
    /// The selector at this position is malformed.
    #[error("spec.nodeSelectors[{0}] is malformed")]
    BadSelector(usize, #[source] ParseExpressionError),
}

/// The nodes that the spec selects, each once, by priority and then by name.
pub(crate) fn select(
    spec: &NodeRolloutSpec,
    nodes: &[&Node],
) -> Result<Vec<SelectedNode>, SelectionError> {
    let mut selectors = Vec::new();
    for (position, entry) in spec.node_selectors.iter().enumerate() {
        let selector = Selector::try_from(entry.selector.clone())
            .map_err(|error| SelectionError::BadSelector(position, error))?;
        if selector.selects_all() && !spec.all_nodes {
            return Err(SelectionError::EmptySelector(position));
        }
        selectors.push((selector, entry.replacement.priority));
    }
    if spec.all_nodes && selectors.is_empty() && spec.node_names.is_empty() {
        selectors.push((Selector::default(), 0));
    }

    let mut named = BTreeMap::new();
    for entry in &spec.node_names {
        let priority = named.entry(entry.name.clone()).or_insert(i64::MIN);
        *priority = entry.replacement.priority.max(*priority);
    }
    let known: HashSet<_> = nodes.iter().map(|node| node.name_any()).collect();
    let unknown: BTreeSet<_> = named
        .keys()
        .filter(|name| !known.contains(*name))
        .cloned()
        .collect();
    if !unknown.is_empty() {
        return Err(SelectionError::UnknownNames(unknown.into_iter().collect()));
    }

    let choose = |node: &&Node| {
        let matching = selectors
            .iter()
            .filter(|(selector, _)| selector.matches(node.labels()));
        let priority = named
            .get(&node.name_any())
            .or_else(|| matching.map(|(_, priority)| priority).max())?;
        Some(
            SelectedNode::builder()
                .name(node.name_any())
                .uid(uid(*node))
                .priority(*priority)
                .build(),
        )
    };
    let mut selected: Vec<_> = nodes.iter().filter_map(choose).collect();
    selected.sort_by_cached_key(|node| (Reverse(node.priority), node.name.clone()));
    if selected.is_empty() {
        Err(SelectionError::NoMatch)
    } else {
        Ok(selected)
    }
}

/// The selectors `waitFor` and `ignore`, or the name of one that is empty or malformed.
pub(crate) fn pod_selectors(spec: &DrainSpec) -> Result<[Option<Selector>; 2], &'static str> {
    let read = |selector: &Option<LabelSelector>, name| {
        let parse = |selector| {
            Selector::try_from(selector)
                .ok()
                .filter(|parsed| !parsed.selects_all())
                .ok_or(name)
        };
        selector.clone().map(parse).transpose()
    };
    Ok([
        read(&spec.wait_for, "waitFor")?,
        read(&spec.ignore, "ignore")?,
    ])
}

pub(crate) fn drain_options(spec: &DrainSpec) -> drain::Options {
    // Admission refuses a bad selector. Should one get through, we wait for all pods and stop none.
    let [wait_for, ignore] =
        pod_selectors(spec).unwrap_or_else(|_| [Some(Selector::default()), None]);
    drain::Options {
        timeout: Duration::from_secs(spec.timeout_seconds.into()),
        grace_period_seconds: spec.grace_period_seconds,
        delete_empty_dir_data: spec.delete_empty_dir_data,
        force: spec.force,
        wait_for,
        ignore,
        override_marks: spec.override_marks,
        surge: spec.surge != Surge::Never,
        ..drain::Options::default()
    }
}

/// The drain of these nodes, which have these pods, as the ledger sees it.
pub(crate) fn ledger_drain<'a>(
    nodes: impl IntoIterator<Item = &'a String>,
    pods: &[&Pod],
    options: &drain::Options,
    now: Timestamp,
) -> windlass_cluster::Drain {
    let needs_no_room = |pod: &&&Pod| {
        matches!(
            options.treatment_at(pod, now),
            Treatment::Ignore(_) | Treatment::LetFinish
        )
    };
    windlass_cluster::Drain::of(nodes).sparing(
        pods.iter()
            .filter(needs_no_room)
            .map(|pod| ObjectKey::of(&pod.metadata)),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_name_beats_a_selector_and_the_highest_selector_wins() {
        let nodes = ["a", "b", "c", "d", "spare"].map(|name| {
            let metadata = json!({ "name": name, "uid": name, "labels": { "id": name } });
            from_value::<Node>(json!({ "metadata": metadata })).unwrap()
        });
        let among = |ids: &[&str]| json!([{ "key": "id", "operator": "In", "values": ids }]);
        let spec = json!({
            "nodeSelectors": [
                { "matchExpressions": among(&["c", "d"]), "replacement": { "priority": 20 } },
                { "matchExpressions": among(&["b", "c"]), "replacement": { "priority": 10 } },
                { "matchExpressions": among(&["a", "b", "c", "d"]) },
            ],
            "nodeNames": [{ "name": "d", "replacement": { "priority": -1 } }],
        });
        let selected = select(&from_value(spec).unwrap(), &nodes.each_ref()).unwrap();
        let order: Vec<_> = (selected.iter())
            .map(|node| (&*node.name, node.priority))
            .collect();
        assert_eq!(order, [("c", 20), ("b", 10), ("a", 0), ("d", -1)]);
    }
}
