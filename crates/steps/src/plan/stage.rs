//! The order of steps, their timeouts, and what a failure means for the rest.

use k8s_openapi::jiff::SignedDuration;
use windlass_api::steps::{StepState, StepStatus};
use windlass_conditions::Phase;

use super::{
    context::{Context, Planned, each},
    job, job_template,
    object::{self, is_sent},
    readiness::GUESS,
    restart,
    set::{Jobs, SetRun},
    wait_for,
};
use crate::{
    job_status,
    outcome::Verdict,
    wanted::{Subject, Timing, WantedStep},
};

/// How far one call has come in a stage, so that each answer costs only the steps under way.
#[derive(Default)]
pub(super) struct Cursor {
    /// The position of the first step of the group that is under way.
    start: usize,
    /// The state of each step of that group.
    verdicts: Vec<Verdict>,
    /// The positions in that group of the steps that wait for an answer.
    open: Vec<usize>,
    /// A set is a group of its own.
    set: SetRun,
    /// The first step with `wait: false` that is applied and isn't ready.
    outstanding: Option<Verdict>,
}

/// Steps that aren't awaited go out together if they are of one kind, so none can need another.
fn go_together(a: &WantedStep<'_>, b: &WantedStep<'_>) -> bool {
    let [a_kind, b_kind] = [a, b].map(|step| step.object().map(|object| &object.gvk));
    let is_free = |step: &WantedStep<'_>| !step.is_awaited && step.set().is_none();
    is_free(a) && is_free(b) && a_kind == b_kind && b.restart_on.is_empty()
}

impl Cursor {
    pub(super) fn run(
        &mut self,
        cx: &mut Context<'_>,
        steps: &[WantedStep<'_>],
        statuses: &mut [StepStatus],
    ) -> Planned<(Phase, Verdict)> {
        while let Some(group) = steps[self.start..].chunk_by(go_together).next() {
            let end = self.start + group.len() + group[0].set().map_or(0, |set| set.jobs);
            if let Some((id, refusal)) = &cx.notes.barrier
                && steps[self.start..end].iter().any(|step| step.id == *id)
            {
                return Ok((refusal.phase(), refusal.clone()));
            }
            let jobs = &steps[self.start + group.len()..end];
            let (statuses, job_statuses) = statuses[self.start..end].split_at_mut(group.len());
            if self.verdicts.is_empty() {
                self.verdicts = vec![Verdict::Done; group.len()];
                (self.open, self.set) = ((0..group.len()).collect(), SetRun::default());
            }
            each(&mut self.open, |&index| {
                let decide = |cx: &mut Context<'_>, status: &mut _| {
                    run_step(
                        cx,
                        &group[index],
                        status,
                        &mut self.set,
                        (jobs, job_statuses),
                    )
                };
                self.verdicts[index] = cx.update(&mut statuses[index], decide)?;
                Ok(())
            })?;
            if let Some(stop) = self.close_group(cx, group, statuses) {
                return Ok((stop.phase(), stop));
            }
            self.start = end;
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
            match verdict.about(&step.id) {
                Verdict::Done => {}
                Verdict::Failed(why) if step.may_fail => cx.notes.warnings.push(why),
                failed @ Verdict::Failed(_) => failure = failure.or(Some(failed)),
                waiting if !step.is_awaited && is_sent(status, step.subject.hash()) => {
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
    set_run: &mut SetRun,
    jobs: Jobs<'_>,
) -> Planned<Verdict> {
    if step.timing == Timing::Dormant {
        for status in jobs.1.iter_mut().chain([status]) {
            (status.state, status.waiting_since) = (StepState::Complete, None);
            status.reason = "the hook isn't due".into();
            // Forget the fingerprints, so that the Jobs run when the hook is next due, even after a rollback.
            status.job_spec_hash.clear();
            if job_status::of_object(status).is_some() {
                status.object_spec_hash.clear();
            }
        }
        return Ok(Verdict::Done);
    }
    // A set whose manifests aren't known has no fingerprint to compare.
    let is_known = step.set().is_none_or(|set| set.failure.is_none());
    let mut verdict = match step.job.as_ref().filter(|_| is_known) {
        Some(job) => job::await_earlier(cx, &step.id, &job.hash, status)?,
        None => Verdict::Done,
    };
    if verdict == Verdict::Done {
        verdict = run_subject(cx, step, status, set_run, jobs)?;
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
    status.state = verdict.step_state();
    status.reason = match &verdict {
        Verdict::Done if status.guessed => format!("complete ({GUESS})"),
        Verdict::Done => "complete".into(),
        other => other.text().into(),
    };
    if verdict == Verdict::Done {
        status.waiting_since = None;
    }
    Ok(verdict)
}

fn run_subject(
    cx: &mut Context<'_>,
    step: &WantedStep<'_>,
    status: &mut StepStatus,
    set_run: &mut SetRun,
    jobs: Jobs<'_>,
) -> Planned<Verdict> {
    let verdict = match &step.subject {
        Subject::Nothing => Verdict::Done,
        Subject::Set(set) => set_run.ensure(cx, (step, set), status, jobs)?,
        Subject::Awaited(awaited) => wait_for::ensure(cx, step, awaited, status)?,
        Subject::Object(object) => {
            let verdict = object::ensure(cx, &restart::resolve(cx, step, object), status)?;
            if step.is_trigger && is_sent(status, step.subject.hash()) {
                let digest = restart::digest([(object, &*status)].into_iter());
                cx.notes.digests.insert(step.id.clone(), digest);
            }
            verdict
        }
    };
    if verdict == Verdict::Done && !status.object_reason.is_empty() {
        let why = format!("{}: {}", step.id, status.object_reason);
        if step.may_fail {
            cx.notes.warnings.push(why);
        } else {
            cx.notes.degraded.get_or_insert(why);
        }
    }
    Ok(verdict)
}
