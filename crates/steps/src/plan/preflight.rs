//! Tries the writes by dry run, before one changes what exists or runs a Job.

use kube::ResourceExt;
use serde_json::json;
use windlass_api::{
    fingerprint,
    steps::{Progress, StepState, StepStatus},
};

use super::{
    context::{Context, Planned, each},
    set, trial,
    writes::{self, What, Write},
};
use crate::{
    inventory,
    memory::{Preflight, Work},
    observed::{Decided, catch},
    outcome::Verdict,
    run::Purpose,
    wanted::{WantedObject, WantedStage, WantedStep},
};

const FOUND: &str = "(found by a dry run)";

/// How far one call has come in the preflight.
#[derive(Default)]
pub(super) struct Trials {
    /// How many writes have had their turn.
    done: usize,
    has_doubts: bool,
}

impl Trials {
    /// A refusal becomes `cx.notes.barrier`, so that the steps before the first write still repair drift.
    pub(super) fn run(
        &mut self,
        cx: &mut Context<'_>,
        stages: &[WantedStage<'_>],
        progress: &mut Progress,
    ) -> Planned<Verdict> {
        if cx.memory.preflight == Preflight::Passed || is_plain_install(stages, progress) {
            cx.memory.preflight = Preflight::Passed;
            return Ok(Verdict::Done);
        }
        let mut writes = writes::list(cx, stages, progress)?;
        writes.retain(|write| write.what.is_due());
        let real = || {
            writes
                .iter()
                .filter(|write| !matches!(write.what, What::Wait))
        };
        // A single write is its own trial.
        let is_needed = real().count() > 1 && real().any(|write| write.what.has_risk());
        let Some(first) = real().next().filter(|_| is_needed) else {
            pass(cx, progress, Preflight::Passed);
            return Ok(Verdict::Done);
        };
        if let Preflight::Doubtful(next) = &cx.memory.preflight
            && (!writes[0].what.is_job() || *next == id(&writes[0]))
        {
            return Ok(Verdict::Done);
        }

        // What was refused may be fine once an object is deleted, or another write is no longer due.
        let uid = |write: &Write<'_>| write.what.object()?.cached.as_ref()?.uid();
        let circumstances = fingerprint(
            writes
                .iter()
                .map(|own| json!([id(own), uid(own)]))
                .collect(),
        );
        match cx.paced_for(Work::Try, "", Some(circumstances), |cx| {
            self.try_all(cx, &writes)
        })? {
            Ok(()) if self.has_doubts => {
                pass(cx, progress, Preflight::Doubtful(id(&writes[0])));
                // The refusals that this call has seen would be taken for answers to the real writes.
                return Ok(cx.store_first("starting the steps"));
            }
            Ok(()) => pass(cx, progress, Preflight::Passed),
            Err(failure) => {
                let Preflight::Refused(refused) = &cx.memory.preflight else {
                    return Ok(failure.verdict());
                };
                let why = format!("{} {FOUND}", failure.message);
                for stage in stages {
                    let statuses = progress.stages.get_mut(stage.name).into_iter().flatten();
                    for (_, status) in stage
                        .steps
                        .iter()
                        .zip(statuses)
                        .filter(|(own, _)| own.id == *refused)
                    {
                        (status.state, status.reason) = (StepState::Failed, why.clone());
                    }
                }
                cx.notes.barrier =
                    Some((first.step.id.clone(), Verdict::Failed(why).about(refused)));
            }
        }
        Ok(Verdict::Done)
    }

    fn try_all(&mut self, cx: &mut Context<'_>, writes: &[Write<'_>]) -> Decided<()> {
        while self.done < writes.len() {
            let end =
                self.done + set::window(writes[self.done..].iter().map(|own| own.what.weight()));
            let is_open = |&index: &usize| {
                !writes[index].step.may_fail && !cx.memory.tried.contains(&id(&writes[index]))
            };
            let mut refusals = Vec::new();
            each(&mut (self.done..end).filter(is_open).collect(), |&index| {
                match catch(trial::attempt(cx, &writes[index]))? {
                    Ok(_) => drop(cx.memory.tried.insert(id(&writes[index]))),
                    Err(failure) => refusals.push((index, failure)),
                }
                Ok(())
            })?;
            for (index, failure) in refusals {
                if !writes::is_curable(writes, index, &failure) {
                    cx.memory.preflight = Preflight::Refused(writes[index].step.id.clone());
                    return Err(failure.into());
                }
                self.has_doubts = true;
            }
            self.done = end;
        }
        Ok(())
    }
}

fn id(write: &Write<'_>) -> String {
    match &write.what {
        What::Object(own) => own.wanted.id.clone(),
        What::Nested(own) => own.id.clone(),
        What::Job(_) => format!("the Job of {}", write.step.id),
        What::Unreadable(..) | What::Wait => write.step.id.clone(),
    }
}

/// Takes back what an earlier preflight said of a step.
fn pass(cx: &mut Context<'_>, progress: &mut Progress, result: Preflight) {
    cx.memory.preflight = result;
    for status in progress.stages.values_mut().flatten() {
        if status.reason.ends_with(FOUND) {
            (status.state, status.reason) = (StepState::NotExecuted, String::new());
        }
    }
}

/// Whether the statuses alone show that the steps only create objects, which spares all lookups.
fn is_plain_install(stages: &[WantedStage<'_>], progress: &Progress) -> bool {
    let is_untouched =
        |status: &StepStatus| inventory::references(status).all(|own| own.uid.is_none());
    let is_plain =
        |own: &WantedObject| !own.is_job() && !own.policy.adopt && own.purpose != Purpose::Shared;
    let steps = || stages.iter().flat_map(|stage| &stage.steps);
    progress.record.retired.is_empty()
        && progress.record.revision.is_empty()
        && steps().all(|step| step.job.is_none())
        && progress.stages.values().flatten().all(is_untouched)
        && steps().flat_map(WantedStep::objects).all(is_plain)
}
