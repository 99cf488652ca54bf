//! Follows, releases and deletes the Job that a status names. `windlass_jobs` has the protocol.

use std::sync::Arc;

use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ObjectReference, Pod},
};
use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};
use windlass_api::steps::{JobState, StepStatus};
use windlass_health::{explain_creation, pod::has_finished};
use windlass_jobs::JobProgress;
use windlass_runtime::Key;

use super::{
    context::{Context, Planned},
    locate,
};
use crate::{
    action::{Actor, Propagation, Request, Verb},
    failure::{Class, Failure},
    job_status::{self, has_ended, is_created},
    memory::Work,
    observed::{Decided, catch},
    outcome::Verdict,
    reference::{key_of, name_of},
    target::{Object, Target},
    workload::workload_key,
};

pub(super) fn target_of(reference: &ObjectReference) -> Target {
    Target::built_in::<Job>(key_of(reference))
}

fn typed(job: &DynamicObject) -> Result<Job, Failure> {
    let unreadable = |_| Failure::new(Class::Refused, "the Job doesn't decode");
    job.clone().try_parse().map_err(unreadable)
}

/// Brings the status of a step's Jobs up to date, and releases those whose result is stored. This
/// is done for every step, reached or not, or a stuck step could hold a later one's Job for ever.
pub(super) fn settle(cx: &mut Context<'_>, status: &mut StepStatus) -> Planned<()> {
    let mut settle = |status: &mut StepStatus| -> Planned<()> {
        let Some(name) = status.job_ref.as_ref().map(name_of) else {
            return Ok(());
        };
        // A failure holds up only the step that needs this Job, once that is reached.
        let _ = cx.paced(Work::FollowJob, &name, |cx| {
            if has_ended(status) {
                release(cx, status).map(drop)
            } else {
                read(cx, status, false)
            }
        })?;
        Ok(())
    };
    settle(status)?;
    if let Some(mut job) = job_status::of_object(status) {
        settle(&mut job)?;
        job_status::set_of_object(status, job);
    }
    Ok(())
}

/// The status's Job, if it exists and is ours. With `is_sure`, the server confirms an absence.
pub(super) fn find(
    cx: &Context<'_>,
    status: &StepStatus,
    is_sure: bool,
) -> Decided<Option<Object>> {
    let Some(reference) = &status.job_ref else {
        return Ok(None);
    };
    let Some(target) = locate::in_scope(cx, target_of(reference), reference)? else {
        return Ok(None);
    };
    let job = match cx.observed.cached(&target)? {
        None if is_sure => cx.observed.live(&target, Actor::Controller)?,
        cached => cached,
    };
    Ok(job.filter(|job| {
        let is_recorded = reference.uid.is_some() && reference.uid == job.metadata.uid;
        match cx.marks.owner_of(&**job) {
            Some(owner) if owner.uid == cx.run.owner.uid => is_recorded || reference.uid.is_none(),
            // A restore has given the Job a new UID too.
            Some(owner) => cx.lineage.includes(&owner),
            // Someone took our annotation off, and nobody else would release it.
            None => is_recorded && job.finalizers().contains(&cx.marks.job_finalizer),
        }
    }))
}

/// The pods of the Job with that reference's UID.
fn pods_of(cx: &Context<'_>, job: &ObjectReference) -> Decided<Vec<Arc<Pod>>> {
    let mut pods = cx.observed.pods(workload_key(&key_of(job)))?;
    pods.retain(|pod| {
        let mut owners = pod.owner_references().iter();
        owners.any(|owner| Some(&owner.uid) == job.uid.as_ref())
    });
    Ok(pods)
}

/// Why the workload can't create pods. A controller that may not watch Events does without.
pub(super) fn creation_fault<'a>(
    cx: &Context<'_>,
    workload: &Key,
    uid: Option<&str>,
    pods: impl Iterator<Item = &'a Pod>,
) -> Planned<Option<String>> {
    let events = catch(cx.observed.events(workload_key(workload)))?.unwrap_or_default();
    let events = events.iter().map(|event| &**event);
    Ok(explain_creation(uid.unwrap_or_default(), events, pods))
}

fn progress_of(cx: &Context<'_>, job: &Job, pods: &[Arc<Pod>]) -> Planned<JobProgress> {
    let pods = || pods.iter().map(|pod| &**pod);
    Ok(match windlass_jobs::progress(job, pods()) {
        JobProgress::Running(None) if pods().all(has_finished) => {
            let uid = job.metadata.uid.as_deref();
            JobProgress::Running(creation_fault(cx, &Key::of(job), uid, pods())?)
        }
        progress => progress,
    })
}

