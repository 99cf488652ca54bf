//! The state of a drain.

use std::{fmt, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use windlass_health::meta::uid;

use super::{
    mark::Mark,
    treatment::{Exemption, Objection},
};
use crate::text::listing;

/// One pod, and no namesake of it. It displays as `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PodRef {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
}

impl PodRef {
    /// The reference to a pod.
    pub fn of(pod: &Pod) -> Self {
        Self {
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            uid: uid(pod).to_owned(),
        }
    }
}

/// The state of a drain. It displays as one line, which names the pods that it waits for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Whether it has ended, and how.
    pub outcome: Outcome,
    /// The pods that are gone, in the order in which they were seen to go. One whose eviction was merely accepted is still waited for.
    pub drained: Vec<PodRef>,
    /// The pods that have yet to go.
    pub waiting: Vec<(PodRef, Wait)>,
    /// The pods that stay.
    pub ignored: Vec<(PodRef, Exemption)>,
    /// The pods that the options don't allow to evict.
    pub refused: Vec<(PodRef, Objection)>,
    /// When to look again if nothing changes: for a retry, or for the timeout.
    pub recheck_after: Option<Duration>,
}

/// Whether a drain has ended, and how.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Pods have yet to go.
    #[default]
    Draining,
    /// Only ignored pods are left.
    Drained,
    /// A pod may not be evicted, so no more are.
    Refused,
    /// Pods were left when the time was up.
    TimedOut,
}

/// Why a pod is still on the node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// Its eviction hasn't been sent.
    Due,
    /// It is being deleted, and its node hasn't confirmed that it has stopped.
    Terminating,
    /// It is left to finish by itself.
    Finishing,
    /// It is left to finish, because it asks for that.
    Marked(Mark),
    /// Its budget allows no disruption. The name is absent until we have seen that budget.
    Budget(Option<String>),
    /// These budgets all select it, and Kubernetes evicts no pod that has more than one.
    SeveralBudgets(Vec<String>),
    /// Its namespace is being deleted. That forbids evictions, and will remove the pod.
    NamespaceTerminating,
    /// The API server is too busy.
    Throttled,
    /// Its controller has put one pod after another on the node, so it is evicted only after a pause.
    KeepsComingBack,
    /// The eviction failed with this message.
    Failed(String),
    /// It serves until its replacement is ready. If that is in trouble, this says how.
    Replacing(Option<String>),
    /// It is replaced next, after another pod of its Deployment.
    Queued,
    /// It is its workload's only ready pod. If the others are in trouble, this says how.
    LastReady(Option<String>),
    /// It has a critical priority class, and goes after the other pods.
    Critical,
    /// Taking it out of its `ReplicaSet`, or putting it back, failed with this message.
    SurgeFailed(String),
}

impl Wait {
    /// Whether something is in the way, as opposed to the pod being on its way.
    pub fn is_blocked(&self) -> bool {
        !matches!(
            self,
            Self::Due
                | Self::Terminating
                | Self::Finishing
                | Self::Marked(_)
                | Self::Replacing(None)
                | Self::Queued
                | Self::LastReady(None)
                | Self::Critical
        )
    }
}

impl fmt::Display for PodRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Due => f.write_str("it is yet to be evicted"),
            Self::Terminating => f.write_str("it is terminating"),
            Self::Finishing => f.write_str("it is left to finish"),
            Self::Marked(mark) => write!(f, "it is marked {mark}, and is left to finish"),
            Self::Budget(Some(name)) => write!(f, "budget {name} allows no disruption"),
            Self::Budget(None) => f.write_str("its budget allows no disruption"),
            Self::SeveralBudgets(names) => {
                write!(
                    f,
                    "budgets {} overlap, and Kubernetes evicts no pod that has several",
                    listing(names)
                )
            }
            Self::NamespaceTerminating => f.write_str("its namespace is being deleted"),
            Self::Throttled => f.write_str("the API server is throttling evictions"),
            Self::KeepsComingBack => {
                f.write_str("its controller keeps putting pods on the cordoned node")
            }
            Self::Failed(message) => write!(f, "the eviction failed: {message}"),
            Self::Replacing(None) => f.write_str("it serves until its replacement is ready"),
            Self::Replacing(Some(fault)) => write!(f, "its replacement isn't ready: {fault}"),
            Self::Queued => f.write_str("another pod of its Deployment is replaced first"),
            Self::LastReady(None) => f.write_str("it is its workload's only ready pod"),
            Self::LastReady(Some(fault)) => {
                write!(f, "it is its workload's only ready pod: {fault}")
            }
            Self::Critical => f.write_str("it is critical, and goes last"),
            Self::SurgeFailed(message) => write!(f, "it can't be replaced first: {message}"),
        }
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The list is cut short, and blocked pods are the ones that a person can help.
        let mut waiting: Vec<_> = self.waiting.iter().collect();
        waiting.sort_by_key(|(_, wait)| !wait.is_blocked());
        let waiting = listing(waiting.iter().map(|(pod, wait)| format!("{pod} ({wait})")));
        match self.outcome {
            Outcome::Draining => write!(f, "waiting for {waiting}"),
            Outcome::TimedOut => write!(f, "the drain timed out waiting for {waiting}"),
            Outcome::Drained => f.write_str("the node is drained"),
            Outcome::Refused => {
                let refused = self
                    .refused
                    .iter()
                    .map(|(pod, why)| format!("{pod} ({why})"));
                write!(f, "refusing to evict {}", listing(refused))
            }
        }
    }
}
