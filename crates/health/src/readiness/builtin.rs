//! The rules for Jobs, Pods, claims, Services and CRDs.

use k8s_openapi::{
    api::{
        batch::v1::Job,
        core::v1::{PersistentVolumeClaim, Pod, Service},
    },
    jiff::SignedDuration,
};

use super::{Object, Options, Readiness, Reason, Status};
use crate::{
    JobOutcome, Problem,
    allocation::State,
    pod::{has_finished, is_ready, phase},
};

/// How long a new pod may be unschedulable before that counts as a failure.
const SCHEDULING_GRACE: SignedDuration = SignedDuration::from_secs(15);

pub(super) fn job(job: &Job, options: &Options) -> Readiness {
    match JobOutcome::of(job) {
        JobOutcome::Succeeded => return Status::Current.because(Reason::JobComplete),
        JobOutcome::Failed(failure) => return Status::Failed.because(Reason::JobFailed(failure)),
        JobOutcome::Running => {}
    }
    let status = job.status.as_ref();
    let mut conditions = status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    let suspended = job
        .spec
        .as_ref()
        .is_some_and(|spec| spec.suspend == Some(true))
        && conditions.any(|c| c.type_ == "Suspended" && c.status == "True");
    let unfinished = if options.strict {
        Status::InProgress
    } else {
        Status::Current
    };
    if suspended {
        unfinished.because(Reason::JobSuspended)
    } else if status.is_some_and(|status| status.start_time.is_some()) {
        unfinished.because(Reason::JobRunning)
    } else {
        Status::InProgress.because(Reason::JobNotStarted)
    }
}

pub(super) fn pod(pod: &Pod, options: &Options) -> Readiness {
    let problem = State::of(pod).problem.unwrap_or(Problem::Starting);
    let unschedulable = matches!(problem, Problem::Unschedulable { .. });
    let container_failed = matches!(problem, Problem::ContainerFailed { .. });
    let reason = Reason::Pod(problem);

    match phase(pod) {
        Some("Failed") if options.strict => Status::Failed.because(reason),
        _ if has_finished(pod) => Status::Current.because(reason),
        Some("Running") if is_ready(pod) => Status::Current.because(Reason::Ready),
        Some("Running") if is_backing_off(pod) => Status::Failed.because(reason),
        Some("Pending") if unschedulable => {
            let created = pod.metadata.creation_timestamp.as_ref();
            let grace_ends = created.and_then(|time| time.0.checked_add(SCHEDULING_GRACE).ok());
            match grace_ends.filter(|end| options.now < *end) {
                None => Status::Failed.because(reason),
                look_again => Readiness {
                    look_again,
                    ..Status::InProgress.because(reason)
                },
            }
        }
        // The phase follows only once the other containers have stopped, which may be never.
        _ if options.strict && container_failed => Status::Failed.because(reason),
        _ => Status::InProgress.because(reason),
    }
}

fn is_backing_off(pod: &Pod) -> bool {
    (pod.status.iter())
        .flat_map(|status| status.container_statuses.iter().flatten())
        .filter_map(|status| status.state.as_ref()?.waiting.as_ref()?.reason.as_deref())
        .any(|reason| reason == "CrashLoopBackOff")
}

pub(super) fn claim(claim: &PersistentVolumeClaim, options: &Options) -> Readiness {
    // A claim that names its volume is bound at once, whatever its class says.
    let names_volume = claim
        .spec
        .as_ref()
        .and_then(|spec| spec.volume_name.as_ref())
        .is_some_and(|name| !name.is_empty());
    match claim
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
    {
        Some("Bound") => Status::Current.because(Reason::Ready),
        Some("Lost") => Status::InProgress.because(Reason::ClaimLost),
        _ if options.strict && options.waits_for_first_consumer && !names_volume => {
            Status::Current.because(Reason::WaitingForFirstConsumer)
        }
        _ => Status::InProgress.because(Reason::ClaimNotBound),
    }
}

pub(super) fn service(service: &Service) -> Readiness {
    let unassigned = service.spec.as_ref().is_some_and(|spec| {
        spec.type_.as_deref() == Some("LoadBalancer")
            && spec.cluster_ip.as_ref().is_none_or(String::is_empty)
    });
    if unassigned {
        Status::InProgress.because(Reason::NoClusterIp)
    } else {
        Status::Current.because(Reason::Ready)
    }
}

pub(super) fn definition(object: Object<'_>) -> Readiness {
    let established = object.condition("Established");
    let refusal = (object.condition("NamesAccepted").filter(|c| c.is_false()))
        .or(established.filter(|c| c.is_false() && c.reason() != Some("Installing")));
    match (refusal, established) {
        (Some(refusal), _) => Status::Failed.because(Reason::DefinitionRefused(refusal.reported())),
        (None, Some(established)) if established.is_true() => {
            Status::Current.because(Reason::Ready)
        }
        _ => Status::InProgress.because(Reason::NotEstablished),
    }
}
