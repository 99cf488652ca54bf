//! Runs an object that is a Job as a `jobTemplate` is run: once for each change.

use windlass_api::steps::{JobState, ObjectState, StepStatus};

use super::{Pass, apply::Applied, jobs::verdict_of, target::Target};
use crate::{
    Verdict,
    failure::{Class, Failure},
    job_status,
    wanted::{WantedObject, WantedStep},
};

impl Pass<'_> {
    pub(super) async fn run_job_object(
        &self,
        step: &WantedStep<'_>,
        wanted: &WantedObject,
        target: &Target,
        status: &mut StepStatus,
    ) -> Result<(ObjectState, Verdict), Failure> {
        let current =
            job_status::of_object(status).filter(|job| job.job_spec_hash == wanted.public_hash);
        let Some(mut job) = current else {
            let verdict = self.begin_run(step, wanted, target, status).await?;
            return Ok((ObjectState::NotCreated, verdict));
        };
        if status.object_state == ObjectState::Complete {
            status.object_reason.clear();
            return Ok((ObjectState::Complete, Verdict::Done));
        }
        if job.job_state == JobState::NotCreated {
            let start = async {
                self.confirm_owner().await?;
                self.apply(target, wanted, None, status).await
            };
            if let Applied::NotYet(verdict) = self.paced(&step.id, "", start).await? {
                return Ok((ObjectState::NotCreated, verdict));
            }
            // The cache may still show an adopted Job without our marks.
            self.jobs().await?.refresh(&target.key).await?;
            self.read_job(&mut job, true).await?;
            status.recreating = None;
            job_status::set_of_object(status, job.clone());
        }

        let by_criterion = (wanted.ready_when.as_ref().zip(target.cached()))
            .filter(|(_, live)| self.has_content(live, wanted))
            .map(|(criterion, live)| criterion.judge(&live, wanted.has_secret));
        let verdict = match (by_criterion, verdict_of(&job)) {
            (Some(Verdict::Done), _) => Verdict::Done,
            (None, by_run) | (_, by_run @ Verdict::Failed(_)) => by_run,
            (Some(unmet), _) => unmet.about(&target.to_string()),
        };
        Ok((verdict.object_state(), verdict))
    }

    /// Clears the earlier run away, since both have one name, and records that the next is due.
    async fn begin_run(
        &self,
        step: &WantedStep<'_>,
        wanted: &WantedObject,
        target: &Target,
        status: &mut StepStatus,
    ) -> Result<Verdict, Failure> {
        if let Some(mut earlier) = job_status::of_object(status) {
            if wanted.policy.keep && self.own_job(&earlier, true).await?.is_some() {
                let why = format!("{target} is kept, so its next run needs another name");
                return Err(Failure::new(Class::Refused, why));
            }
            let verdict = self
                .await_superseded_job(step, &wanted.public_hash, &mut earlier)
                .await;
            job_status::set_of_object(status, earlier.clone());
            if verdict != Verdict::Done {
                return Ok(verdict);
            }
            let request = format!("{}: remove {target}", step.id);
            if !self.paced(&request, "", self.remove_job(&earlier)).await? {
                return Ok(Verdict::Waiting(format!(
                    "the earlier {target} is being deleted"
                )));
            }
        }
        job_status::set_of_object(status, StepStatus::default());
        status.object_spec_hash.clone_from(&wanted.public_hash);
        Ok(self.store_first("starting the Job"))
    }
}
