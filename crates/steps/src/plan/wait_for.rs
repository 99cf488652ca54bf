//! Waits for an object that isn't ours. It is read as the account, whenever a watch shows a change.

use k8s_openapi::api::core::v1::Secret;
use windlass_api::steps::{ObjectState, StepStatus};

use super::{
    context::{Context, Planned},
    locate,
    readiness::{Examinee, Judged, conclude, judge, record},
    restart,
};
use crate::{
    action::Actor,
    memory::Work,
    observed::Decided,
    outcome::Verdict,
    target::Target,
    wanted::{Awaited, WantedStep},
};

pub(super) fn ensure(
    cx: &mut Context<'_>,
    step: &WantedStep<'_>,
    awaited: &Awaited,
    status: &mut StepStatus,
) -> Planned<Verdict> {
    let mut name = format!("{} {}", awaited.gvk.kind, awaited.key);
    let target = cx.paced(Work::Find, &step.id, |cx| {
        locate::named(cx, &awaited.gvk, awaited.key.clone())
    })?;
    let judged = match target {
        Ok(target) => {
            name = target.to_string();
            cx.paced(Work::Judge, &step.id, |cx| {
                read_and_judge(cx, step, awaited, &target)
            })?
        }
        Err(failure) => Err(failure),
    };
    let has_been_ready = status.object_state == ObjectState::Complete;
    let concluded = conclude(cx, &step.id, &name, judged, has_been_ready, status);
    Ok(record(status, concluded))
}

fn read_and_judge(
    cx: &mut Context<'_>,
    step: &WantedStep<'_>,
    awaited: &Awaited,
    target: &Target,
) -> Decided<Judged> {
    let seen = cx.observed.peek(target)?;
    let object = match cx.memory.awaited.get(&step.id) {
        Some((version, object)) if *version == seen => object.clone(),
        _ => cx.observed.live(target, Actor::Account)?,
    };
    cx.memory
        .awaited
        .insert(step.id.clone(), (seen, object.clone()));
    let Some(object) = object else {
        return Ok(Verdict::Waiting("it doesn't exist".into()).into());
    };
    if object.metadata.deletion_timestamp.is_some() {
        return Ok(Verdict::Waiting("it is being deleted".into()).into());
    }
    if step.is_trigger {
        cx.notes
            .digests
            .insert(step.id.clone(), restart::digest_of_foreign(&object));
    }
    let examinee = Examinee {
        id: &step.id,
        criteria: &awaited.criteria,
        is_secret: target.is::<Secret>(),
        target,
        object: &object,
        is_whole: true,
    };
    judge(cx, &examinee)
}
