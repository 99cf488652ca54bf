//! The object of a step: it is applied if it differs, and then waited for.

use kube::{ResourceExt, api::DynamicObject};
use windlass_api::steps::{ObjectState, StepStatus};

use super::{
    apply::{Applied, apply, just_applied},
    context::{Context, Planned},
    job_object, locate,
    readiness::{Examinee, conclude, judge, record},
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
    wanted::WantedObject,
};

pub(super) fn ensure(
    cx: &mut Context<'_>,
    wanted: &WantedObject,
    status: &mut StepStatus,
) -> Planned<Verdict> {
    let judged = catch(apply_and_judge(cx, wanted, status))?;
    Ok(record(status, judged))
}

/// Whether the status shows everything with that fingerprint applied, ready or not.
pub(super) fn is_sent(status: &StepStatus, hash: Option<&str>) -> bool {
    matches!(
        status.object_state,
        ObjectState::Created | ObjectState::Complete
    ) && hash.is_none_or(|hash| hash == status.object_spec_hash)
}

fn apply_and_judge(
    cx: &mut Context<'_>,
    wanted: &WantedObject,
    status: &mut StepStatus,
) -> Decided<(ObjectState, Verdict)> {
    let target = cx.paced(Work::Find, &wanted.id, |cx| locate::wanted(cx, wanted))??;
    let reference = status.object_ref.get_or_insert_with(|| wanted.intent());
    reference.namespace.clone_from(&target.key.namespace);
    let known_uid = reference.uid.clone();
    if wanted.is_job() {
        return job_object::run(cx, wanted, &target, status);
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
        check_restore_limit(cx, wanted, &target, status)?;
        // What was invalid may be fine once the object is deleted or replaced.
        let uid = at_first.as_ref().and_then(|cached| cached.uid());
        let applying = |cx: &mut Context<'_>| apply(cx, &target, wanted, status);
        match cx.paced_for(Work::Apply, &wanted.id, uid, applying)?? {
            Applied::Yes(object) => {
                if cx.memory.count_apply(&wanted.id, cx.now) {
                    cx.notes.applied_bytes += wanted.weight();
                }
                object
            }
            Applied::NotYet(verdict) => return Ok((ObjectState::NotCreated, verdict)),
        }
    };
    let mut reference = target.reference();
    reference.uid = object.uid();
    (status.object_ref, status.recreating) = (Some(reference), None);
    status.object_spec_hash.clone_from(&wanted.public_hash);
    status.object_secret_hash.clone_from(&wanted.secret_hash);
    status.object_fields_hash = fields_hash(&object).unwrap_or_default().into();

    if wanted.purpose == Purpose::Tasklet {
        let verdict = tasklet::judge(cx, &object);
        return Ok((verdict.object_state(), verdict));
    }
    let examinee = Examinee::of(wanted, &target, &object);
    let judged = cx.paced(Work::Judge, &wanted.id, |cx| judge(cx, &examinee))?;
    // An object that was created again hasn't been ready, even if the write that said so was lost.
    let has_been_ready = status.object_state == ObjectState::Complete
        && object.uid() == known_uid
        && at_first.is_some_and(|cached| cx.has_content(&cached, wanted));
    Ok(conclude(
        cx,
        &wanted.id,
        &target.to_string(),
        judged,
        has_been_ready,
        status,
    )?)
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
    wanted: &WantedObject,
    target: &Target,
    status: &StepStatus,
) -> Result<(), Failure> {
    let is_restore =
        status.object_spec_hash == wanted.public_hash && !status.object_fields_hash.is_empty();
    let until = cx.memory.paused_until(&wanted.id);
    let until = until.filter(|_| is_restore && just_applied(cx, target, wanted).is_none());
    if until.is_none_or(|until| cx.is_past(until)) {
        return Ok(());
    }
    let why = format!(
        "something else keeps changing or deleting {target}; leave its fields to it with ignoreFields"
    );
    Err(Failure::new(Class::Refused, why))
}
