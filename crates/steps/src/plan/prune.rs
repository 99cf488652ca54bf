//! Deletes what left the spec, newest first. Each object is really gone before the next.

use std::collections::HashSet;

use windlass_api::steps::{Progress, StepRecord, StepState};

use super::{
    context::{Context, Planned},
    removal::{PATIENCE, note, remove},
};
use crate::{outcome::Verdict, reference::name_of};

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
        let objects = || statuses().filter_map(|status| status.object_ref.as_ref());
        if !progress.record.kept.is_empty() {
            let names: HashSet<_> = objects().map(name_of).collect();
            progress.record.kept.retain(|kept| !names.contains(kept));
        }
        let mut left = progress.record.retired.len();
        if left > 0 && statuses().any(|status| status.state != StepState::Complete) {
            let warning = "nothing is pruned until every step has succeeded";
            cx.notes.warnings.push(warning.into());
            left = 0;
        }
        let in_use = objects().filter_map(|object| object.uid.clone()).collect();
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
            match remove(cx, status, &self.in_use, PATIENCE, &mut record.kept)?.about("pruning") {
                Verdict::Done => note(&mut record.pruned, record.retired.remove(index).name),
                Verdict::Failed(why) => cx.notes.warnings.push(why),
                waiting @ Verdict::Waiting(_) => return Ok(waiting),
            }
            self.left = index;
        }
        Ok(Verdict::Done)
    }
}
