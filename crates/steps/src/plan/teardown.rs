//! Runs the pre-delete stage, and then removes everything in reverse.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::ObjectReference;
use windlass_api::steps::{Progress, StepRecord, StepStatus};
use windlass_conditions::{Phase, shorten};

use super::{
    context::{Context, Planned, Standing},
    job,
    pre_delete::{HASTE, PreDelete},
    removal::{self, PATIENCE, Spared, note, remove},
    tasklet, witness,
};
use crate::{
    align, compile,
    failure::Class,
    inventory,
    memory::Work,
    observed::Decided,
    outcome::{ALL_COMPLETE, Reason, StageOutcome, Verdict},
    reference::{name_of, same_object},
    run::{Run, Stage, Teardown},
};

pub(super) struct TearDown<'a> {
    /// `None` if it has no steps.
    pre_delete: Option<&'a Stage<'a>>,
    mode: Teardown,
    /// Whether the stored progress shows everything removed.
    was_over: bool,
    at: Position<'a>,
}

enum Position<'a> {
    Start,
    PreDelete(PreDelete<'a>),
    Retire,
    Remove,
    /// The removal has come as far as it can.
    End(Verdict),
}

impl<'a> TearDown<'a> {
    pub(super) fn new(run: &'a Run<'a>, mode: Teardown, stored: &Progress) -> Self {
        Self {
            pre_delete: run
                .pre_delete
                .as_ref()
                .filter(|stage| !stage.steps.is_empty()),
            mode,
            was_over: stored.record.removing && stored.record.retired.is_empty(),
            at: Position::Start,
        }
    }

    pub(super) fn next(
        &mut self,
        cx: &mut Context<'_>,
        progress: &mut Progress,
    ) -> Planned<Standing> {
        loop {
            self.at = match &mut self.at {
                Position::Start => {
                    if let Some(waiting) = self.prepare(cx, progress)? {
                        return Ok(standing(cx, progress, waiting));
                    }
                    let runs_steps = matches!(self.mode, Teardown::Full | Teardown::BestEffort);
                    match self
                        .pre_delete
                        .filter(|_| runs_steps && !progress.record.removing)
                    {
                        None => Position::Retire,
                        Some(stage) => match PreDelete::new(cx, stage, self.mode)? {
                            Ok(steps) => Position::PreDelete(steps),
                            Err(_) if self.mode == Teardown::BestEffort => Position::Retire,
                            Err(why) => {
                                return Ok(stop(cx, progress, Phase::Failed, Verdict::Failed(why)));
                            }
                        },
                    }
                }
                Position::PreDelete(steps) => match steps.run(cx, progress)? {
                    (_, Verdict::Done) => Position::Retire,
                    (_, Verdict::Failed(why)) if self.mode == Teardown::BestEffort => {
                        tracing::warn!(why, "skipping the pre-delete steps");
                        Position::Retire
                    }
                    (phase, verdict) => return Ok(stop(cx, progress, phase, verdict)),
                },
                Position::Retire => {
                    let reason = if self.pre_delete.is_some() {
                        "ended"
                    } else {
                        ALL_COMPLETE
                    };
                    cx.notes.stages = vec![StageOutcome::new(
                        pre_delete_name(cx),
                        Phase::Complete,
                        reason,
                    )];
                    if !progress.record.removing {
                        retire_everything(cx, progress);
                        // Or a restart would run the pre-delete steps again, with half of the objects gone.
                        if self.pre_delete.is_some() {
                            let waiting = cx.store_first("removing the objects");
                            return Ok(standing(cx, progress, waiting));
                        }
                    }
                    follow_keep(cx.run, &mut progress.record.retired);
                    Position::Remove
                }
                Position::Remove => {
                    Position::End(remove_everything(cx, &mut progress.record, self.mode)?)
                }
                Position::End(verdict) => {
                    let verdict = match (progress.record.retired.last(), self.mode) {
                        // The Tasklet knows more about its own teardown, and has its own time limits.
                        (Some(next), _) => match tasklet::teardown_of(cx, next)? {
                            Some(standing) => return Ok(standing),
                            None => verdict.clone(),
                        },
                        (None, Teardown::Orphan) => witness::dismiss(cx, self.was_over)?,
                        (None, _) => Verdict::Done,
                    };
                    return Ok(standing(cx, progress, verdict));
                }
            };
        }
    }

