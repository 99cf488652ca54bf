//! The order of steps, their timeouts, and what a failure means for the rest.

use k8s_openapi::jiff::SignedDuration;
use windlass_api::steps::{ObjectState, StepState, StepStatus};
use windlass_conditions::Phase;

use super::{
    context::{Context, Planned, each},
    job, job_template, object,
};
use crate::{outcome::Verdict, wanted::WantedStep};

/// How far one call has come in a stage, so that each answer costs only the steps under way.
#[derive(Default)]
pub(super) struct Cursor {
    /// The position of the first step of the group that is under way.
    start: usize,
    /// For each step of that group, how it stands.
    verdicts: Vec<Verdict>,
    /// The positions in that group of the steps that wait for an answer.
    open: Vec<usize>,
    /// The first step with `wait: false` that is applied and isn't ready.
    outstanding: Option<Verdict>,
}

/// Steps that aren't awaited go out together if they are of one kind, so none can need another.
fn go_together(a: &WantedStep<'_>, b: &WantedStep<'_>) -> bool {
    let [a_kind, b_kind] = [a, b].map(|step| step.object.as_ref().map(|object| &object.gvk));
    !a.is_awaited && !b.is_awaited && a_kind == b_kind
}

impl Cursor {
    pub(super) fn run(
        &mut self,
        cx: &mut Context<'_>,
        steps: &[WantedStep<'_>],
        statuses: &mut [StepStatus],
    ) -> Planned<(Phase, Verdict)> {
        while let Some(group) = steps[self.start..].chunk_by(go_together).next() {
            let statuses = &mut statuses[self.start..][..group.len()];
            if self.verdicts.is_empty() {
                self.verdicts = vec![Verdict::Done; group.len()];
                self.open = (0..group.len()).collect();
            }
            each(&mut self.open, |&index| {
                let decide =
                    |cx: &mut Context<'_>, status: &mut _| run_step(cx, &group[index], status);
                self.verdicts[index] = cx.update(&mut statuses[index], decide)?;
                Ok(())
            })?;
            if let Some(stop) = self.close_group(cx, group, statuses) {
                return Ok((stop.phase(), stop));
            }
            self.start += group.len();
        }
        Ok(match self.outstanding.take() {
            Some(waiting) => (Phase::Configured, waiting),
            None => (Phase::Complete, Verdict::Done),
        })
    }

    /// What keeps the next group from starting, if anything does.
    fn close_group(
        &mut self,
        cx: &mut Context<'_>,
        group: &[WantedStep<'_>],
        statuses: &[StepStatus],
    ) -> Option<Verdict> {
        let (mut failure, mut blocker) = (None, None);
        for ((step, status), verdict) in group.iter().zip(statuses).zip(self.verdicts.drain(..)) {
            let is_sent = matches!(
                status.object_state,
                ObjectState::Created | ObjectState::Complete
            ) && (step.object.as_ref())
                .is_none_or(|object| object.public_hash == status.object_spec_hash);
            match verdict.about(&step.id) {
                Verdict::Done => {}
                Verdict::Failed(why) if step.may_fail => cx.notes.warnings.push(why),
                failed @ Verdict::Failed(_) => failure = failure.or(Some(failed)),
                waiting if !step.is_awaited && is_sent => {
                    self.outstanding.get_or_insert(waiting);
                }
                waiting @ Verdict::Waiting(_) => blocker = blocker.or(Some(waiting)),
            }
        }
        failure.or(blocker)
    }
}

fn run_step(
    cx: &mut Context<'_>,
    step: &WantedStep<'_>,
    status: &mut StepStatus,
) -> Planned<Verdict> {
    let mut verdict = match &step.job {
        Some(job) => job::await_earlier(cx, &step.id, &job.hash, status)?,
        None => Verdict::Done,
    };
    if let (Verdict::Done, Some(object)) = (&verdict, &step.object) {
        verdict = object::ensure(cx, step, object, status)?;
    }
    if let (Verdict::Done, Some(job)) = (&verdict, &step.job) {
        verdict = job_template::ensure(cx, step, job, status)?;
    }
    if let (Verdict::Waiting(why), Some(timeout)) = (&verdict, step.timeout_seconds)
        && cx.has_waited(status, SignedDuration::from_secs(timeout.into()))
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
    Ok(verdict)
}
