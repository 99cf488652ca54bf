//! Runs a step's Job once for each change. See [`crate::job`] for the protocol.

use std::sync::Arc;

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ObjectReference, Pod},
};
use kube::{Resource, ResourceExt, api::PropagationPolicy};
use serde_json::{Map, Value};
use windlass_api::steps::{DO_NOT_DISRUPT, JobState, Progress, StepStatus};
use windlass_runtime::Cache;

use super::{
    Pass,
    target::{key_of, name_of},
};
use crate::{
    FieldPath, Verdict,
    failure::{Class, Failure},
    job::{self, JobProgress, OneOff},
    job_status::{self, has_ended, is_created, is_lost},
    wanted::{WantedJob, WantedStep},
};

/// Asks node rollouts to let the Job's pods finish, unless its spec says otherwise.
pub(super) fn protect_from_drains(spec: &mut Map<String, Value>) {
    let path = FieldPath::of(["template", "metadata", "annotations", DO_NOT_DISRUPT]);
    if path.get(spec).is_none() {
        path.put(spec, Some("true".into()));
    }
}

/// What the state of the status's Job means for its step.
pub(super) fn verdict_of(status: &StepStatus) -> Verdict {
    match status.job_state {
        JobState::Complete => Verdict::Done,
        JobState::Failed => Verdict::Failed(status.job_reason.clone()),
        _ if is_lost(status) => Verdict::Failed(format!(
            "{} was under way when the backup was made, and its result is unknown; a retry runs it again",
            status.job_ref.as_ref().map(name_of).unwrap_or_default()
        )),
        _ => Verdict::Waiting(status.job_reason.clone()),
    }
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
    pub(super) async fn jobs(&self) -> Result<&Cache<Job>, Failure> {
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
        for status in statuses {
            self.settle_job(status).await;
            if let Some(mut job) = job_status::of_object(status) {
                self.settle_job(&mut job).await;
                job_status::set_of_object(status, job);
            }
        }
    }

    async fn settle_job(&self, status: &mut StepStatus) {
        let Some(name) = status.job_ref.as_ref().map(name_of) else {
            return;
        };
        let request = format!("settle {name}");
        let outcome = if has_ended(status) {
            let release = async { self.release_job(status).await.map(drop) };
            self.paced(&request, "", release).await
        } else {
            self.paced(&request, "", self.read_job(status, false)).await
        };
        if let Err(failure) = outcome {
            tracing::debug!(cause = failure.message, "can't {request}");
        }
    }

    /// The status's Job, if it exists and is ours. With `is_sure`, an absence is confirmed by the server.
    pub(super) async fn own_job(
        &self,
        status: &StepStatus,
        is_sure: bool,
    ) -> Result<Option<Arc<Job>>, Failure> {
        let Some(reference) = (status.job_ref.as_ref()).filter(|job| !self.was_out_of_scope(job))
        else {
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
                Some(owner) if owner.uid == self.run.owner.uid => {
                    is_recorded || reference.uid.is_none()
                }
                // A restore has given the Job a new UID too.
                Some(owner) => self.lineage.includes(&owner),
                // Someone took our annotation off, and nobody else would release it.
                None => is_recorded && job::is_held(job, &marks.job_finalizer),
            }
        }))
    }

    pub(super) async fn read_job(
        &self,
        status: &mut StepStatus,
        is_sure: bool,
    ) -> Result<(), Failure> {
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

    /// Releases an object that is a Job and is left in place, perhaps before it has ended.
    pub(super) async fn release_job_object(&self, status: &StepStatus) -> Result<(), Failure> {
        match job_status::of_object(status) {
            Some(job) => self.release_job(&job).await.map(drop),
            None => Ok(()),
        }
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
        wanted_hash: &str,
        status: &mut StepStatus,
    ) -> Verdict {
        let is_superseded = wanted_hash != status.job_spec_hash;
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
            let is_unstarted = job
                .status
                .as_ref()
                .is_none_or(|own| own.start_time.is_none());
            let is_suspended = job
                .spec
                .as_ref()
                .is_some_and(|spec| spec.suspend == Some(true));
            if pods.iter().all(|pod| has_not_started(pod))
                && ((is_suspended && is_unstarted)
                    || matches!(job::progress(&job, pods), JobProgress::Running(Some(_))))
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
            && !is_lost(status)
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
        verdict_of(status)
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
        marks.stamp(job.metadata_mut(), owner);
        protect_from_drains(job.spec_mut());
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
}

fn has_not_started(pod: &Pod) -> bool {
    let init_containers = pod
        .status
        .iter()
        .flat_map(|status| status.init_container_statuses.iter().flatten());
    let mut states = init_containers.filter_map(|container| container.state.as_ref());
    phase(pod) == "Pending" && states.all(|state| state.running.is_none())
}
