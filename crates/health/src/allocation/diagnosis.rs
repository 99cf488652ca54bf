//! Finds the one problem that best describes a pod.

use k8s_openapi::api::core::v1::Pod;

use super::{ClientStatus, TaskPhase, TaskRole, task::Task};
use crate::{
    Problem,
    pod::{condition, is_ready, node_name, phase},
    text::quote,
};

pub(super) fn diagnose(pod: &Pod, tasks: &[Task<'_>], status: ClientStatus) -> Option<Problem> {
    match status {
        ClientStatus::Failed => Some(failure(pod, tasks)),
        ClientStatus::Complete => Some(Problem::Finished),
        _ => tasks
            .iter()
            .find_map(fault)
            .or_else(|| {
                pod.metadata
                    .deletion_timestamp
                    .as_ref()
                    .map(|_| Problem::Terminating)
            })
            .or_else(|| scheduling(pod))
            .or_else(|| unreadiness(pod, tasks)),
    }
}

fn failure(pod: &Pod, tasks: &[Task<'_>]) -> Problem {
    let status = pod.status.as_ref();
    let mut reason = quote(status.and_then(|status| status.reason.as_deref()));
    let mut message = quote(status.and_then(|status| status.message.as_deref()));
    let disruption = condition(pod, "DisruptionTarget").filter(|c| c.status == "True");
    if let (None, Some(disruption)) = (&reason, disruption) {
        reason = quote(disruption.reason.as_deref());
        message = quote(disruption.message.as_deref());
    }
    // The first to fail, so that the answer stays put when a sibling fails later.
    let culprit = tasks
        .iter()
        .filter(|task| task.state.failed)
        .filter_map(|task| {
            Some((
                task,
                task.state.last_exit.clone().filter(|exit| exit.code != 0)?,
            ))
        })
        .min_by_key(|(task, _)| task.state.finished_at);
    match culprit {
        // When the pod was stopped from outside, its exit codes only echo the signal.
        Some((task, exit)) if reason.is_none() => Problem::ContainerFailed {
            container: task.container.name.clone(),
            exit,
        },
        _ => Problem::PodFailed { reason, message },
    }
}

fn fault(task: &Task<'_>) -> Option<Problem> {
    if task.state.state == TaskPhase::Dead || task.state.ready {
        return None;
    }
    let container = task.container.name.clone();
    let exit = task.state.last_exit.clone();
    match task.waiting.and_then(|waiting| waiting.reason.as_deref()) {
        // The kubelet alternates between these, each with its own message, so none is quoted.
        Some(
            "ErrImagePull"
            | "ImagePullBackOff"
            | "ErrImageNeverPull"
            | "InvalidImageName"
            | "ImageInspectError"
            | "RegistryUnavailable"
            | "SignatureValidationFailed",
        ) => Some(Problem::ImagePull {
            container,
            image: task.container.image.clone().unwrap_or_default(),
        }),
        Some("CreateContainerConfigError") => Some(Problem::Config {
            container,
            message: quote(task.waiting.and_then(|waiting| waiting.message.as_deref())),
        }),
        // The runtime's own message can quote the environment, and so a Secret.
        Some(reason @ "CreateContainerError") => Some(Problem::Config {
            container,
            message: Some(reason.to_owned()),
        }),
        Some("CrashLoopBackOff" | "RunContainerError") => {
            Some(Problem::CrashLoop { container, exit })
        }
        // A crash loop also passes through "terminated" and "running", and must read the same there.
        _ => exit
            .is_some()
            .then_some(Problem::CrashLoop { container, exit }),
    }
}

fn scheduling(pod: &Pod) -> Option<Problem> {
    if node_name(pod).is_some() {
        return None;
    }
    match condition(pod, "PodScheduled") {
        Some(c) if c.status == "True" => None,
        Some(c) if c.reason.as_deref() == Some("Unschedulable") => {
            // What follows the first sentence is about preemption, and varies between attempts.
            let message = c
                .message
                .as_deref()
                .and_then(|message| message.split(". ").next());
            Some(Problem::Unschedulable {
                message: quote(message.map(|m| m.trim_end_matches('.'))),
            })
        }
        _ if phase(pod) == Some("Running") => None,
        _ => Some(Problem::NotScheduled),
    }
}

fn unreadiness(pod: &Pod, tasks: &[Task<'_>]) -> Option<Problem> {
    if tasks
        .iter()
        .any(|task| task.state.state == TaskPhase::Pending)
    {
        return Some(Problem::Starting);
    }
    if is_ready(pod) {
        return None;
    }
    let unready = tasks.iter().find(|task| {
        task.state.role != TaskRole::Init
            && task.state.state == TaskPhase::Running
            && !task.state.ready
    });
    Some(Problem::NotReady {
        container: unready.map(|task| task.container.name.clone()),
    })
}
