//! Containers as tasks.

use k8s_openapi::{
    api::core::v1::{
        Container, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus, Pod,
    },
    jiff::Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::{
    Exit,
    pod::{has_finished, phase},
};

/// Where a task is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskPhase {
    /// It has not started, or has exited and will be restarted.
    #[default]
    Pending,
    /// It is running.
    Running,
    /// It will not run again.
    Dead,
}

/// The part that a container plays in its pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TaskRole {
    /// An init container that runs to its end before the next one starts.
    Init,
    /// An init container with `restartPolicy: Always`, which runs beside the main ones.
    Sidecar,
    /// An ordinary container.
    #[default]
    Main,
}

/// The state of one container. Ephemeral containers are not tasks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct TaskState {
    /// Where the task is in its life.
    pub state: TaskPhase,
    /// The part that it plays.
    pub role: TaskRole,
    /// Whether it ended for good, and badly.
    pub failed: bool,
    /// Whether it passes its readiness probe.
    pub ready: bool,
    /// How often it was restarted.
    pub restarts: u32,
    /// When its current or last run began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// When it died.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
    /// How its latest finished run ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_exit: Option<Exit>,
}

/// A task, with the parts of the pod that it was read from.
pub(super) struct Task<'a> {
    pub(super) container: &'a Container,
    pub(super) waiting: Option<&'a ContainerStateWaiting>,
    pub(super) state: TaskState,
}

/// The pod's tasks, in the order in which they start.
pub(super) fn tasks(pod: &Pod) -> Vec<Task<'_>> {
    let Some(spec) = &pod.spec else {
        return Vec::new();
    };
    let init = spec.init_containers.iter().flatten().map(|container| {
        (
            container,
            if crate::pod::is_sidecar(container) {
                TaskRole::Sidecar
            } else {
                TaskRole::Init
            },
        )
    });
    let main = spec
        .containers
        .iter()
        .map(|container| (container, TaskRole::Main));
    let mut tasks: Vec<_> = init
        .chain(main)
        .map(|(container, role)| read(pod, container, role))
        .collect();

    let with_role = |role| {
        tasks
            .iter()
            .map(|task| &task.state)
            .filter(move |task| task.role == role)
    };
    let nothing_more_starts = has_finished(pod)
        || with_role(TaskRole::Init).any(|task| task.failed)
        || with_role(TaskRole::Main).all(|task| task.state == TaskPhase::Dead);
    if nothing_more_starts {
        for task in tasks
            .iter_mut()
            .filter(|task| task.state.state == TaskPhase::Pending)
        {
            task.state.state = TaskPhase::Dead;
        }
    }

    // An evicted or refused pod has failed even if its containers exited cleanly or never ran.
    if phase(pod) == Some("Failed") && !tasks.iter().any(|task| task.state.failed) {
        for task in tasks
            .iter_mut()
            .filter(|task| task.state.role == TaskRole::Main)
        {
            task.state.failed = true;
        }
    }
    tasks
}

fn status_of<'a>(pod: &'a Pod, container: &Container) -> Option<&'a ContainerStatus> {
    let status = pod.status.as_ref()?;
    let all = status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses);
    all.flatten().find(|status| status.name == container.name)
}

fn read<'a>(pod: &'a Pod, container: &'a Container, role: TaskRole) -> Task<'a> {
    let status = status_of(pod, container);
    let current = status.and_then(|status| status.state.as_ref());
    let running = current.and_then(|state| state.running.as_ref());
    let terminated = current.and_then(|state| state.terminated.as_ref());
    let last_run = terminated.or_else(|| status?.last_state.as_ref()?.terminated.as_ref());

    let state = match terminated {
        _ if has_finished(pod) => TaskPhase::Dead,
        Some(run) if !will_restart(pod, container, role, run.exit_code) => TaskPhase::Dead,
        None if running.is_some() => TaskPhase::Running,
        _ => TaskPhase::Pending,
    };
    let final_run = terminated.filter(|_| state == TaskPhase::Dead);
    let started_at = match running {
        Some(running) => running.started_at.as_ref(),
        None => last_run.and_then(|run| run.started_at.as_ref()),
    };
    let state = TaskState {
        state,
        role,
        // The kubelet kills sidecars once the work is done, so their exit codes mean nothing.
        failed: role != TaskRole::Sidecar
            && phase(pod) != Some("Succeeded")
            && final_run.is_some_and(|run| run.exit_code != 0),
        ready: state == TaskPhase::Running && status.is_some_and(|status| status.ready),
        restarts: status.map_or(0, |status| status.restart_count.try_into().unwrap_or(0)),
        started_at: started_at.map(|time| time.0),
        finished_at: final_run
            .and_then(|run| run.finished_at.as_ref())
            .map(|time| time.0),
        last_exit: last_run.map(exit),
    };
    let waiting = current.and_then(|state| state.waiting.as_ref());
    Task {
        container,
        waiting,
        state,
    }
}

fn exit(run: &ContainerStateTerminated) -> Exit {
    let telling = |reason: &String| !matches!(reason.as_str(), "" | "Error" | "Completed");
    Exit {
        code: run.exit_code,
        reason: run.reason.clone().filter(telling),
    }
}

fn will_restart(pod: &Pod, container: &Container, role: TaskRole, exit_code: i32) -> bool {
    if pod.metadata.deletion_timestamp.is_some() || (role == TaskRole::Init && exit_code == 0) {
        return false;
    }
    let pod_policy = pod
        .spec
        .as_ref()
        .and_then(|spec| spec.restart_policy.as_deref());
    let by_policy = match container.restart_policy.as_deref().or(pod_policy) {
        Some("Never") => false,
        Some("OnFailure") => exit_code != 0,
        _ => true,
    };
    // Rules are only valid beside a policy of the container's own.
    by_policy || (container.restart_policy.is_some() && a_rule_restarts(container, exit_code))
}

/// Goes through JSON because k8s-openapi has `restartPolicyRules` only from Kubernetes 1.34.
fn a_rule_restarts(container: &Container, exit_code: i32) -> bool {
    let container = serde_json::to_value(container).unwrap_or_default();
    let mut rules = container["restartPolicyRules"]
        .as_array()
        .into_iter()
        .flatten();
    rules.any(|rule| {
        let codes = &rule["exitCodes"];
        let listed = codes["values"]
            .as_array()
            .is_some_and(|values| values.contains(&exit_code.into()));
        listed == (codes["operator"] == "In")
    })
}
