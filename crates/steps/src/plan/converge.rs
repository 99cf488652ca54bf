//! Installs, changes and repairs: the stages in order, and then the pruning.

use serde_json::json;
use windlass_api::steps::Progress;
use windlass_conditions::Phase;

use super::{
    context::{Context, Planned, Standing},
    prune::Pruning,
    stage::Cursor,
    tasklet, witness,
};
use crate::{
    align,
    outcome::{ALL_COMPLETE, NOT_STARTED, Reason, StageOutcome, Verdict},
    run::Run,
    size,
    wanted::{self, WantedStage},
};

pub(super) enum Converge<'a> {
    /// The steps are yet to be checked.
    Start {
        run: &'a Run<'a>,
        has_resumed: bool,
    },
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
                Self::Start { run, has_resumed } => {
                    let verdict = witness::ensure(cx)?;
                    let (stages, has_new_object) = match accept(cx, run, progress) {
                        Ok(accepted) => accepted,
                        Err(why) => {
                            progress.record.attempt = run.attempt();
                            return Ok(Standing::new(Reason::Invalid, Verdict::Failed(why)));
                        }
                    };
                    if has_new_object || *has_resumed {
                        break cx.store_first("recording the steps");
                    } else if verdict != Verdict::Done {
                        break verdict;
                    }
                    *self = Self::Stages(stages, Cursor::default());
                }
                Self::Stages(stages, cursor) => {
                    let Some(stage) = stages.get(cx.notes.stages.len()) else {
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
                        break verdict;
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

/// Checks the steps and matches the statuses to them, or leaves the progress as it is. Also returns
/// whether an object is recorded for the first time.
fn accept<'a>(
    cx: &Context<'_>,
    run: &'a Run<'a>,
    progress: &mut Progress,
) -> Result<(Vec<WantedStage<'a>>, bool), String> {
    let stages = wanted::compile(&run.stages, run, cx.marks)?;
    let mut aligned = progress.clone();
    let has_new_object = align::align(&mut aligned, &stages);
    let steps = run
        .stages
        .iter()
        .chain(&run.pre_delete)
        .flat_map(|stage| stage.steps.iter());
    size::check(
        run.owner_bytes,
        steps,
        json!(aligned.record).to_string().len(),
    )?;
    tasklet::check_size(run)?;
    align::begin_attempt(&mut aligned, run);
    *progress = aligned;
    Ok((stages, has_new_object))
}
