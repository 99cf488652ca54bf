//! Matches stored statuses to the steps of the present spec. No I/O.

use std::collections::HashMap;

use windlass_api::steps::{JobState, ObjectState, Progress, StepState, StepStatus};

use crate::{
    inventory, job_status,
    reference::{ObjectSet, same_object},
    run::Run,
    wanted::{Subject, WantedSet, WantedStage, WantedStep},
};

/// Takes the statuses out of `progress.stages`, in the order in which their steps ran.
pub(crate) fn take_stages<'a>(
    progress: &mut Progress,
    order: impl IntoIterator<Item = &'a str>,
) -> Vec<(String, StepStatus)> {
    let mut stages = std::mem::take(&mut progress.stages);
    let known: Vec<_> = order
        .into_iter()
        .filter_map(|name| stages.remove_entry(name))
        .collect();
    let in_order = stages.into_iter().chain(known);
    in_order
        .flat_map(|(stage, statuses)| {
            statuses
                .into_iter()
                .map(move |status| (stage.clone(), status))
        })
        .collect()
}

/// What [`align`] has found to be new.
#[derive(Clone, Copy, Default)]
pub(crate) struct News {
    /// An object is recorded for the first time. That must be stored before it is applied, or a
    /// crash followed by an edit would orphan it.
    pub(crate) has_object: bool,
    /// The manifests of a set have changed, which they can without a new generation.
    pub(crate) has_manifests: bool,
}

