//! Reads a Job's result. No I/O.

use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use windlass_health::{JobOutcome, explain_job};

/// The state of a Job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobProgress {
    /// It hasn't ended. If a pod is in trouble, this says how.
    Running(Option<String>),
    /// It completed.
    Succeeded,
    /// It failed, or was deleted before it finished. This names the pod and its exit code, if known.
    Failed(String),
}

/// Reads a Job. Of `pods`, only those that it controls are used.
pub fn progress<'a>(job: &Job, pods: impl IntoIterator<Item = &'a Pod>) -> JobProgress {
    let trouble = explain_job(job, pods).map(|why| why.to_string());
    match (JobOutcome::of(job), trouble) {
        (JobOutcome::Succeeded, _) => JobProgress::Succeeded,
        (JobOutcome::Failed(failure), Some(trouble)) => {
            JobProgress::Failed(format!("{failure}; {trouble}"))
        }
        (JobOutcome::Failed(failure), None) => JobProgress::Failed(failure.to_string()),
        (JobOutcome::Running, _) if job.metadata.deletion_timestamp.is_some() => {
            JobProgress::Failed("it was deleted before it finished".into())
        }
        (JobOutcome::Running, trouble) => JobProgress::Running(trouble),
    }
}
