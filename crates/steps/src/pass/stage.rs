//! The order of steps, their timeouts, and what a failure means for the rest.

use futures::{StreamExt, stream};
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::{SignedDuration, Timestamp},
};
use windlass_api::steps::{ObjectState, StepState, StepStatus};
use windlass_conditions::Phase;

use super::Pass;
use crate::{
    Verdict,
    outcome::ALL_COMPLETE,
    wanted::{WantedStage, WantedStep},
};

/// The most steps of one owner that are under way at once.
const CONCURRENCY: usize = 32;

pub(super) fn reason(verdict: &Verdict) -> String {
    if *verdict == Verdict::Done {
        ALL_COMPLETE
    } else {
        verdict.text()
    }
    .into()
}

/// Steps that aren't awaited go out together if they are of one kind, so none can need another.
fn go_together(a: &WantedStep<'_>, b: &WantedStep<'_>) -> bool {
    let kind = |step: &WantedStep<'_>| step.object.as_ref().map(|object| object.gvk.clone());
    !a.is_awaited && !b.is_awaited && kind(a) == kind(b)
}

impl Pass<'_> {
    pub(super) async fn run_stage(
        &self,
        stage: &WantedStage<'_>,
        mut statuses: &mut [StepStatus],
    ) -> (Phase, Verdict) {
        let mut outstanding = None;
        for group in stage.steps.chunk_by(go_together) {
            let current;
            (current, statuses) = statuses.split_at_mut(group.len());
            let runs: Vec<_> = group
                .iter()
                .zip(&mut *current)
                .map(|(step, status)| self.run_step(step, status))
                .collect();
            let verdicts: Vec<_> = stream::iter(runs).buffered(CONCURRENCY).collect().await;

            let (mut failure, mut blocker) = (None, None);
            for ((step, status), verdict) in group.iter().zip(&*current).zip(verdicts) {
                let is_sent = matches!(
                    status.object_state,
                    ObjectState::Created | ObjectState::Complete
                ) && step
                    .object
                    .as_ref()
                    .is_none_or(|object| object.public_hash == status.object_spec_hash);
                match verdict.about(&step.id) {
                    Verdict::Done => {}
                    Verdict::Failed(why) if step.may_fail => self.notes.lock().warnings.push(why),
                    failed @ Verdict::Failed(_) => failure = failure.or(Some(failed)),
                    waiting if !step.is_awaited && is_sent => {
                        outstanding = outstanding.or(Some(waiting));
                    }
                    waiting @ Verdict::Waiting(_) => blocker = blocker.or(Some(waiting)),
                }
            }
            if let Some(stop) = failure
                .map(|why| (Phase::Failed, why))
                .or(blocker.map(|why| (Phase::InProgress, why)))
            {
                return stop;
            }
        }
        outstanding.map_or((Phase::Complete, Verdict::Done), |waiting| {
            (Phase::Configured, waiting)
        })
    }

    /// Starts the status's clock if it isn't running, and returns whether `limit` has passed on it.
    pub(super) fn has_waited(&self, status: &mut StepStatus, limit: SignedDuration) -> bool {
        // The next whole second, as it is stored: nothing gets less than its time.
        let now = Timestamp::from_second(self.now.as_second() + 1).unwrap_or(self.now);
        let since = status.waiting_since.get_or_insert(Time(now)).0;
        since
            .checked_add(limit)
            .is_ok_and(|deadline| self.is_past(deadline))
    }

    async fn run_step(&self, step: &WantedStep<'_>, status: &mut StepStatus) -> Verdict {
        let mut verdict = match &step.job {
            Some(job) => self.await_superseded_job(step, &job.hash, status).await,
            None => Verdict::Done,
        };
        if let (Verdict::Done, Some(object)) = (&verdict, &step.object) {
            verdict = Box::pin(self.ensure_object(step, object, status)).await;
        }
        if let (Verdict::Done, Some(job)) = (&verdict, &step.job) {
            verdict = Box::pin(self.ensure_job(step, job, status)).await;
        }

        if let (Verdict::Waiting(why), Some(timeout)) = (&verdict, step.timeout_seconds)
            && self.has_waited(status, SignedDuration::from_secs(timeout.into()))
        {
            verdict = Verdict::Failed(format!(
                "timed out after {timeout} s (timeoutSeconds): {why}"
            ));
        }
        (status.state, status.reason) = match &verdict {
            Verdict::Done => (StepState::Complete, "complete".into()),
            Verdict::Waiting(why) => (StepState::Executed, why.clone()),
            Verdict::Failed(why) => (StepState::Failed, why.clone()),
        };
        if verdict == Verdict::Done {
            status.waiting_since = None;
        }
        verdict
    }
}