/// Gives every step its status, and retires the objects and Jobs that no step has any more.
pub(crate) fn align(progress: &mut Progress, stages: &[WantedStage<'_>]) -> News {
    let retired = std::mem::take(&mut progress.record.retired)
        .into_iter()
        .map(|status| (String::new(), status));
    let mut earlier: Vec<_> = retired
        .chain(take_stages(progress, stages.iter().map(|stage| stage.name)))
        .collect();
    let steps: Vec<_> = stages
        .iter()
        .flat_map(|stage| stage.steps.iter().map(|step| (stage.name, step)))
        .collect();
    let sources = match_up(&steps, &earlier);

    let mut news = News::default();
    for (&(stage, step), (object_from, job_from)) in steps.iter().zip(sources) {
        let mut status = StepStatus::default();
        if let Some(from) = object_from.or(job_from).map(|index| &earlier[index].1) {
            (status.state, status.reason, status.waiting_since) =
                (from.state, from.reason.clone(), from.waiting_since.clone());
        }
        status.name.clone_from(&step.name);
        let mut from = object_from.map(|index| &mut earlier[index].1);
        if let Some(from) = &mut from {
            move_object(from, &mut status);
        }
        match (&step.subject, from) {
            (Subject::Nothing, _) => status.object_state = ObjectState::Complete,
            (Subject::Object(object), None) => {
                (status.object_ref, news.has_object) = (Some(object.intent()), true);
            }
            (Subject::Object(_), Some(_)) => {}
            (Subject::Set(set), from) => list_set(set, from, &mut status, &mut news),
            (Subject::Awaited(awaited), _) => status.object_spec_hash.clone_from(&awaited.hash),
        }
        match (&step.job, job_from) {
            (Some(_), Some(index)) => move_job(&mut earlier[index].1, &mut status),
            (Some(_), None) => {}
            (None, _) => status.job_state = JobState::Complete,
        }
        status.keep = step.object().is_some_and(|object| object.policy.keep);
        progress
            .stages
            .entry(stage.into())
            .or_default()
            .push(status);
    }
    earlier.retain(|(_, status)| has_something(status));
    if !earlier.is_empty() {
        // An object that moves into a set or out of one is followed only here.
        let objects = steps.iter().flat_map(|(_, step)| step.objects());
        let wanted: ObjectSet = objects.map(|object| object.intent()).collect();
        for (_, status) in &mut earlier {
            inventory::give_up(status, &wanted);
        }
    }
    let left = earlier.into_iter().map(|(stage, status)| {
        if stage.is_empty() {
            status
        } else {
            retire(status)
        }
    });
    progress.record.retired = left.filter(has_something).collect();
    news
}

fn has_something(status: &StepStatus) -> bool {
    status.object_ref.is_some() || status.job_ref.is_some() || !status.inventory.is_empty()
}

/// Lists the set's objects in its status. If `from` listed other objects, it keeps that list.
fn list_set(
    set: &WantedSet,
    from: Option<&mut StepStatus>,
    status: &mut StepStatus,
    news: &mut News,
) {
    let mut none = Vec::new();
    let earlier = from.map_or(&mut none, |from| &mut from.inventory);
    if set.failure.is_some() {
        status.inventory = std::mem::take(earlier);
        return;
    }
    status.inventory = inventory::of(&set.members, earlier);
    if status.inventory == *earlier {
        earlier.clear();
    } else {
        news.has_object = true;
    }
    let before = std::mem::replace(&mut status.object_spec_hash, set.hash.clone());
    news.has_manifests |= !before.is_empty() && before != set.hash;
}

/// Ends the step's own wait, so that its removal gets a clock of its own.
pub(crate) fn retire(mut status: StepStatus) -> StepStatus {
    (status.state, status.waiting_since) = (StepState::NotExecuted, None);
    status.reason = "to be removed".into();
    status
}

/// For each step, the earlier statuses that its object and its Job continue.
///
/// An object is followed wherever its step went, and a set or a `waitFor` by the step's name. A Job follows the same content first, so that a
/// renamed step doesn't run it again, and then the step's name, so that a successor waits for it.
fn match_up(
    steps: &[(&str, &WantedStep<'_>)],
    earlier: &[(String, StepStatus)],
) -> Vec<(Option<usize>, Option<usize>)> {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for (index, (_, status)) in earlier.iter().enumerate() {
        if let Some(reference) = &status.object_ref {
            by_name
                .entry(reference.name.as_deref())
                .or_default()
                .push((index, reference));
        }
    }
    let mut sources: Vec<_> = steps
        .iter()
        .map(|(stage, step)| {
            let Some(object) = step.object() else {
                step.subject.hash()?;
                return earlier.iter().position(|(other, status)| {
                    other == stage && status.name == step.name && status.object_ref.is_none()
                });
            };
            let intent = object.intent();
            let candidates = by_name.get_mut(&Some(object.name.as_str()))?;
            let position = candidates
                .iter()
                .position(|(_, reference)| same_object(reference, &intent))?;
            Some(candidates.remove(position).0)
        })
        .map(|object_from| (object_from, None))
        .collect();

    let mut jobs: Vec<_> = (0..earlier.len())
        .filter(|&index| earlier[index].1.job_ref.is_some())
        .collect();
    // (needs the same content, needs the same place)
    for (by_content, by_place) in [(true, true), (true, false), (false, true)] {
        for ((stage, step), (object_from, job_from)) in steps.iter().zip(&mut sources) {
            let Some(job) = step.job.as_ref().filter(|_| job_from.is_none()) else {
                continue;
            };
            let fits = |&index: &usize| {
                let (earlier_stage, status) = &earlier[index];
                let is_same_place = *object_from == Some(index)
                    || (earlier_stage == stage && status.name == step.name);
                (!by_content || status.job_spec_hash == job.hash) && (!by_place || is_same_place)
            };
            *job_from = jobs
                .iter()
                .position(fits)
                .map(|position| jobs.remove(position));
        }
    }

    // A step that is renamed as it changes, from migrate-1 to migrate-2, is a successor too.
    for ((stage, step), (_, job_from)) in steps.iter().zip(&mut sources) {
        let is_known =
            |(other, status): &(String, StepStatus)| other == stage && status.name == step.name;
        if step.job.is_none() || job_from.is_some() || earlier.iter().any(is_known) {
            continue;
        }
        let may_run = |&index: &usize| {
            let (other, status) = &earlier[index];
            other == stage && matches!(status.job_state, JobState::NotCreated | JobState::Created)
        };
        *job_from = jobs
            .iter()
            .position(may_run)
            .map(|position| jobs.remove(position));
    }
    sources
}

fn move_object(from: &mut StepStatus, to: &mut StepStatus) {
    to.object_ref = from.object_ref.take();
    to.object_state = std::mem::replace(&mut from.object_state, ObjectState::Complete);
    to.object_reason = std::mem::take(&mut from.object_reason);
    to.object_spec_hash = std::mem::take(&mut from.object_spec_hash);
    to.object_fields_hash = std::mem::take(&mut from.object_fields_hash);
    to.object_secret_hash = std::mem::take(&mut from.object_secret_hash);
    to.guessed = std::mem::take(&mut from.guessed);
    to.object_run = from.object_run.take();
    to.recreating = from.recreating.take();
    to.awaits_restore = std::mem::take(&mut from.awaits_restore);
}

fn move_job(from: &mut StepStatus, to: &mut StepStatus) {
    to.job_ref = from.job_ref.take();
    to.job_state = std::mem::replace(&mut from.job_state, JobState::Complete);
    to.job_reason = std::mem::take(&mut from.job_reason);
    to.job_spec_hash = std::mem::take(&mut from.job_spec_hash);
}

/// Starts over if the run has a new generation, a new retry request or new manifests.
pub(crate) fn begin_attempt(progress: &mut Progress, run: &Run<'_>, has_new_manifests: bool) {
    if progress.record.attempt != run.attempt() || has_new_manifests {
        progress.record.attempt = run.attempt();
        progress.stages.values_mut().flatten().for_each(restart);
        if !progress.record.retired.is_empty() {
            progress.record.pruned.clear();
        }
    }
    // An edit can come in the middle of a restore, so only a retry request ends the wait for it.
    let resumed = &mut progress.record.resumed;
    if !resumed.is_empty() && *resumed != run.first_attempt() {
        resumed.clear();
        for status in progress.stages.values_mut().flatten() {
            status.awaits_restore = false;
        }
    }
}

/// Its timeout starts again, its readiness is checked again, and a failed Job is due.
pub(crate) fn restart(status: &mut StepStatus) {
    (status.state, status.waiting_since) = (StepState::NotExecuted, None);
    status.reason.clear();
    status.object_reason.clear();
    match &status.object_ref {
        Some(object) if object.uid.is_some() => status.object_state = ObjectState::Created,
        None if status.object_spec_hash.is_empty() => {}
        _ => status.object_state = ObjectState::NotCreated,
    }
    if job_status::is_unsuccessful(status) {
        status.job_spec_hash.clear();
    }
    if job_status::of_object(status).is_some_and(|job| job_status::is_unsuccessful(&job)) {
        status.object_spec_hash.clear();
    }
}
