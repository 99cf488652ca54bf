//! The state of a pod as a whole.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Node, Pod},
    jiff::Timestamp,
};
use serde::{Deserialize, Serialize};

use super::{ClientStatus, NetworkStatus, TaskState, diagnosis::diagnose, task::tasks};
use crate::{
    Problem,
    pod::{condition, phase},
};

/// An allocation's standing in a deployment.
///
/// Whoever watches the pod sets `healthy` and `timestamp`. Whoever runs the deployment owns
/// `canary` and `modify_index`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct DeploymentStatus {
    /// The verdict on the allocation's health, once there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub healthy: Option<bool>,
    /// When the verdict was reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<Timestamp>,
    /// Whether the allocation is a canary.
    pub canary: bool,
    /// The deployment's revision counter when it last changed this status.
    pub modify_index: u64,
}

/// A snapshot of a pod, small enough to store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct State {
    /// The UID of the pod that this describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// The overall status.
    pub client_status: ClientStatus,
    /// The status in words.
    pub client_description: String,
    /// What keeps the pod from being ready, if anything does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
    /// Since when the pod has been ready with no container restarting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_since: Option<Timestamp>,
    /// The allocation's standing in a deployment. A pod doesn't carry one: callers set it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment_status: Option<DeploymentStatus>,
    /// The tasks, by container name.
    pub task_states: BTreeMap<String, TaskState>,
    /// The pod's network, once it has an address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_status: Option<NetworkStatus>,
}

impl State {
    /// Reads a pod, taking its kubelet's last report at its word.
    pub fn of(pod: &Pod) -> Self {
        let tasks = tasks(pod);
        let client_status = match phase(pod) {
            _ if !tasks.is_empty() => ClientStatus::of_tasks(tasks.iter().map(|task| &task.state)),
            // Without a spec there are no tasks, which must not read as "all complete".
            Some("Succeeded") => ClientStatus::Complete,
            Some("Failed") => ClientStatus::Failed,
            Some("Running") => ClientStatus::Running,
            _ => ClientStatus::Pending,
        };
        let problem = diagnose(pod, &tasks, client_status);
        // A quick restart can slip between two reports and leave the condition's time untouched.
        let starts = tasks.iter().filter_map(|task| task.state.started_at);
        let ready = condition(pod, "Ready").and_then(|c| c.last_transition_time.as_ref());
        let ready_since = starts.chain(ready.map(|time| time.0)).max();

        let mut state = Self {
            uid: pod.metadata.uid.clone(),
            ready_since,
            task_states: tasks
                .into_iter()
                .map(|task| (task.container.name.clone(), task.state))
                .collect(),
            network_status: NetworkStatus::of(pod),
            ..Self::default()
        };
        state.set_status(client_status, problem);
        if phase(pod) == Some("Unknown") {
            state.mark_unreachable();
        }
        state
    }

    /// Reads a pod in the light of its node: on an unreachable one, a pod that had not ended is
    /// [`Unknown`](ClientStatus::Unknown).
    pub fn on_node(pod: &Pod, node: &Node) -> Self {
        let mut state = Self::of(pod);
        if is_unreachable(node) {
            state.mark_unreachable();
        }
        state
    }

    /// Moves on to a newer reading of the pod, keeping the deployment status.
    ///
    /// `None`, or a namesake with another UID, means that the pod vanished, and gives
    /// [`Lost`](ClientStatus::Lost). A terminal status never changes.
    pub fn update(&mut self, newer: Option<Self>) {
        match newer.filter(|newer| self.uid.is_none() || newer.uid == self.uid) {
            Some(newer) if !self.is_terminal() || newer.client_status == self.client_status => {
                *self = Self {
                    deployment_status: self.deployment_status.take(),
                    ..newer
                };
            }
            None if !self.is_terminal() => self.set_status(ClientStatus::Lost, Some(Problem::Lost)),
            _ => {}
        }
    }

    /// Whether the client status is final.
    pub fn is_terminal(&self) -> bool {
        self.client_status.is_terminal()
    }

    /// Records a verdict on health, leaving the canary flag and modify index as they are.
    pub fn set_deployment_status(&mut self, timestamp: Timestamp, healthy: bool) {
        let status = self.deployment_status.get_or_insert_default();
        status.healthy = Some(healthy);
        status.timestamp = Some(timestamp);
    }

    /// Forgets the verdict on health, leaving the canary flag and modify index as they are.
    pub fn clear_deployment_status(&mut self) {
        if let Some(status) = &mut self.deployment_status {
            status.healthy = None;
            status.timestamp = None;
        }
    }

    fn mark_unreachable(&mut self) {
        if !self.is_terminal() {
            self.set_status(ClientStatus::Unknown, Some(Problem::NodeUnreachable));
        }
    }

    fn set_status(&mut self, status: ClientStatus, problem: Option<Problem>) {
        self.client_status = status;
        self.client_description = problem.as_ref().map_or_else(
            || "the pod is running and ready".to_owned(),
            Problem::to_string,
        );
        if problem.is_some() {
            self.ready_since = None;
        }
        self.problem = problem;
    }
}

fn is_unreachable(node: &Node) -> bool {
    let mut conditions = node
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    let mut taints = node
        .spec
        .iter()
        .flat_map(|spec| spec.taints.iter().flatten());
    conditions.any(|c| c.type_ == "Ready" && c.status == "Unknown")
        || taints.any(|taint| taint.key == "node.kubernetes.io/unreachable")
}
