//! Runs a step's Job once for each change. See [`crate::job`] for the protocol.

use std::sync::Arc;

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ObjectReference, Pod},
};
use kube::{
    Api, Resource, ResourceExt,
    api::{DynamicObject, PropagationPolicy},
};
use serde_json::json;
use windlass_api::steps::{JobState, Progress, StepStatus};
use windlass_runtime::Cache;

use super::{
    Pass,
    target::{key_of, name_of},
};
use crate::{
    Verdict,
    failure::{Class, Failure},
    job::{self, JobProgress, OneOff},
    kinds::found,
    wanted::{WantedJob, WantedStep},
};

pub(super) fn has_ended(status: &StepStatus) -> bool {
    matches!(status.job_state, JobState::Complete | JobState::Failed) && is_created(status)
}

fn is_created(status: &StepStatus) -> bool {
    status.job_ref.as_ref().is_some_and(|job| job.uid.is_some())
}

fn is_of(pod: &Pod, job: &ObjectReference) -> bool {
    pod.owner_references()
        .iter()
        .any(|owner| Some(&owner.uid) == job.uid.as_ref())
}

fn phase(pod: &Pod) -> &str {
    pod.status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
        .unwrap_or("Pending")
}

impl Pass<'_> {
    async fn jobs(&self) -> Result<&Cache<Job>, Failure> {
        self.shared.jobs.filled(&self.shared.kinds).await
    }

    /// Brings every Job's status up to date, whichever step is reached, and releases those whose
    /// result is stored. Otherwise a stuck step could hold a later step's Job for ever.
    pub(super) async fn settle_jobs(&self, progress: &mut Progress) {
        let statuses = progress
            .stages
            .values_mut()
            .flatten()
            .chain(&mut progress.record.retired);
        for status in statuses.filter(|status| status.job_ref.is_some()) {
            let request = format!(
                "settle {}",
                status.job_ref.as_ref().map(name_of).unwrap_or_default()
            );
            let outcome = if has_ended(status) {
                self.paced(&request, "", async {
                    self.release_job(status).await.map(drop)
                })
                .await
            } else {
                self.paced(&request, "", self.read_job(status, false)).await
            };
            if let Err(failure) = outcome {
                tracing::debug!(cause = failure.message, "can't {request}");
            }
        }
    }

    /// The status's Job, if it exists and is ours. With `is_sure`, an absence is confirmed by the server.
    async fn own_job(
        &self,
        status: &StepStatus,
        is_sure: bool,
    ) -> Result<Option<Arc<Job>>, Failure> {
        let Some(reference) = &status.job_ref else {
            return Ok(None);
        };
        let (jobs, key) = (self.jobs().await?, key_of(reference));
        let job = match jobs.get(&key) {
            None if is_sure => jobs.refresh(&key).await?,
            cached => cached,
        };
        let marks = &self.shared.marks;
        Ok(job.filter(|job| {
            let is_recorded = reference.uid.is_some() && reference.uid == job.metadata.uid;
            match marks.owner_of(&**job) {
                Some(owner) => {
                    owner.uid == self.run.owner.uid && (is_recorded || reference.uid.is_none())
                }
                // Someone took our annotation off, and nobody else would release it.
                None => is_recorded && job::is_held(job, &marks.job_finalizer),
            }
        }))
    }

    async fn read_job(&self, status: &mut StepStatus, is_sure: bool) -> Result<(), Failure> {
        let job = self.own_job(status, is_sure || is_created(status)).await?;
        let progress = match &job {
            Some(job) => job::progress(
                job,
                self.pods(
                    job.metadata.namespace.as_deref(),
                    job.metadata.name.as_deref(),
                )
                .await?
                .iter()
                .map(|pod| &**pod),
            ),
            None if is_created(status) => {
                JobProgress::Failed("it was deleted before its result was read".into())
            }
            None => return Ok(()),
        };
        let Some(reference) = &mut status.job_ref else {
            return Ok(());
        };
        reference.uid = job.and_then(|job| job.uid()).or(reference.uid.take());
        let name = name_of(reference);
        (status.job_state, status.job_reason) = match progress {
            JobProgress::Running(None) => (JobState::Created, format!("{name} is running")),
            JobProgress::Running(Some(why)) => (JobState::Created, format!("{name}: {why}")),
            JobProgress::Succeeded => (JobState::Complete, String::new()),
            JobProgress::Failed(why) => (JobState::Failed, format!("{name}: {why}")),
        };
        if has_ended(status) {
            self.store_first("");
        }
        Ok(())
    }

    /// Our finalizer comes off with our own rights. The account's may be gone, with its namespace,
    /// and the finalizer would then hold that namespace for ever.
    pub(super) async fn release_job(
        &self,
        status: &StepStatus,
    ) -> Result<Option<Arc<Job>>, Failure> {
        let Some(job) = self.own_job(status, !has_ended(status)).await? else {
            return Ok(None);
        };
        Ok(job::release(self.jobs().await?, &job, &self.shared.marks.job_finalizer).await?)
    }

    /// Deletes the status's Job, and returns whether nothing of it runs any more.
    pub(super) async fn remove_job(&self, status: &StepStatus) -> Result<bool, Failure> {
        let Some(reference) = &status.job_ref else {
            return Ok(true);
        };
        if let Some(job) = self
            .release_job(status)
            .await?
            .filter(|job| self.owns(&**job))
        {
            if job.metadata.deletion_timestamp.is_none() {
                self.jobs()
                    .await?
                    .acting_as(self.account()?)
                    .delete(&job, PropagationPolicy::Foreground)
                    .await?;
            }
            return Ok(false);
        }
        // Deleted in the background, by someone else, its pods outlive it.
        let pods = self
            .pods(reference.namespace.as_deref(), reference.name.as_deref())
            .await?;
        Ok(!pods
            .iter()
            .any(|pod| is_of(pod, reference) && !["Succeeded", "Failed"].contains(&phase(pod))))
    }

    /// Holds a changed step back while its earlier Job runs: that may depend on the old object.
    pub(super) async fn await_superseded_job(
        &self,
        step: &WantedStep<'_>,
        status: &mut StepStatus,
    ) -> Verdict {
        let is_superseded = step
            .job
            .as_ref()
            .is_some_and(|job| job.hash != status.job_spec_hash);
        let Some(reference) = status
            .job_ref
            .clone()
            .filter(|_| is_superseded && !has_ended(status))
        else {
            return Verdict::Done;
        };
        let check = async {
            self.read_job(status, true).await?;
            if !is_created(status) {
                status.job_ref = None;
            }
            let Some(job) = self
                .own_job(status, false)
                .await?
                .filter(|_| status.job_state == JobState::Created)
            else {
                return Ok(Verdict::Done);
            };
            // One whose pods can't start has done nothing, and would never end.
            let pods = self
                .pods(reference.namespace.as_deref(), reference.name.as_deref())
                .await?;
            let pods: Vec<_> = pods
                .iter()
                .map(|pod| &**pod)
                .filter(|pod| is_of(pod, &job.object_ref(&())))
                .collect();
            if pods.iter().all(|pod| has_not_started(pod))
                && matches!(job::progress(&job, pods), JobProgress::Running(Some(_)))
            {
                self.remove_job(status).await?;
            }
            Ok(Verdict::Waiting(format!(
                "the earlier {} must end first; deleting it cuts that short",
                name_of(&reference)
            )))
        };
        self.paced(&format!("{}: earlier Job", step.id), "", check)
            .await
            .unwrap_or_else(Failure::verdict)
    }

    pub(super) async fn ensure_job(
        &self,
        step: &WantedStep<'_>,
        wanted: &WantedJob<'_>,
        status: &mut StepStatus,
    ) -> Verdict {
        if status.job_spec_hash != wanted.hash {
            return match self
                .paced(
                    &format!("{}: remove Job", step.id),
                    "",
                    self.remove_job(status),
                )
                .await
            {
                Ok(true) => self.name_job(step, wanted, status),
                Ok(false) => Verdict::Waiting("waiting for the earlier Job to be deleted".into()),
                Err(failure) => failure.verdict(),
            };
        }
        if !is_created(status)
            && let Err(failure) = self
                .paced(
                    &format!("{}: start Job", step.id),
                    "",
                    self.start_job(wanted, status),
                )
                .await
        {
            status.job_state = if failure.class == Class::Transient {
                JobState::NotCreated
            } else {
                JobState::Failed
            };
            status.job_reason = format!("can't create the Job: {}", failure.message);
        }
        match status.job_state {
            JobState::Complete => Verdict::Done,
            JobState::Failed => Verdict::Failed(status.job_reason.clone()),
            _ => Verdict::Waiting(status.job_reason.clone()),
        }
    }

    fn name_job(
        &self,
        step: &WantedStep<'_>,
        wanted: &WantedJob<'_>,
        status: &mut StepStatus,
    ) -> Verdict {
        let number = {
            let mut notes = self.notes.lock();
            notes.job_count = notes.job_count.wrapping_add(1);
            notes.job_count
        };
        let owner = &self.run.owner;
        let name = job::name(
            &format!("{}-{}", owner.name, step.name),
            &[&owner.uid, &number.to_string()],
        );
        status.job_ref = Some(ObjectReference {
            namespace: Some(wanted.namespace.clone()),
            name: Some(name),
            ..Job::default().object_ref(&())
        });
        (status.job_state, status.job_spec_hash) = (JobState::NotCreated, wanted.hash.clone());
        status.job_reason.clear();
        self.store_first("starting the Job")
    }

    async fn start_job(
        &self,
        wanted: &WantedJob<'_>,
        status: &mut StepStatus,
    ) -> Result<(), Failure> {
        let (marks, owner) = (&self.shared.marks, &self.run.owner);
        let key = status
            .job_ref
            .as_ref()
            .map(key_of)
            .ok_or_else(|| Failure::new(Class::Invalid, "its name is lost from the status"))?;
        self.confirm_owner().await?;
        let mut job = OneOff::new(key.clone(), wanted.template, &marks.job_finalizer);
        let metadata = job.metadata_mut();
        metadata
            .labels
            .get_or_insert_default()
            .insert(marks.owner_label.clone(), owner.uid.clone());
        metadata
            .annotations
            .get_or_insert_default()
            .insert(marks.owner_annotation.clone(), json!(owner).to_string());
        let started = job
            .start(&self.jobs().await?.acting_as(self.account()?))
            .await?;
        if !self.owns(&*started) {
            return Err(Failure::new(
                Class::Refused,
                format!("conflict: Job {key} exists and isn't ours"),
            ));
        }
        self.read_job(status, true).await
    }

    /// On an old view of the owner, a Job that has run and gone would look as if it never started.
    async fn confirm_owner(&self) -> Result<(), Failure> {
        let (run, client) = (self.run, self.shared.connection.client());
        let api: Api<DynamicObject> = match &run.owner.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &run.owner_resource),
            None => Api::all_with(client, &run.owner_resource),
        };
        match found(api.get_metadata(&run.owner.name).await)? {
            Some(live) if live.metadata.resource_version == run.owner_version => Ok(()),
            _ => Err(Failure::new(
                Class::Transient,
                "its owner has changed meanwhile",
            )),
        }
    }
}

fn has_not_started(pod: &Pod) -> bool {
    let init_containers = pod
        .status
        .iter()
        .flat_map(|status| status.init_container_statuses.iter().flatten());
    let mut states = init_containers.filter_map(|container| container.state.as_ref());
    phase(pod) == "Pending" && states.all(|state| state.running.is_none())
}
