//! The finalizer that keeps a Job until its result is stored.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use kube::api::PropagationPolicy;
use windlass_health::meta::{has_finalizer, is_terminating, set_finalizer};
use windlass_runtime::Cache;

/// Takes the finalizer off, and returns the Job if it still exists. Sends nothing if it is off.
///
/// # Errors
/// If the request fails. It is a conflict if the Job changed meanwhile.
pub async fn release(
    jobs: &Cache<Job>,
    job: &Job,
    finalizer: &str,
) -> kube::Result<Option<Arc<Job>>> {
    jobs.patch(job, |job| set_finalizer(job, finalizer, false))
        .await
}

/// Releases the Job and deletes it. It disappears once its pods have.
///
/// # Errors
/// If a request fails. It is a conflict if the Job changed meanwhile.
pub async fn remove(jobs: &Cache<Job>, job: &Job, finalizer: &str) -> kube::Result<()> {
    match release(jobs, job, finalizer).await? {
        Some(job) if !is_terminating(&*job) => {
            jobs.delete(&job, PropagationPolicy::Foreground).await
        }
        _ => Ok(()),
    }
}

/// Whether the finalizer is still on the Job.
pub fn is_held(job: &Job, finalizer: &str) -> bool {
    has_finalizer(job, finalizer)
}
