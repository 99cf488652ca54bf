//! The checkpoint of a rollout.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
use windlass_api::navarchos::{NodeRollout, SelectedNode};
use windlass_health::meta::uid;

use super::annotation;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::controller) struct RolloutCheckpoint {
    /// The rollout's first UID, by which its replacements know it.
    pub(in crate::controller) uid: String,
    pub(in crate::controller) selection: Selection,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(in crate::controller) completion_timestamp: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::controller) enum Selection {
    /// The spec selected no node, for this reason.
    Refused(String),
    /// The names of the nodes, by priority.
    Nodes(Vec<Group>),
    /// The names don't fit in an annotation.
    TooLarge,
}

/// The nodes of one priority.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::controller) struct Group {
    pub(in crate::controller) priority: i64,
    pub(in crate::controller) waiting: Vec<String>,
    /// In progress or failed, or in a large rollout perhaps so.
    pub(in crate::controller) started: Vec<String>,
    pub(in crate::controller) completed: Vec<String>,
}

pub(in crate::controller) fn original_uid(rollout: &NodeRollout) -> &str {
    let status = rollout.status.as_ref();
    status
        .and_then(|status| status.original_uid.as_deref())
        .unwrap_or(uid(rollout))
}

impl Selection {
    pub(in crate::controller) fn of(
        nodes: &[SelectedNode],
        started: &BTreeSet<String>,
        completed: &BTreeSet<String>,
    ) -> Self {
        let mut groups = BTreeMap::new();
        for node in nodes {
            let group = groups.entry(node.priority).or_insert_with(|| Group {
                priority: node.priority,
                ..Group::default()
            });
            let list = if completed.contains(&node.name) {
                &mut group.completed
            } else if started.contains(&node.name) {
                &mut group.started
            } else {
                &mut group.waiting
            };
            list.push(node.name.clone());
        }
        Self::Nodes(groups.into_values().rev().collect())
    }
}

impl RolloutCheckpoint {
    /// The checkpoint of a restored rollout that has yet to get its status back.
    pub(in crate::controller) fn pending(rollout: &NodeRollout) -> Option<Self> {
        let observed = rollout
            .status
            .as_ref()
            .and_then(|status| status.observed_uid.as_deref());
        (observed != Some(uid(rollout))).then(|| annotation::read(rollout))?
    }

    /// Annotates a copy of a rollout.
    pub(in crate::controller) fn write(rollout: &mut NodeRollout, selection: Selection) {
        let mut checkpoint = Self {
            uid: original_uid(rollout).to_owned(),
            selection,
            completion_timestamp: rollout
                .status
                .as_ref()
                .and_then(|status| status.completion_timestamp.clone()),
        };
        if !annotation::write(rollout, &checkpoint) {
            checkpoint.selection = Selection::TooLarge;
            annotation::write(rollout, &checkpoint);
        }
    }
}

#[cfg(test)]
mod tests {
    use windlass_api::navarchos::NodeRolloutSpec;

    use super::*;

    fn annotated(nodes: usize) -> NodeRollout {
        let mut rollout = NodeRollout::new("patch", NodeRolloutSpec::default());
        let group = Group {
            waiting: (0..nodes).map(|index| format!("{index:047}")).collect(),
            ..Group::default()
        };
        RolloutCheckpoint::write(&mut rollout, Selection::Nodes(vec![group]));
        rollout
    }

    #[test]
    fn a_copy_under_another_name_has_no_checkpoint() {
        let mut rollout = annotated(1);
        assert!(RolloutCheckpoint::pending(&rollout).is_some());
        rollout.metadata.name = Some("copy".into());
        assert_eq!(RolloutCheckpoint::pending(&rollout), None);
    }

    #[test]
    fn five_thousand_nodes_fit_and_more_still_leave_a_mark() {
        let selection = |nodes| {
            RolloutCheckpoint::pending(&annotated(nodes))
                .unwrap()
                .selection
        };
        assert!(matches!(selection(5000), Selection::Nodes(_)));
        assert_eq!(selection(5300), Selection::TooLarge);
    }
}
