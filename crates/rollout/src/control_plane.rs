//! When a control-plane node may start. The dispatcher and the preview both ask here.

use std::fmt;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::{objects::is_node_ready, text::listing};

/// kubeadm's role, its former name, RKE's spelling, and the role of nodes that run only etcd.
const ROLES: [&str; 4] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/controlplane",
    "node-role.kubernetes.io/etcd",
];

pub(crate) fn is_member(node: &Node) -> bool {
    ROLES.iter().any(|role| node.labels().contains_key(*role))
}

/// Why a control-plane node must wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// Another one is in progress.
    Busy,
    /// These others aren't Ready.
    NotReady(Vec<String>),
}

/// What keeps `node` from starting. `members` are all control-plane nodes of the cluster.
pub(crate) fn obstacle(
    node: &Node,
    members: &[&Node],
    is_in_progress: impl Fn(&str) -> bool,
) -> Option<Obstacle> {
    if !is_member(node) {
        return None;
    }
    let others = members
        .iter()
        .filter(|other| other.metadata.name != node.metadata.name);
    if others
        .clone()
        .any(|other| is_in_progress(&other.name_any()))
    {
        return Some(Obstacle::Busy);
    }
    let unready = others.filter(|other| !is_node_ready(other));
    let mut names: Vec<_> = unready.map(|other| other.name_any()).collect();
    names.sort();
    (!names.is_empty()).then_some(Obstacle::NotReady(names))
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Busy => f.write_str("another control-plane node is in progress"),
            Self::NotReady(names) => {
                write!(
                    f,
                    "other control-plane nodes aren't Ready: {}",
                    listing(names)
                )
            }
        }
    }
}
