//! Runs an object that is a Job as a `jobTemplate` is run: once for each change.

use windlass_api::steps::{JobState, ObjectState, StepStatus};

use super::{
    apply::{Applied, apply},
    context::Context,
    job,
};
use crate::{
    failure::{Class, Failure},
    job_status::{self, verdict_of},
    memory::Work,
    observed::Decided,
    outcome::Verdict,
    target::Target,
    wanted::{WantedObject, WantedStep},
};

pub(super) fn run(
    cx: &mut Context<'_>,
    step: &WantedStep<'_>,
    wanted: &WantedObject,
    target: &Target,
    status: &mut StepStatus,
) -> Decided<(ObjectState, Verdict)> {
    let current =
        job_status::of_object(status).filter(|job| job.job_spec_hash == wanted.public_hash);
    let Some(mut job) = current else {
        let verdict = begin_run(cx, step, wanted, target, status)?;
        return Ok((ObjectState::NotCreated, verdict));
    };
    if status.object_state == ObjectState::Complete {
        status.object_reason.clear();
        return Ok((ObjectState::Complete, Verdict::Done));
    }
    if job.job_state == JobState::NotCreated {
        let applied = cx.paced(Work::Apply, &step.id, |cx| {
            cx.observed.confirm_owner()?;
            apply(cx, target, wanted, status)
        });
        if let Applied::NotYet(verdict) = applied?? {
            return Ok((ObjectState::NotCreated, verdict));
        }
        job::read(cx, &mut job, true)?;
        status.recreating = None;
        job_status::set_of_object(status, job.clone());
    }

    let by_criterion = (wanted.ready_when.as_ref().zip(cx.observed.cached(target)?))
        .filter(|(_, live)| cx.has_content(live, wanted))
        .map(|(criterion, live)| criterion.judge(&live, wanted.has_secret));
    let verdict = match (by_criterion, verdict_of(&job)) {
        (Some(Verdict::Done), _) => Verdict::Done,
        (None, by_run) | (_, by_run @ Verdict::Failed(_)) => by_run,
        (Some(unmet), _) => unmet.about(&target.to_string()),
    };
    Ok((verdict.object_state(), verdict))
}

/// Clears the earlier run away, since both have one name, and records that the next is due.
fn begin_run(
    cx: &mut Context<'_>,
    step: &WantedStep<'_>,
    wanted: &WantedObject,
    target: &Target,
    status: &mut StepStatus,
) -> Decided<Verdict> {
    if let Some(mut earlier) = job_status::of_object(status) {
        if wanted.policy.keep && job::find(cx, &earlier, true)?.is_some() {
            let why = format!("{target} is kept, so its next run needs another name");
            return Err(Failure::new(Class::Refused, why).into());
        }
        let verdict = job::await_earlier(cx, &step.id, &wanted.public_hash, &mut earlier)?;
        job_status::set_of_object(status, earlier.clone());
        if verdict != Verdict::Done {
            return Ok(verdict);
        }
        if !job::remove(cx, &earlier)?? {
            return Ok(Verdict::Waiting(format!(
                "the earlier {target} is being deleted"
            )));
        }
    }
    job_status::set_of_object(status, StepStatus::default());
    status.object_spec_hash.clone_from(&wanted.public_hash);
    Ok(cx.store_first("starting the Job"))
}
