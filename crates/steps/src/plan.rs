//! Decides what steps do next. It has no client, clock or lock.
//!
//! [`Planner::next`] goes from the spec, the stored progress and what is observed to the next
//! actions. The caller performs them, adds the answers to what is observed, and asks again until it
//! gets the outcome. Where an effect depends on progress that isn't stored yet, the outcome comes
//! first and asks to be called again.

mod accept;
mod apply;
mod context;
mod converge;
mod desired;
mod job;
mod job_object;
mod job_template;
mod locate;
mod object;
mod ownership;
mod pre_delete;
mod preflight;
mod preview;
mod prune;
mod readiness;
mod recreate;
mod remedy;
mod removal;
mod restart;
mod set;
mod silence;
mod sources;
mod stage;
mod tasklet;
mod teardown;
#[cfg(test)]
mod tests;
mod trial;
mod wait_for;
mod witness;
mod writes;

use k8s_openapi::jiff::Timestamp;
use windlass_api::steps::{Progress, StepStatus};

pub(crate) use self::context::Settings;
use self::{
    context::{Context, Notes, Planned, Standing, each},
    converge::Converge,
    preview::Preview,
    teardown::TearDown,
};
use crate::{
    action::Action,
    job_status,
    memory::Memory,
    observed::{Observed, Pending},
    outcome::{Outcome, Reason, Verdict},
    resume::Lineage,
    run::{Run, Teardown},
    size,
};

/// What a call of the executor is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    Converge,
    TearDown(Teardown),
    /// Only reads and dry runs, to find what `Converge` would do.
    Preview,
}

pub(crate) enum Plan {
    /// These may be performed side by side.
    Perform(Vec<Action>),
    Finish(Box<Outcome>),
}

/// The decisions of one call. It remembers which are made, so that none is made twice.
pub(crate) struct Planner<'a> {
    settings: &'a Settings,
    run: &'a Run<'a>,
    lineage: Lineage,
    now: Timestamp,
    progress: Progress,
    notes: Notes,
    /// The statuses whose Jobs are yet to be looked at, by their position among all statuses.
    unsettled: Vec<usize>,
    course: Course<'a>,
}

enum Course<'a> {
    Converge(Converge<'a>),
    /// Only the results of Jobs that were running are recorded.
    Pause,
    TearDown(TearDown<'a>),
    Preview(Preview<'a>),
    Refuse(String),
}

fn statuses(progress: &mut Progress) -> impl Iterator<Item = &mut StepStatus> {
    progress
        .stages
        .values_mut()
        .flatten()
        .chain(&mut progress.record.retired)
}

impl<'a> Planner<'a> {
    pub(crate) fn new(
        settings: &'a Settings,
        run: &'a Run<'a>,
        stored: &Progress,
        goal: Goal,
        now: Timestamp,
    ) -> Self {
        let lineage = Lineage::of(run, &settings.marks);
        let resumed = lineage.resume(run, stored);
        let course = match (goal, &resumed) {
            (Goal::TearDown(mode), _) => Course::TearDown(TearDown::new(run, mode, stored)),
            (_, Err(error)) => Course::Refuse(format!(
                "the annotation {} is damaged ({error}); without it, every Job runs again",
                settings.marks.resume_annotation
            )),
            (Goal::Converge, Ok(resumed)) if !run.is_suspended => {
                Course::Converge(Converge::Start {
                    run,
                    has_resumed: resumed.is_some(),
                })
            }
            (Goal::Preview, _) => Course::Preview(Preview::new(run)),
            (Goal::Converge, _) => Course::Pause,
        };
        let mut progress = resumed.ok().flatten().unwrap_or_else(|| stored.clone());
        let has_job = |status: &StepStatus| {
            status.job_ref.is_some() || job_status::of_object(status).is_some()
        };
        let unsettled = statuses(&mut progress)
            .enumerate()
            .filter(|(_, status)| has_job(status) && goal != Goal::Preview);
        Self {
            unsettled: unsettled.map(|(index, _)| index).collect(),
            notes: Notes {
                job_count: progress.record.job_count,
                ..Notes::default()
            },
            settings,
            run,
            lineage,
            now,
            progress,
            course,
        }
    }

    /// Don't call it again after [`Plan::Finish`].
    pub(crate) fn next(&mut self, observed: &Observed, memory: &mut Memory) -> Plan {
        let standing = match self.decide(observed, memory) {
            Ok(standing) => standing,
            Err(Pending(actions)) => return Plan::Perform(actions),
        };
        let (mut progress, notes) = (
            std::mem::take(&mut self.progress),
            std::mem::take(&mut self.notes),
        );
        progress.record.job_count = notes.job_count;
        size::cap_reasons(&mut progress);
        Plan::Finish(Box::new(Outcome {
            progress,
            verdict: standing.verdict,
            reason: standing.reason,
            remark: standing.remark,
            changes: notes.changes,
            stages: notes.stages,
            warnings: notes.warnings,
            recheck_after: notes.recheck_after,
        }))
    }

    fn decide(&mut self, observed: &Observed, memory: &mut Memory) -> Planned<Standing> {
        memory.begin(self.run);
        let cx = &mut Context {
            run: self.run,
            marks: &self.settings.marks,
            namespaces: &self.settings.namespaces,
            witness_namespace: self.settings.witness_namespace.as_deref(),
            lineage: &self.lineage,
            now: self.now,
            observed,
            memory,
            notes: &mut self.notes,
        };
        let progress = &mut self.progress;
        if !self.unsettled.is_empty() {
            let mut all: Vec<_> = statuses(progress).collect();
            each(&mut self.unsettled, |&index| {
                cx.update(all[index], job::settle)
            })?;
        }
        match &mut self.course {
            Course::Converge(converge) => converge.next(cx, progress),
            Course::TearDown(teardown) => teardown.next(cx, progress),
            Course::Preview(preview) => preview.next(cx, progress),
            Course::Refuse(why) => Ok(Standing::new(Reason::Invalid, Verdict::Failed(why.clone()))),
            Course::Pause => {
                tasklet::suspend(cx, progress)?;
                witness::ensure(cx)?;
                Ok(Standing::new(
                    Reason::Suspended,
                    Verdict::Waiting("spec.suspend is true".into()),
                ))
            }
        }
    }
}