/// Records the Job's state in the status.
pub(super) fn read(cx: &mut Context<'_>, status: &mut StepStatus, is_sure: bool) -> Decided<()> {
    let (job, was_created) = (
        find(cx, status, is_sure || is_created(status))?,
        is_created(status),
    );
    let Some(mut reference) = status.job_ref.clone() else {
        return Ok(());
    };
    let progress = match job {
        Some(job) => {
            reference.uid = job.uid();
            let pods = pods_of(cx, &reference)?;
            progress_of(cx, &typed(&job)?, &pods)?
        }
        None if was_created => {
            JobProgress::Failed("it was deleted before its result was read".into())
        }
        None => return Ok(()),
    };
    let name = name_of(&reference);
    status.job_ref = Some(reference);
    (status.job_state, status.job_reason) = match progress {
        JobProgress::Running(None) => (JobState::Created, format!("{name} is running")),
        JobProgress::Running(Some(why)) => (JobState::Created, format!("{name}: {why}")),
        JobProgress::Succeeded => (JobState::Complete, String::new()),
        JobProgress::Failed(why) => (JobState::Failed, format!("{name}: {why}")),
    };
    if has_ended(status) {
        cx.store_first("releasing the Job");
    }
    Ok(())
}

/// Takes our finalizer off, and returns the Job if it exists. That is done with our own rights: the
/// account's may be gone with its namespace, which the finalizer would then hold for ever.
pub(super) fn release(cx: &Context<'_>, status: &StepStatus) -> Decided<Option<Object>> {
    let job = find(cx, status, !has_ended(status))?;
    let finalizer = &cx.marks.job_finalizer;
    if let Some((job, reference)) = job.as_ref().zip(status.job_ref.as_ref())
        && job.finalizers().contains(finalizer)
    {
        let others: Vec<_> = job
            .finalizers()
            .iter()
            .filter(|other| *other != finalizer)
            .collect();
        let patch = json!({ "metadata": { "finalizers": others } });
        let request = Request::new(&target_of(reference), Actor::Controller, Verb::Patch, patch);
        cx.observed.send(request.on(&**job))?;
    }
    Ok(job)
}

/// Releases an object that is a Job, perhaps before it has ended.
pub(super) fn release_object(cx: &Context<'_>, status: &StepStatus) -> Decided<()> {
    job_status::of_object(status).map_or(Ok(()), |job| release(cx, &job).map(drop))
}

/// Deletes the status's Job, and returns whether nothing of it runs any more.
pub(super) fn remove(cx: &mut Context<'_>, status: &StepStatus) -> Planned<Result<bool, Failure>> {
    let Some(reference) = &status.job_ref else {
        return Ok(Ok(true));
    };
    cx.paced(Work::Delete, &name_of(reference), |cx| {
        let Some(job) = release(cx, status)?.filter(|job| cx.owns(job)) else {
            // If someone else deleted it in the background, its pods outlive it.
            return Ok(pods_of(cx, reference)?.iter().all(|pod| has_finished(pod)));
        };
        if job.metadata.deletion_timestamp.is_none() {
            let verb = Verb::Delete(Propagation::Foreground);
            let request = Request::new(&target_of(reference), Actor::Account, verb, Value::Null);
            cx.observed.send(request.on(&*job))?;
        }
        Ok(false)
    })
}

/// Holds a changed step back while its earlier Job runs, since that may depend on the old object.
pub(super) fn await_earlier(
    cx: &mut Context<'_>,
    step: &str,
    wanted_hash: &str,
    status: &mut StepStatus,
) -> Planned<Verdict> {
    if wanted_hash == status.job_spec_hash || status.job_ref.is_none() || has_ended(status) {
        return Ok(Verdict::Done);
    }
    let verdict = cx.paced(Work::AwaitEarlierJob, step, |cx| {
        read(cx, status, true)?;
        if !is_created(status) {
            status.job_ref = None;
        }
        let job = find(cx, status, false)?.filter(|_| status.job_state == JobState::Created);
        let Some((job, reference)) = job.zip(status.job_ref.as_ref()) else {
            return Ok(Verdict::Done);
        };
        let (job, pods) = (typed(&job)?, pods_of(cx, reference)?);
        if cannot_start(&job, &pods, &progress_of(cx, &job, &pods)?) {
            remove(cx, status)??;
        }
        let name = name_of(reference);
        Ok(Verdict::Waiting(format!(
            "the earlier {name} must end first; deleting it cuts that short"
        )))
    })?;
    Ok(verdict.unwrap_or_else(Failure::verdict))
}

/// Whether the Job has done nothing, and would never end.
fn cannot_start(job: &Job, pods: &[Arc<Pod>], progress: &JobProgress) -> bool {
    let is_unstarted = job
        .status
        .as_ref()
        .is_none_or(|own| own.start_time.is_none());
    let is_suspended = job
        .spec
        .as_ref()
        .is_some_and(|spec| spec.suspend == Some(true));
    // Its finished pods may have been collected.
    let has_worked = job
        .status
        .as_ref()
        .is_some_and(|own| own.succeeded.unwrap_or(0) > 0);
    !has_worked
        && pods.iter().all(|pod| has_not_started(pod))
        && ((is_suspended && is_unstarted) || matches!(progress, JobProgress::Running(Some(_))))
}

fn has_not_started(pod: &Pod) -> bool {
    pod.status.as_ref().is_none_or(|status| {
        let init_containers = status.init_container_statuses.iter().flatten();
        let mut states = init_containers.filter_map(|container| container.state.as_ref());
        status
            .phase
            .as_deref()
            .is_none_or(|phase| phase == "Pending")
            && states.all(|state| state.running.is_none())
    })
}
