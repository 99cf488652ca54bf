//! The order in which nodes start. The scheduler and the preview both run [`Rules::admit`].

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
};

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use windlass_api::navarchos::{Procedure, SelectedNode};
use windlass_health::node;

use crate::{hold::Hold, text::listing};

/// The record of the slots must fit in an annotation, whatever the length of the names.
const MOST_SLOTS: usize = 400;

/// kubeadm's role, its former name, RKE's spelling, and the role of nodes that run only etcd.
const CONTROL_PLANE_ROLES: [&str; 4] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/controlplane",
    "node-role.kubernetes.io/etcd",
];

pub(crate) fn is_control_plane(node: &Node) -> bool {
    CONTROL_PLANE_ROLES
        .iter()
        .any(|role| node.labels().contains_key(*role))
}

/// The nodes in progress, by name. One that is deleted has no object.
pub(crate) type Busy<'a> = HashMap<&'a str, Option<&'a Node>>;

/// A node that is yet to start.
pub(crate) struct Candidate<'a> {
    pub(crate) selected: &'a SelectedNode,
    pub(crate) node: Option<&'a Node>,
    /// It starts only while fewer nodes than this are in progress.
    pub(crate) limit: usize,
    /// See [`opening_load`].
    pub(crate) load: usize,
}

/// How many pods a node has to move, where that decides its turn.
///
/// The pods of a rollout's first node have no finished node to go to, and so move twice. With
/// `uncordon`, the emptiest node therefore goes first.
pub(crate) fn opening_load(
    procedure: &Procedure,
    has_begun: bool,
    count: impl FnOnce() -> usize,
) -> usize {
    if procedure.uncordon && !has_begun {
        count()
    } else {
        0
    }
}

/// What all active rollouts together require of the nodes in progress.
pub(crate) struct Rules<'a> {
    limit: usize,
    /// The highest priority that is yet to finish.
    top_priority: i64,
    topology_keys: BTreeSet<&'a str>,
    control_plane: Vec<&'a Node>,
}

impl<'a> Rules<'a> {
    /// For a cluster with these nodes and no rollout.
    pub(crate) fn new(nodes: impl IntoIterator<Item = &'a Node>) -> Self {
        Self {
            limit: MOST_SLOTS,
            top_priority: i64::MIN,
            topology_keys: BTreeSet::new(),
            control_plane: nodes
                .into_iter()
                .filter(|node| is_control_plane(node))
                .collect(),
        }
    }

    /// Adds a rollout's settings. Lower priorities wait for `top_priority`, if it has one.
    pub(crate) fn add(
        &mut self,
        limit: usize,
        top_priority: Option<i64>,
        topology_key: Option<&'a str>,
    ) {
        self.limit = self.limit.min(limit);
        self.top_priority = self.top_priority.max(top_priority.unwrap_or(i64::MIN));
        self.topology_keys.extend(topology_key);
    }

    /// Offers `start` each candidate that the rules allow, by priority, topology domain, load and name.
    /// Returns the others in that order, and those that `start` turned down.
    pub(crate) fn admit<T>(
        &self,
        mut queue: Vec<(Candidate<'a>, T)>,
        mut busy: Busy<'a>,
        mut start: impl FnMut(&T) -> Result<(), Hold>,
    ) -> Vec<(T, Hold)> {
        queue.sort_by_cached_key(
            |(
                Candidate {
                    selected,
                    node,
                    load,
                    ..
                },
                _,
            )| {
                (
                    Reverse(selected.priority),
                    node.map(|node| self.domain(node)),
                    *load,
                    &selected.name,
                )
            },
        );
        let mut waiting = Vec::new();
        for (candidate, item) in queue {
            match self.check(&candidate, &busy).and_then(|()| start(&item)) {
                Ok(()) => busy.extend([(&*candidate.selected.name, candidate.node)]),
                Err(hold) => waiting.push((item, hold)),
            }
        }
        waiting
    }

    fn check(&self, candidate: &Candidate, busy: &Busy) -> Result<(), Hold> {
        let is_in_another_domain = |node| {
            busy.values()
                .flatten()
                .any(|other| self.domain(other) != self.domain(node))
        };
        if candidate.selected.priority < self.top_priority {
            Err(Hold::Priority)
        } else if busy.contains_key(&*candidate.selected.name) {
            Err(Hold::NodeBusy)
        } else if !self.topology_keys.is_empty() && candidate.node.is_some_and(is_in_another_domain)
        {
            Err(Hold::Topology(listing(&self.topology_keys)))
        } else if busy.len() >= self.limit.min(candidate.limit) {
            Err(Hold::Slots(self.limit))
        } else if candidate.node.is_some_and(is_control_plane) {
            self.check_control_plane(&candidate.selected.name, busy)
        } else {
            Ok(())
        }
    }

    fn check_control_plane(&self, name: &str, busy: &Busy) -> Result<(), Hold> {
        let mut unready = Vec::new();
        for other in &self.control_plane {
            let other_name = other.name_any();
            if busy.contains_key(&*other_name) {
                return Err(Hold::ControlPlaneBusy);
            } else if other_name != name && !node::is_ready(other) {
                unready.push(other_name);
            }
        }
        unready.sort();
        if unready.is_empty() {
            Ok(())
        } else {
            Err(Hold::ControlPlaneNotReady(unready))
        }
    }

    /// The node's value of each topology key. Lacking the label is a value like any other.
    fn domain<'n>(&self, node: &'n Node) -> Vec<Option<&'n String>> {
        self.topology_keys
            .iter()
            .map(|key| node.labels().get(*key))
            .collect()
    }
}
