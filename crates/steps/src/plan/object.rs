//! The object of a step: it is applied if it differs, and then waited for.

use kube::{ResourceExt, api::DynamicObject};
use windlass_api::steps::{ObjectState, StepStatus};

use super::{
    apply::{Applied, apply, just_applied},
    context::{Context, Planned},
    job_object, locate,
    readiness::{follow_health, judge},
    tasklet,
};
use crate::{
    cached::fields_hash,
    failure::{Class, Failure},
    memory::Work,
    observed::{Decided, catch},
    outcome::Verdict,
    run::Purpose,
    target::Target,
    wanted::{WantedObject, WantedStep},
};

pub(super) fn ensure(
    cx: &mut Context<'_>,
    step: &WantedStep<'_>,
    wanted: &WantedObject,
    status: &mut StepStatus,
) -> Planned<Verdict> {
    let (state, verdict) = match catch(apply_and_judge(cx, step, wanted, status))? {
        Ok(judged) => judged,
        Err(failure) if failure.class == Class::Transient => {
            (ObjectState::Retry, failure.verdict())
        }
        Err(failure) => (ObjectState::Failed, failure.verdict()),
    };
    // The reason of an object that stays complete is about its health.
    if (status.object_state, state) != (ObjectState::Complete, ObjectState::Complete) {
        status.object_reason = verdict.text().into();
    }
    status.object_state = state;
    Ok(verdict)
}

fn apply_and_judge(
    cx: &mut Context<'_>,
    step: &WantedStep<'_>,
    wanted: &WantedObject,
    status: &mut StepStatus,
) -> Decided<(ObjectState, Verdict)> {
    let target = cx.paced(Work::Find, &step.id, |cx| locate::wanted(cx, wanted))??;
    let reference = status.object_ref.get_or_insert_with(|| wanted.intent());
    reference.namespace.clone_from(&target.key.namespace);
    let known_uid = reference.uid.clone();
    if wanted.is("batch", "Job") {
        return job_object::run(cx, step, wanted, &target, status);
    }
    let at_first = cx
        .observed
        .of(&target)
        .and_then(|known| known.at_first.clone());
    if status.awaits_restore && at_first.is_none() {
        let why = format!("waiting for {target} to be restored too; a retry creates a new one");
        return Ok((ObjectState::NotCreated, Verdict::Waiting(why)));
    }
    status.awaits_restore = false;

    let in_sync = (at_first.clone()).filter(|cached| is_in_sync(cx, cached, wanted, status));
    let object = if let Some(object) = in_sync {
        object
    } else {
        check_restore_limit(cx, step, wanted, &target, status)?;
        // What was invalid may be fine once the object is deleted or replaced.
        let uid = at_first.as_ref().and_then(|cached| cached.uid());
        let applying = |cx: &mut Context<'_>| apply(cx, &target, wanted, status);
        match cx.paced_for(Work::Apply, &step.id, uid, applying)?? {
            Applied::Yes(object) => {
                cx.memory.count_apply(&step.id, cx.now);
                object
            }
            Applied::NotYet(verdict) => return Ok((ObjectState::NotCreated, verdict)),
        }
    };
    let mut reference = wanted.intent();
    (reference.namespace, reference.uid) = (target.key.namespace.clone(), object.uid());
    (status.object_ref, status.recreating) = (Some(reference), None);
    status.object_spec_hash.clone_from(&wanted.public_hash);
    status.object_secret_hash.clone_from(&wanted.secret_hash);
    status.object_fields_hash = fields_hash(&object).unwrap_or_default().into();

    if wanted.purpose == Purpose::Tasklet {
        let verdict = tasklet::judge(cx, &object);
        return Ok((verdict.object_state(), verdict));
    }
    let judged = judge(cx, step, wanted, &target, &object)?;
    // An object that was created again hasn't been ready, even if the write that said so was lost.
    let has_been_ready = status.object_state == ObjectState::Complete
        && object.uid() == known_uid
        && at_first.is_some_and(|cached| cx.has_content(&cached, wanted));
    if has_been_ready {
        follow_health(
            cx,
            step,
            &target,
            &judged.unwrap_or_else(Failure::verdict),
            status,
        );
        return Ok((ObjectState::Complete, Verdict::Done));
    }
    cx.memory.unready_since.remove(&step.id);
    let verdict = judged?;
    if verdict == Verdict::Done {
        status.object_reason.clear();
    }
    Ok((verdict.object_state(), verdict.about(&target.to_string())))
}

fn is_in_sync(
    cx: &Context<'_>,
    cached: &DynamicObject,
    wanted: &WantedObject,
    status: &StepStatus,
) -> bool {
    cached.metadata.deletion_timestamp.is_none()
        && cx.is_marked(cached)
        && cx.has_content(cached, wanted)
        && fields_hash(cached) == Some(&status.object_fields_hash)
}

/// Two controllers that undo each other would otherwise do so as fast as the server lets them.
fn check_restore_limit(
    cx: &mut Context<'_>,
    step: &WantedStep<'_>,
    wanted: &WantedObject,
    target: &Target,
    status: &StepStatus,
) -> Result<(), Failure> {
    let is_restore =
        status.object_spec_hash == wanted.public_hash && !status.object_fields_hash.is_empty();
    let until = cx.memory.paused_until(&step.id);
    let until = until.filter(|_| is_restore && just_applied(cx, target, wanted).is_none());
    if until.is_none_or(|until| cx.is_past(until)) {
        return Ok(());
    }
    let why = format!(
        "something else keeps changing or deleting {target}; leave its fields to it with ignoreFields"
    );
    Err(Failure::new(Class::Refused, why))
}