    /// Settles the mode and updates a Task's Tasklet. Returns what must be waited for.
    fn prepare(&mut self, cx: &mut Context<'_>, progress: &Progress) -> Planned<Option<Verdict>> {
        let way_out = cx
            .run
            .owner_annotations
            .0
            .get(&cx.marks.teardown_annotation);
        self.mode = match (way_out.map(String::as_str), self.mode) {
            _ if cx.run.is_orphaning => Teardown::Orphan,
            (Some("orphan"), _) | (_, Teardown::Orphan) => Teardown::Orphan,
            (way_out, mode) => match witness::shows_orphaning(cx)? {
                Err(failure) => return Ok(Some(failure.verdict())),
                Ok(true) => Teardown::Orphan,
                Ok(false) if (way_out, mode) == (Some("skip-pre-delete"), Teardown::Full) => {
                    Teardown::SkipPreDelete
                }
                Ok(false) => mode,
            },
        };
        let is_next = (progress.record.removing || self.pre_delete.is_none())
            && self.mode != Teardown::Orphan;
        // Deleted without the update, the Tasklet would act on an old spec, and not keep what it should.
        let missed = tasklet::prepare_teardown(cx, progress, is_next)?;
        let missed = missed.filter(|failure| {
            is_next && self.mode != Teardown::BestEffort && failure.class == Class::Transient
        });
        Ok(missed.map(|failure| failure.about("updating the Tasklet").verdict()))
    }
}

fn pre_delete_name<'a>(cx: &Context<'a>) -> &'a str {
    cx.run.pre_delete.as_ref().map_or("", |stage| &stage.name)
}

/// Ends the call in the pre-delete stage.
fn stop(cx: &mut Context<'_>, progress: &Progress, phase: Phase, verdict: Verdict) -> Standing {
    cx.notes.stages = vec![StageOutcome::new(
        pre_delete_name(cx),
        phase,
        verdict.text(),
    )];
    standing(cx, progress, verdict)
}

fn standing(cx: &Context<'_>, progress: &Progress, verdict: Verdict) -> Standing {
    let Verdict::Failed(why) = verdict else {
        return Standing::new(Reason::TearingDown, verdict);
    };
    let ways_out = if progress.record.removing {
        "orphan"
    } else {
        "skip-pre-delete or orphan"
    };
    let (why, key) = (shorten(&why, 3072), &cx.marks.teardown_annotation);
    let why = format!("{why}. Fix that, or set the annotation {key} to {ways_out}");
    Standing::new(Reason::TeardownFailed, Verdict::Failed(why))
}

fn retire_everything(cx: &Context<'_>, progress: &mut Progress) {
    let pre_delete = pre_delete_name(cx);
    let order = cx.run.stages.iter().map(|stage| stage.name.as_str());
    let mut earlier = None;
    for (stage, mut status) in align::take_stages(progress, order.chain([pre_delete])) {
        // An object that a pre-delete step only changed goes in its own turn.
        if stage == pre_delete {
            let retired = progress.record.retired.iter();
            let earlier =
                earlier.get_or_insert_with(|| retired.flat_map(inventory::references).collect());
            inventory::give_up(&mut status, earlier);
        }
        progress.record.retired.push(align::retire(status));
    }
    progress.record.removing = true;
}

