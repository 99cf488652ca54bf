//! Stops the Jobs that still run, and then runs the steps that precede a teardown.

use k8s_openapi::jiff::SignedDuration;
use windlass_api::steps::{JobState, Progress, StepState};
use windlass_conditions::Phase;

use super::{
    accept,
    context::{Context, Planned},
    removal::{PATIENCE, remove_job, within},
    stage::Cursor,
};
use crate::{
    align,
    outcome::Verdict,
    run::{Stage, Teardown},
    size,
    wanted::WantedStage,
};

/// How long anything may take while a namespace waits for us: a pod's usual grace period, and a bit.
pub(super) const HASTE: SignedDuration = SignedDuration::from_secs(40);

pub(super) struct PreDelete<'a> {
    stage: WantedStage<'a>,
    stops_jobs: bool,
    /// Set once the statuses are matched to the steps.
    cursor: Option<Cursor>,
}

impl<'a> PreDelete<'a> {
    /// Checks the steps, or says what is wrong with them.
    pub(super) fn new(
        cx: &mut Context<'_>,
        stage: &'a Stage<'a>,
        mode: Teardown,
    ) -> Planned<Result<Self, String>> {
        let compiled = accept::compile(cx, std::slice::from_ref(stage), "")?;
        let mut stage = match size::check(cx.run.owner_bytes, stage.steps.iter(), 0).and(compiled) {
            Ok(mut stages) => stages.remove(0),
            Err(why) => return Ok(Err(why)),
        };
        if mode == Teardown::BestEffort {
            let limit = u32::try_from(HASTE.as_secs()).ok();
            for step in &mut stage.steps {
                step.timeout_seconds = step.timeout_seconds.min(limit);
            }
        }
        Ok(Ok(Self {
            stage,
            stops_jobs: mode == Teardown::Full,
            cursor: None,
        }))
    }

    pub(super) fn run(
        &mut self,
        cx: &mut Context<'_>,
        progress: &mut Progress,
    ) -> Planned<(Phase, Verdict)> {
        let name = self.stage.name;
        if self.cursor.is_none() {
            let verdict = if self.stops_jobs {
                stop_jobs(cx, progress, name)?
            } else {
                Verdict::Done
            };
            if verdict != Verdict::Done {
                return Ok((verdict.phase(), verdict));
            }
            // They are matched on their own, so that they take no object over from the other steps.
            let mut own = Progress::default();
            own.stages.extend(progress.stages.remove_entry(name));
            own.record.attempt.clone_from(&progress.record.attempt);
            let news = align::align(&mut own, std::slice::from_ref(&self.stage));
            align::begin_attempt(&mut own, cx.run, news.has_manifests);
            progress.stages.append(&mut own.stages);
            progress.record.retired.append(&mut own.record.retired);
            progress.record.attempt = own.record.attempt;
            if news.has_object {
                return Ok((Phase::InProgress, cx.store_first("recording the steps")));
            }
        }
        let statuses = progress.stages.entry(name.into()).or_default();
        self.cursor
            .get_or_insert_default()
            .run(cx, &self.stage.steps, statuses)
    }
}

/// A Job of the installation must not run beside the steps that undo it.
fn stop_jobs(cx: &mut Context<'_>, progress: &mut Progress, pre_delete: &str) -> Planned<Verdict> {
    let stages = progress
        .stages
        .iter_mut()
        .filter(|(name, _)| *name != pre_delete);
    let statuses = stages
        .flat_map(|(_, statuses)| statuses)
        .chain(&mut progress.record.retired);
    for status in
        statuses.filter(|status| status.job_ref.is_some() && status.job_state != JobState::Complete)
    {
        let verdict = remove_job(cx, status)?;
        if verdict != Verdict::Done {
            if status.state != StepState::NotExecuted {
                *status = align::retire(status.clone());
            }
            return Ok(within(cx, status, PATIENCE, verdict));
        }
        status.waiting_since = None;
    }
    Ok(Verdict::Done)
}
