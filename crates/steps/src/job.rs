//! Runs a Job exactly once, across restarts, TTLs and deletions.
//!
//! 1. Choose the name with [`name`], and store it in your status.
//! 2. [`OneOff::start`] the Job. Doing so again finds the same Job. Store its UID.
//! 3. Read its [`progress`] until it has ended. Store that result.
//! 4. Only then [`release`] it. Until that, a finalizer keeps it from vanishing unseen.
//!
//! Never start a Job whose UID or result you have stored. If it is gone, it has failed.

use std::sync::Arc;

use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::{
    ResourceExt,
    api::{ObjectMeta, PropagationPolicy},
};
use serde_json::{Map, Value, json};
use windlass_api::{JobTemplate, child_name, fingerprint};
use windlass_health::{JobOutcome, explain_job};
use windlass_runtime::{Cache, ErrorExt, Key};

/// A valid Job name of at most 63 characters: `stem` for people, and a hash of `run`.
///
/// `run` must tell this run from every other, so include the owner's UID.
pub fn name(stem: &str, run: &[&str]) -> String {
    let plain = |c: char| {
        if c.is_ascii_alphanumeric() {
            c.to_ascii_lowercase()
        } else {
            '-'
        }
    };
    let stem: String = stem.chars().map(plain).collect();
    let stem = Some(stem.trim_matches('-')).filter(|stem| !stem.is_empty());
    child_name(stem.unwrap_or("job"), &fingerprint(json!(run))[..10])
}

/// A Job that is yet to be created.
#[derive(Clone, Debug)]
#[must_use]
pub struct OneOff {
    key: Key,
    metadata: ObjectMeta,
    spec: Map<String, Value>,
}

impl OneOff {
    /// The Job of that template, held by `finalizer`.
    ///
    /// `backoffLimit` defaults to 0 and `restartPolicy` to `Never`: it runs once unless it asks for more.
    pub fn new(key: Key, template: &JobTemplate, finalizer: &str) -> Self {
        let metadata = ObjectMeta {
            name: Some(key.name.clone()),
            namespace: key.namespace.clone(),
            labels: Some(template.metadata.labels.clone()),
            annotations: Some(template.metadata.annotations.clone()),
            finalizers: Some(vec![finalizer.into()]),
            ..ObjectMeta::default()
        };
        let mut job = Self {
            key,
            metadata,
            spec: template.spec.clone(),
        };
        if !job.spec.contains_key("backoffLimitPerIndex") {
            set_default(&mut job.spec, "backoffLimit", 0.into());
        }
        if let Some(pod) = job.pod_spec_mut() {
            set_default(pod, "restartPolicy", "Never".into());
        }
        job
    }

    /// The Job's metadata, for marks of ownership.
    pub fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }

    /// The Job's spec. It is raw, so that the server judges every field of the template.
    pub fn spec_mut(&mut self) -> &mut Map<String, Value> {
        &mut self.spec
    }

    /// The pods' spec, unless the template lacks one. The server will then refuse the Job.
    pub fn pod_spec_mut(&mut self) -> Option<&mut Map<String, Value>> {
        self.spec
            .get_mut("template")?
            .get_mut("spec")?
            .as_object_mut()
    }

    /// Creates the Job, or returns the one that has its name: check that it bears your marks.
    ///
    /// # Errors
    /// If a request fails. A misspelt field in the template is refused with HTTP 400.
    pub async fn start(&self, jobs: &Cache<Job>) -> kube::Result<Arc<Job>> {
        let manifest = json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": self.metadata, "spec": self.spec });
        match jobs.create(&self.key, &manifest).await {
            Err(error) if error.is_conflict() => jobs.refresh(&self.key).await?.ok_or(error),
            created => created,
        }
    }
}

fn set_default(fields: &mut Map<String, Value>, key: &str, default: Value) {
    if fields
        .get(key)
        .is_none_or(|value| value.is_null() || value == "")
    {
        fields.insert(key.into(), default);
    }
}

/// How a Job stands.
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

/// Takes the finalizer off, and returns the Job if it still exists. Sends nothing if it is off.
///
/// # Errors
/// If the request fails. It is a conflict if the Job changed meanwhile.
pub async fn release(
    jobs: &Cache<Job>,
    job: &Job,
    finalizer: &str,
) -> kube::Result<Option<Arc<Job>>> {
    let without = |job: &mut Job| {
        if let Some(finalizers) = &mut job.metadata.finalizers {
            finalizers.retain(|other| other != finalizer);
        }
    };
    jobs.patch(job, without).await
}

/// Releases the Job and deletes it. It disappears once its pods have.
///
/// # Errors
/// If a request fails. It is a conflict if the Job changed meanwhile.
pub async fn remove(jobs: &Cache<Job>, job: &Job, finalizer: &str) -> kube::Result<()> {
    match release(jobs, job, finalizer).await? {
        Some(job) if job.metadata.deletion_timestamp.is_none() => {
            jobs.delete(&job, PropagationPolicy::Foreground).await
        }
        _ => Ok(()),
    }
}

/// Whether the finalizer is still on the Job.
pub fn is_held(job: &Job, finalizer: &str) -> bool {
    job.finalizers().iter().any(|other| other == finalizer)
}