/// The spec decides on `keep`, and it may change with the deletion and during it.
fn follow_keep(run: &Run<'_>, retired: &mut [StepStatus]) {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    // Step by step, so that a mistake in one doesn't cost another its object.
    for stage in &run.stages {
        for (intent, keep) in stage
            .steps
            .iter()
            .filter_map(|step| compile::keeping(step, stage, &run.owner))
        {
            by_name
                .entry(intent.name.clone())
                .or_default()
                .push((intent, keep));
        }
    }
    let kept_sets = run
        .steps()
        .filter(|step| step.keep == Some(true) && !step.manifests_from.is_empty());
    let kept_sets: Vec<_> = kept_sets.map(|step| step.name.as_str()).collect();
    for status in retired {
        // The status of a set's Job has the set's name before a slash.
        let is_of = |set: &&str| {
            (status.name.strip_prefix(set))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        if kept_sets.iter().any(is_of) {
            status.keep = true;
            status
                .inventory
                .iter_mut()
                .for_each(|group| group.keep = true);
        }
        if let Some(own) = &status.object_ref
            && let Some(namesakes) = by_name.get(&own.name)
            && let Some((_, keep)) = namesakes
                .iter()
                .find(|(intent, _)| same_object(own, intent))
        {
            status.keep = *keep;
        }
    }
}

fn remove_everything(
    cx: &mut Context<'_>,
    record: &mut StepRecord,
    mode: Teardown,
) -> Planned<Verdict> {
    let patience = if mode == Teardown::BestEffort {
        HASTE
    } else {
        PATIENCE
    };
    while let Some(status) = record.retired.last_mut() {
        if mode == Teardown::BestEffort
            && let Err(failure) = cx.paced(Work::ReleaseJob, &status.name.clone(), |cx| {
                leave_to_namespace(cx, status)
            })?
        {
            return Ok(Verdict::Waiting(failure.message));
        }
        let is_orphaned = mode == Teardown::Orphan
            || match remove(cx, status, Spared::None, patience, &mut record.kept)? {
                Verdict::Done => false,
                Verdict::Failed(_) if mode == Teardown::BestEffort => true,
                verdict => return Ok(verdict),
            };
        if is_orphaned
            && let Err(failure) = cx.paced(Work::ReleaseJob, &status.name, |cx| {
                orphan(cx, status, &mut record.orphaned)
            })?
        {
            return Ok(Verdict::Waiting(failure.message));
        }
        record.retired.pop();
    }
    Ok(Verdict::Done)
}

/// Forgets what is in the owner's namespace, since that goes with it.
fn leave_to_namespace(cx: &Context<'_>, status: &mut StepStatus) -> Decided<()> {
    let is_inside = |reference: &ObjectReference| {
        reference.namespace.is_some() && reference.namespace == cx.run.owner.namespace
    };
    if status.job_ref.as_ref().is_some_and(is_inside) {
        job::release(cx, status)?;
        status.job_ref = None;
    }
    if status.object_ref.as_ref().is_some_and(is_inside) {
        job::release_object(cx, status)?;
        status.object_ref = None;
    }
    let mut outside = Vec::new();
    for group in &status.inventory {
        if !removal::references(cx, group)?.iter().any(is_inside) {
            outside.push(group.clone());
        }
    }
    status.inventory = outside;
    Ok(())
}

fn orphan(cx: &Context<'_>, status: &StepStatus, orphaned: &mut Vec<String>) -> Decided<()> {
    job::release_object(cx, status)?;
    let job = job::release(cx, status)?.and(status.job_ref.as_ref());
    // Without a UID it was never applied, as far as anyone knows.
    let mut objects = Vec::from_iter(status.object_ref.clone());
    for group in &status.inventory {
        objects.extend(removal::references(cx, group)?);
    }
    let objects = objects.iter().filter(|object| object.uid.is_some());
    for name in job.into_iter().chain(objects).map(name_of) {
        tracing::warn!(object = name, why = status.reason, "leaving an orphan");
        note(orphaned, name);
    }
    Ok(())
}
