//! Runs an object that is a Job as a `jobTemplate` is run: once for each change.

use windlass_api::steps::{JobState, ObjectState, StepStatus};

use super::{
    apply::{Applied, apply},
    context::Context,
    job,
    readiness::{Examinee, by_criteria},
};
use crate::{
    failure::{Class, Failure},
    job_status::{self, verdict_of},
    memory::Work,
    observed::Decided,
    outcome::Verdict,
    target::Target,
    wanted::WantedObject,
};

pub(super) fn run(
    cx: &mut Context<'_>,
    wanted: &WantedObject,
    target: &Target,
    status: &mut StepStatus,
) -> Decided<(ObjectState, Verdict)> {
    let current =
        job_status::of_object(status).filter(|job| job.job_spec_hash == wanted.public_hash);
    let Some(mut job) = current else {
        let verdict = if cx.run.already_run.contains(&wanted.public_hash) {
            skip_run(cx, wanted, status)?
        } else {
            begin_run(cx, wanted, target, status)?
        };
        let is_done = verdict == Verdict::Done;
        return Ok((
            if is_done {
                ObjectState::Complete
            } else {
                ObjectState::NotCreated
            },
            verdict,
        ));
    };
    if status.object_state == ObjectState::Complete {
        status.object_reason.clear();
        return Ok((ObjectState::Complete, Verdict::Done));
    }
    if job.job_state == JobState::NotCreated {
        let applied = cx.paced(Work::Apply, &wanted.id, |cx| {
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

    let live = (cx.observed.cached(target)?).filter(|live| cx.has_content(live, wanted));
    let by_criteria = live.map(|live| by_criteria(cx, &Examinee::of(wanted, target, &live)));
    let verdict = match (by_criteria.transpose()?.flatten(), verdict_of(&job)) {
        (Some(Verdict::Done), _) => Verdict::Done,
        (None, by_run) | (_, by_run @ Verdict::Failed(_)) => by_run,
        (Some(unmet), _) => unmet.about(&target.to_string()),
    };
    Ok((verdict.object_state(), verdict))
}

/// Records the run as complete without starting it. An earlier Job stays, with its log.
fn skip_run(
    cx: &mut Context<'_>,
    wanted: &WantedObject,
    status: &mut StepStatus,
) -> Decided<Verdict> {
    let mut job = job_status::of_object(status).unwrap_or_default();
    let verdict = job::await_earlier(cx, &wanted.id, &wanted.public_hash, &mut job)?;
    if verdict == Verdict::Done {
        job.job_state = JobState::Complete;
        status.object_spec_hash.clone_from(&wanted.public_hash);
    }
    job_status::set_of_object(status, job);
    Ok(verdict)
}

/// Clears the earlier run away, since both have one name, and records that the next is due.
fn begin_run(
    cx: &mut Context<'_>,
    wanted: &WantedObject,
    target: &Target,
    status: &mut StepStatus,
) -> Decided<Verdict> {
    if let Some(mut earlier) = job_status::of_object(status) {
        if wanted.policy.keep && job::find(cx, &earlier, true)?.is_some() {
            let why = format!("{target} is kept, so its next run needs another name");
            return Err(Failure::new(Class::Refused, why).into());
        }
        let verdict = job::await_earlier(cx, &wanted.id, &wanted.public_hash, &mut earlier)?;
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
