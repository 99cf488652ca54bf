//! A [`Lifecycle`] in the words that a kubelet would use.

use std::net::Ipv4Addr;

use k8s_openapi::{
    api::core::v1::{
        Container, ContainerState, ContainerStateRunning, ContainerStateTerminated,
        ContainerStateWaiting, ContainerStatus, HostIP, Pod, PodCondition, PodIP, PodStatus,
    },
    jiff::Timestamp,
};

use super::lifecycle::{Exit, Lifecycle, Stage};
use crate::sim::{stamp, truth};

pub(super) struct Report<'a> {
    pub(super) pod: &'a Pod,
    pub(super) life: &'a Lifecycle,
    pub(super) host_ip: Ipv4Addr,
    pub(super) pod_ip: Ipv4Addr,
    /// Why the pod's annotations can't be followed.
    pub(super) problem: Option<String>,
    pub(super) now: Timestamp,
}

impl Report<'_> {
    /// Updates what a kubelet owns, and keeps what others wrote, such as `DisruptionTarget`.
    pub(super) fn status(&self) -> PodStatus {
        let life = self.life;
        let mut status = self.pod.status.clone().unwrap_or_default();
        let phase = match life.stage {
            Stage::Ended(Exit { code: 0, .. }) => "Succeeded",
            Stage::Ended(_) => "Failed",
            _ if life.initialized.is_some() => "Running",
            _ => "Pending",
        };
        status.phase = Some(phase.to_owned());
        status.observed_generation = self.pod.metadata.generation;
        status.start_time = Some(stamp(life.accepted));
        status.message.clone_from(&self.problem);
        if life.deadline_exceeded {
            status.reason = Some("DeadlineExceeded".to_owned());
            status.message = Some("the pod ran past its activeDeadlineSeconds".to_owned());
        }
        status.host_ip = Some(self.host_ip.to_string());
        status.host_ips = Some(vec![HostIP {
            ip: self.host_ip.to_string(),
        }]);
        let Some(spec) = &self.pod.spec else {
            return status;
        };
        if life.has_sandbox() {
            let ip = if spec.host_network == Some(true) {
                self.host_ip
            } else {
                self.pod_ip
            };
            status.pod_ip = Some(ip.to_string());
            status.pod_ips = Some(vec![PodIP { ip: ip.to_string() }]);
        }

        let init = spec.init_containers.as_deref().unwrap_or_default();
        let initialized = init.is_empty() || life.initialized.is_some();
        status.init_container_statuses = (!init.is_empty()).then(|| {
            init.iter()
                .enumerate()
                .map(|(index, init)| self.init(index, init))
                .collect()
        });
        let main = |container| {
            if initialized {
                self.current(container)
            } else {
                self.queued(container)
            }
        };
        status.container_statuses = Some(spec.containers.iter().map(main).collect());

        let conditions = status.conditions.get_or_insert_default();
        let gates_open = spec.readiness_gates.iter().flatten().all(|gate| {
            conditions.iter().any(|condition| {
                condition.type_ == gate.condition_type && condition.status == "True"
            })
        });
        let unready = (!self.ready()).then_some(match phase {
            "Succeeded" => "PodCompleted",
            "Failed" => "PodFailed",
            _ => "ContainersNotReady",
        });
        let ungated = unready.or((!gates_open).then_some("ReadinessGatesNotReady"));
        for (type_, holds, reason) in [
            (
                "PodReadyToStartContainers",
                life.has_sandbox() && !life.has_ended(),
                None,
            ),
            (
                "Initialized",
                initialized,
                (!initialized).then_some("ContainersNotInitialized"),
            ),
            ("Ready", ungated.is_none(), ungated),
            ("ContainersReady", unready.is_none(), unready),
            ("PodScheduled", true, None),
        ] {
            self.set_condition(conditions, type_, holds, reason);
        }
        status
    }

    fn set_condition(
        &self,
        conditions: &mut Vec<PodCondition>,
        type_: &str,
        holds: bool,
        reason: Option<&str>,
    ) {
        let mut wanted = PodCondition {
            type_: type_.to_owned(),
            status: truth(holds),
            reason: reason.map(str::to_owned),
            last_transition_time: Some(stamp(self.now)),
            observed_generation: self.pod.metadata.generation,
            ..PodCondition::default()
        };
        match conditions
            .iter_mut()
            .find(|condition| condition.type_ == type_)
        {
            Some(condition) => {
                if condition.status == wanted.status {
                    wanted.last_transition_time = condition.last_transition_time.take();
                }
                *condition = wanted;
            }
            None => conditions.push(wanted),
        }
    }

    fn ready(&self) -> bool {
        matches!(self.life.stage, Stage::Running { .. }) && !self.life.behavior.never_ready
    }

    fn init(&self, index: usize, container: &Container) -> ContainerStatus {
        let Some(at) = self.life.initialized else {
            return if index == 0 {
                self.current(container)
            } else {
                self.queued(container)
            };
        };
        let done = |finished| {
            terminated(Exit {
                code: 0,
                started: at,
                finished,
            })
        };
        let sidecar = container.restart_policy.as_deref() == Some("Always");
        let state = match self.life.stage {
            Stage::Ended(exit) if sidecar => done(exit.finished),
            _ if sidecar => running(at),
            _ => done(at),
        };
        ContainerStatus {
            ready: !(sidecar && self.life.has_ended()),
            ..self.container(container, state)
        }
    }

    fn queued(&self, container: &Container) -> ContainerStatus {
        self.container(container, waiting("PodInitializing", None))
    }

    fn current(&self, container: &Container) -> ContainerStatus {
        let state = match self.life.stage {
            Stage::Creating if self.problem.is_some() => {
                waiting("CreateContainerConfigError", self.problem.clone())
            }
            Stage::Creating => waiting("ContainerCreating", None),
            Stage::PullFailing => {
                let image = container.image.as_deref().unwrap_or_default();
                waiting(
                    "ImagePullBackOff",
                    Some(format!("Back-off pulling image {image:?}")),
                )
            }
            Stage::Running { since } => running(since),
            Stage::BackingOff { .. } => waiting(
                "CrashLoopBackOff",
                Some(format!(
                    "back-off restarting failed container={}",
                    container.name
                )),
            ),
            Stage::Ended(exit) => terminated(exit),
        };
        ContainerStatus {
            ready: self.ready(),
            restart_count: self.life.restarts,
            last_state: Some(self.life.last_exit.map(terminated).unwrap_or_default()),
            ..self.container(container, state)
        }
    }

    fn container(&self, container: &Container, state: ContainerState) -> ContainerStatus {
        let uid = self.pod.metadata.uid.as_deref().unwrap_or_default();
        ContainerStatus {
            name: container.name.clone(),
            image: container.image.clone().unwrap_or_default(),
            container_id: state
                .waiting
                .is_none()
                .then(|| format!("simulated://{uid}-{}", container.name)),
            started: Some(state.running.is_some()),
            state: Some(state),
            last_state: Some(ContainerState::default()),
            ..ContainerStatus::default()
        }
    }
}

fn waiting(reason: &str, message: Option<String>) -> ContainerState {
    let waiting = ContainerStateWaiting {
        reason: Some(reason.to_owned()),
        message,
    };
    ContainerState {
        waiting: Some(waiting),
        ..ContainerState::default()
    }
}

fn running(since: Timestamp) -> ContainerState {
    let running = ContainerStateRunning {
        started_at: Some(stamp(since)),
    };
    ContainerState {
        running: Some(running),
        ..ContainerState::default()
    }
}

fn terminated(exit: Exit) -> ContainerState {
    let terminated = ContainerStateTerminated {
        exit_code: exit.code,
        reason: Some(if exit.code == 0 { "Completed" } else { "Error" }.to_owned()),
        started_at: Some(stamp(exit.started)),
        finished_at: Some(stamp(exit.finished)),
        ..ContainerStateTerminated::default()
    };
    ContainerState {
        terminated: Some(terminated),
        ..ContainerState::default()
    }
}
