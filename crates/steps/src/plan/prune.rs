//! Deletes what left the spec, newest first. Each object is really gone before the next.

use std::collections::HashSet;

use k8s_openapi::jiff::SignedDuration;
use windlass_api::steps::{JobState, Progress, StepRecord, StepState, StepStatus};

use super::{
    context::{Context, Planned},
    removal::{PATIENCE, Spared, note, remove},
};
use crate::{job_status, outcome::Verdict, reference::name_of, run::Run};

/// How long another owner, which was changed together with this one, gets to say what it adopts.
const GRACE: SignedDuration = SignedDuration::from_secs(1);

/// After going back, a Job that didn't succeed stays for people to look at.
pub(super) fn keeps_its_log(run: &Run<'_>, status: &StepStatus) -> bool {
    let is_evidence =
        |job: StepStatus| job_status::is_created(&job) && job.job_state != JobState::Complete;
    !run.already_run.is_empty() && job_status::of_object(status).is_some_and(is_evidence)
}

pub(super) struct Pruning {
    /// The UIDs of the present steps' objects.
    in_use: HashSet<String>,
    /// How many of the retired steps are yet to have their turn.
    left: usize,
}

impl Pruning {
    /// For a run whose stages have all ended.
    pub(super) fn new(cx: &mut Context<'_>, progress: &mut Progress) -> Self {
        let statuses = || progress.stages.values().flatten();
        let members = || cx.memory.members.values();
        let objects = || {
            statuses()
                .chain(members())
                .filter_map(|status| status.object_ref.as_ref())
        };
        if !progress.record.kept.is_empty() {
            let names: HashSet<_> = objects().map(name_of).collect();
            progress.record.kept.retain(|kept| !names.contains(kept));
        }
        let mut left = progress.record.retired.len();
        let in_use = objects()
            .filter(|_| left > 0)
            .filter_map(|object| object.uid.clone())
            .collect();
        if left > 0 && statuses().any(|status| status.state != StepState::Complete) {
            let warning = "nothing is pruned until every step has succeeded";
            cx.notes.warnings.push(warning.into());
            left = 0;
        }
        Self { in_use, left }
    }

    /// What can't be deleted stays retired, and holds up nothing.
    pub(super) fn run(
        &mut self,
        cx: &mut Context<'_>,
        record: &mut StepRecord,
    ) -> Planned<Verdict> {
        while let Some(index) = self.left.checked_sub(1) {
            let status = &mut record.retired[index];
            if keeps_its_log(cx.run, status) {
                status.reason = "kept for its log".into();
                self.left = index;
                continue;
            }
            let began = cx.memory.began.unwrap_or(cx.now);
            if !status.inventory.is_empty() && !cx.is_past(began + GRACE) {
                return Ok(Verdict::Waiting("pruning".into()));
            }
            let spared = Spared::Wanted(&self.in_use);
            match remove(cx, status, spared, PATIENCE, &mut record.kept)?.about("pruning") {
                Verdict::Done => note(&mut record.pruned, record.retired.remove(index).name),
                Verdict::Failed(why) => cx.notes.warnings.push(why),
                waiting @ Verdict::Waiting(_) => return Ok(waiting),
            }
            self.left = index;
        }
        Ok(Verdict::Done)
    }
}
