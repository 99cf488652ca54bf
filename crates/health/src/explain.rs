//! Picks, among many pods, the one that best explains why their owner waits or failed.

use std::{cmp::Reverse, fmt};

use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};

use crate::{
    JobOutcome, Problem,
    allocation::{ClientStatus, State},
    meta::controls,
};

/// One pod and its problem. It displays as, for example,
/// `pod migrate-x7k2p: container app failed with exit code 42`.
///
/// The same pods give the same explanation in any order and at any time, so writing it to a
/// status causes no churn.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// The pod's name.
    pub pod: String,
    /// What is wrong with it.
    pub problem: Problem,
}

impl Explanation {
    pub(crate) fn of(pod: &Pod) -> Option<Self> {
        Some(Self {
            pod: pod.metadata.name.clone().unwrap_or_default(),
            problem: State::of(pod).problem?,
        })
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pod {}: {}", self.pod, self.problem)
    }
}

/// Explains a Job that failed or is stuck, from the pods that it controls by UID.
///
/// A failed Job is explained by its newest failed pod. A running Job is explained by a pod that
/// can't start, or else by its newest failed attempt. There is nothing to say about a Job that
/// succeeded, or whose pods are starting or running normally.
pub fn explain_job<'a>(job: &Job, pods: impl IntoIterator<Item = &'a Pod>) -> Option<Explanation> {
    let job_failed = match JobOutcome::of(job) {
        JobOutcome::Succeeded => return None,
        outcome => outcome.is_terminal(),
    };
    let past_deadline = job
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten())
        .any(|c| c.status == "True" && c.reason.as_deref() == Some("DeadlineExceeded"));

    pods.into_iter()
        .filter(|pod| controls(job, *pod))
        .filter_map(|pod| {
            let state = State::of(pod);
            let failed = state.client_status == ClientStatus::Failed;
            // At the deadline the Job kills its pods: their exit codes are an effect, not the cause.
            if failed && past_deadline && pod.metadata.deletion_timestamp.is_some() {
                return None;
            }
            let problem = state.problem.filter(Problem::is_fault)?;
            let name = pod.metadata.name.clone().unwrap_or_default();
            let rank = (
                failed != job_failed,
                Reverse(&pod.metadata.creation_timestamp),
                name,
            );
            Some((rank, problem))
        })
        .min_by(|(a, _), (b, _)| a.cmp(b))
        .map(|((.., pod), problem)| Explanation { pod, problem })
}

/// Explains why a workload's pods aren't all ready. The caller selects the pods.
///
/// A live pod with a [fault](Problem::is_fault) comes first, then a failed container, then a pod
/// that is merely starting or not ready, and last an evicted one. Pods that completed or are being
/// deleted are passed over.
pub fn explain_pods<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> Option<Explanation> {
    pods.into_iter()
        .filter(|pod| pod.metadata.deletion_timestamp.is_none())
        .filter_map(Explanation::of)
        .filter_map(|explanation| {
            let rank = match &explanation.problem {
                Problem::Finished => return None,
                Problem::ContainerFailed { .. } => 1,
                // Evicted pods linger long after they were replaced, and rarely explain today's wait.
                Problem::PodFailed { .. } => 3,
                problem if problem.is_fault() => 0,
                _ => 2,
            };
            Some((rank, explanation))
        })
        .min_by(|(a_rank, a), (b_rank, b)| (a_rank, &a.pod).cmp(&(b_rank, &b.pod)))
        .map(|(_, explanation)| explanation)
}
