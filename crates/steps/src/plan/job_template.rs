//! Runs a step's `jobTemplate` once for each change.

use k8s_openapi::api::{batch::v1::Job, core::v1::ObjectReference};
use kube::Resource;
use windlass_api::steps::{JobState, StepStatus};
use windlass_jobs::OneOff;
use windlass_runtime::Key;

use super::{
    context::{Context, Planned},
    job, locate,
};
use crate::{
    action::{Actor, Request, Verb},
    failure::{Class, Failure},
    job_status::{is_created, is_lost, verdict_of},
    memory::Work,
    observed::Decided,
    outcome::Verdict,
    target::Target,
    wanted::{WantedJob, WantedStep},
};

pub(super) fn ensure(
    cx: &mut Context<'_>,
    step: &WantedStep<'_>,
    wanted: &WantedJob<'_>,
    status: &mut StepStatus,
) -> Planned<Verdict> {
    if status.job_spec_hash != wanted.hash {
        return Ok(match job::remove(cx, status)? {
            Ok(true) => name(cx, step, wanted, status),
            Ok(false) => Verdict::Waiting("waiting for the earlier Job to be deleted".into()),
            Err(failure) => failure.verdict(),
        });
    }
    if !is_created(status)
        && !is_lost(status)
        && let Err(failure) = cx.paced(Work::StartJob, &step.id, |cx| start(cx, wanted, status))?
    {
        status.job_state = match failure.class {
            Class::Transient => JobState::NotCreated,
            Class::Refused | Class::Invalid => JobState::Failed,
        };
        status.job_reason = format!("can't create the Job: {}", failure.message);
    }
    Ok(verdict_of(status))
}

/// Records the name of the next Job. It is started only once that is stored.
fn name(
    cx: &mut Context<'_>,
    step: &WantedStep<'_>,
    wanted: &WantedJob<'_>,
    status: &mut StepStatus,
) -> Verdict {
    cx.notes.job_count = cx.notes.job_count.wrapping_add(1);
    let (owner, number) = (&cx.run.owner, cx.notes.job_count.to_string());
    let prefix = format!("{}-{}", owner.name, step.name);
    status.job_ref = Some(ObjectReference {
        namespace: Some(wanted.namespace.clone()),
        name: Some(windlass_jobs::name(&prefix, &[&owner.uid, &number])),
        ..Job::default().object_ref(&())
    });
    (status.job_state, status.job_spec_hash) = (JobState::NotCreated, wanted.hash.clone());
    status.job_reason.clear();
    cx.store_first("starting the Job")
}

fn start(cx: &mut Context<'_>, wanted: &WantedJob<'_>, status: &mut StepStatus) -> Decided<()> {
    let target = (status.job_ref.as_ref().map(job::target_of))
        .ok_or_else(|| Failure::new(Class::Invalid, "its name is lost from the status"))?;
    // Without a watch, nothing would tell us of the Job's end.
    locate::check_scope(cx, &target)?;
    cx.observed.cached(&target)?;
    cx.observed.confirm_owner()?;
    let create = creation(cx, wanted, &target, Verb::Create);
    if !cx.owns(&*cx.observed.create_or_read(create)?) {
        let why = format!("conflict: {target} exists and isn't ours");
        return Err(Failure::new(Class::Refused, why).into());
    }
    job::read(cx, status, true)
}

fn creation(cx: &Context<'_>, wanted: &WantedJob<'_>, target: &Target, verb: Verb) -> Request {
    let mut job =
        OneOff::new(target.key.clone(), wanted.template, &cx.marks.job_finalizer).do_not_disrupt();
    cx.marks.stamp(job.metadata_mut(), &cx.run.owner);
    Request::new(target, Actor::Account, verb, job.manifest())
}

/// Whether a Job is yet to be started for this template.
pub(super) fn is_due(wanted: &WantedJob<'_>, status: &StepStatus) -> bool {
    status.job_spec_hash != wanted.hash || (!is_created(status) && !is_lost(status))
}

/// Fails unless a dry run shows that the server would accept the Job.
pub(super) fn try_start(
    cx: &Context<'_>,
    step: &WantedStep<'_>,
    wanted: &WantedJob<'_>,
) -> Decided<()> {
    let name = windlass_jobs::name(&format!("{}-{}", cx.run.owner.name, step.name), &[&step.id]);
    let target = Target::built_in::<Job>(Key::namespaced(&wanted.namespace, name));
    locate::check_scope(cx, &target)?;
    cx.observed
        .try_creation(creation(cx, wanted, &target, Verb::DryRunCreate))
}
