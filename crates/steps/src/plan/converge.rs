//! Installs, changes and repairs: the preflight, the stages in order, and then the pruning.

use windlass_api::steps::{Progress, StepState};
use windlass_conditions::Phase;

use super::{
    accept::accept,
    context::{Context, Planned, Standing},
    preflight::Trials,
    prune::Pruning,
    stage::Cursor,
    witness,
};
use crate::{
    compile::cleans_up,
    outcome::{ALL_COMPLETE, NOT_STARTED, Reason, StageOutcome, Verdict},
    run::Run,
    wanted::WantedStage,
};

pub(super) enum Converge<'a> {
    /// The steps are yet to be checked.
    Start {
        run: &'a Run<'a>,
        has_resumed: bool,
    },
    /// With whether something must be stored before the first effect.
    Witness(Vec<WantedStage<'a>>, bool),
    Preflight(Vec<WantedStage<'a>>, Trials),
    /// The stages that `cx.notes.stages` lacks are yet to end.
    Stages(Vec<WantedStage<'a>>, Cursor),
    Prune(Pruning),
}

impl Converge<'_> {
    pub(super) fn next(
        &mut self,
        cx: &mut Context<'_>,
        progress: &mut Progress,
    ) -> Planned<Standing> {
        let verdict = loop {
            match self {
                Self::Start { run, has_resumed } => match accept(cx, run, progress)? {
                    Ok((stages, news)) => {
                        *self = Self::Witness(stages, news.has_object || *has_resumed);
                    }
                    Err(why) => {
                        witness::ensure(cx)?;
                        progress.record.attempt = run.attempt();
                        return Ok(Standing::new(Reason::Invalid, Verdict::Failed(why)));
                    }
                },
                Self::Witness(stages, must_store) => match witness::ensure(cx)? {
                    _ if *must_store => break cx.store_first("recording the steps"),
                    Verdict::Done => {
                        *self = Self::Preflight(std::mem::take(stages), Trials::default());
                    }
                    waiting => break waiting,
                },
                Self::Preflight(stages, trials) => match trials.run(cx, stages, progress)? {
                    Verdict::Done => {
                        *self = Self::Stages(std::mem::take(stages), Cursor::default());
                    }
                    waiting => break waiting,
                },
                Self::Stages(stages, cursor) => {
                    let Some(stage) = stages.get(cx.notes.stages.len()) else {
                        if record_revision(cx.run, progress) {
                            break cx.store_first("deleting the objects of hooks");
                        }
                        *self = Self::Prune(Pruning::new(cx, progress));
                        continue;
                    };
                    let statuses = progress.stages.get_mut(stage.name);
                    let statuses = statuses.map_or(&mut [][..], Vec::as_mut_slice);
                    let (phase, verdict) = cursor.run(cx, &stage.steps, statuses)?;
                    *cursor = Cursor::default();
                    let (phase, reason) = match &verdict {
                        // From here on, the Task's condition `Ready` follows the Tasklet's.
                        _ if cx.notes.tasklet.is_some() => {
                            (Phase::Complete, "the Tasklet is created")
                        }
                        Verdict::Done => (phase, ALL_COMPLETE),
                        other => (phase, other.text()),
                    };
                    cx.notes
                        .stages
                        .push(StageOutcome::new(stage.name, phase, reason));
                    if verdict != Verdict::Done {
                        // A refusal is known already, even if an earlier step is still waited for.
                        break cx
                            .notes
                            .barrier
                            .take()
                            .map_or(verdict, |(_, refusal)| refusal);
                    }
                }
                Self::Prune(pruning) => break pruning.run(cx, &mut progress.record)?,
            }
        };
        let unreached = cx.run.stages.iter().skip(cx.notes.stages.len());
        let pending =
            unreached.map(|stage| StageOutcome::new(&stage.name, Phase::Pending, NOT_STARTED));
        cx.notes.stages.extend(pending);
        Ok(
            match (verdict, cx.notes.tasklet.take(), cx.notes.degraded.take()) {
                (_, Some(tasklet), _) if tasklet.verdict != Verdict::Done => tasklet,
                (Verdict::Done, _, Some(why)) => {
                    Standing::new(Reason::Degraded, Verdict::Waiting(why))
                }
                (Verdict::Done, Some(ready), None) => ready,
                (Verdict::Done, None, None) => Standing::new(Reason::Ready, Verdict::Done),
                (waiting @ Verdict::Waiting(_), ..) => Standing::new(Reason::Progressing, waiting),
                (failed @ Verdict::Failed(_), ..) => Standing::new(Reason::StepFailed, failed),
            },
        )
    }
}

/// Records a revision once all its steps have succeeded. Returns whether that ends hooks whose
/// objects are to go.
fn record_revision(run: &Run<'_>, progress: &mut Progress) -> bool {
    let revision = run.revision.clone().unwrap_or_default();
    let mut statuses = progress.stages.values().flatten();
    if revision.is_empty()
        || revision == progress.record.revision
        || statuses.any(|status| status.state != StepState::Complete)
    {
        return false;
    }
    progress.record.revision = revision;
    run.steps().any(cleans_up)
}
