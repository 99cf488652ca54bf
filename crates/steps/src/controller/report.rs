//! Turns an outcome into conditions. No I/O.

use k8s_openapi::jiff::Timestamp;
use windlass_api::{
    paralus::{StageCondition, TEARDOWN},
    steps::ObjectState,
};
use windlass_conditions::{self as conditions, IllegalMove, Phase, Role, Stage, Status, Update};

use super::tasklet::{self, Word};
use crate::{
    Outcome, Verdict,
    outcome::{ALL_COMPLETE, DEGRADED, NOT_STARTED},
};

const PROGRESSING: &str = "Progressing";
const TEARING_DOWN: &str = "TearingDown";
const TEARDOWN_FAILED: &str = "TeardownFailed";

/// What a resource's conditions should say.
pub(super) struct Report<S> {
    stages: Vec<(S, Phase, String)>,
    pub(super) ready: Update,
    pub(super) is_stalled: bool,
}

fn with_role<S: Stage>(role: Role) -> impl Iterator<Item = S> {
    S::ALL
        .iter()
        .copied()
        .filter(move |stage| stage.role() == role)
}

impl<S: Stage> Report<S> {
    fn new(ready: bool, reason: &str, message: &str, is_stalled: bool) -> Self {
        Self {
            stages: Vec::new(),
            ready: Update::ready(ready, reason).message(message),
            is_stalled,
        }
    }

    pub(super) fn suspended() -> Self {
        Self::new(false, "Suspended", "spec.suspend is true", false)
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.ready.fields().reason == PROGRESSING
    }

    pub(super) fn of_advance(outcome: &Outcome, tasklet: Option<&Word>) -> Self {
        let mut phases: Vec<_> = outcome
            .stages
            .iter()
            .map(|stage| (stage.phase, stage.reason.clone()))
            .collect();
        let is_refused = outcome.stages.is_empty();
        let mut report = match &outcome.verdict {
            Verdict::Done => Self::new(true, "Ready", &summary(outcome, ALL_COMPLETE), false),
            Verdict::Waiting(why) if outcome.is_degraded => Self::new(false, DEGRADED, why, false),
            Verdict::Waiting(why) => Self::new(false, PROGRESSING, why, false),
            Verdict::Failed(why) => Self::new(
                false,
                if is_refused { "Invalid" } else { "StepFailed" },
                why,
                true,
            ),
        };

        // A Task has converged once its Tasklet is applied. From there on, the Tasklet speaks.
        let step = outcome
            .progress
            .stages
            .get(tasklet::STAGE)
            .and_then(|steps| steps.first());
        let is_applied = step.is_some_and(|step| {
            matches!(
                step.object_state,
                ObjectState::Created | ObjectState::Complete
            )
        });
        if let Some(last) = phases
            .last_mut()
            .filter(|(phase, _)| is_applied && *phase != Phase::Pending)
        {
            *last = (Phase::Complete, "the Tasklet is created".into());
            let message = |word: &Word| word.ready.message.clone().unwrap_or_default();
            match tasklet {
                Some(word) if word.ready.status != Status::True => {
                    report = Self::new(false, &word.ready.reason, &message(word), word.is_stalled);
                }
                Some(word) if outcome.verdict == Verdict::Done => {
                    report = Self::new(true, "Ready", &summary(outcome, &message(word)), false);
                }
                Some(_) => {}
                None => report = Self::new(false, PROGRESSING, "waiting for the Tasklet", false),
            }
        }

        let message = report.ready.fields().message.to_owned();
        let accepted = if is_refused {
            (Phase::Failed, message.clone())
        } else {
            (Phase::Complete, "accepted".into())
        };
        let readiness = match (report.ready.fields().status, report.is_stalled) {
            _ if is_refused || phases.iter().any(|(phase, _)| *phase != Phase::Complete) => {
                (Phase::Pending, NOT_STARTED.into())
            }
            (Status::True, _) => (Phase::Complete, message),
            (_, true) => (Phase::Failed, message),
            (_, false) => (Phase::InProgress, message),
        };
        let phases = phases
            .into_iter()
            .chain(std::iter::repeat((Phase::Pending, NOT_STARTED.into())));
        let stages = (with_role(Role::Accept).zip([accepted]))
            .chain(with_role(Role::Converge).zip(phases))
            .chain(with_role(Role::Ready).zip([readiness]));
        report.stages = stages
            .map(|(stage, (phase, reason))| (stage, phase, reason))
            .collect();
        report
    }

    pub(super) fn of_teardown(outcome: &Outcome, tasklet: Option<&Word>) -> Self {
        let ways_out = if outcome.progress.record.removing {
            "orphan"
        } else {
            "skip-pre-delete or orphan"
        };
        // While a Task waits for its Tasklet's teardown, that one knows more, also about time limits.
        let tasklet = tasklet
            .filter(|word| [TEARING_DOWN, TEARDOWN_FAILED].contains(&word.ready.reason.as_str()));
        let mut report = match (&outcome.verdict, tasklet) {
            (_, Some(word)) => Self::new(
                false,
                &word.ready.reason,
                word.ready.message.as_deref().unwrap_or_default(),
                word.is_stalled,
            ),
            (Verdict::Failed(why), _) => {
                let why = conditions::shorten(why, 3072);
                Self::new(
                    false,
                    TEARDOWN_FAILED,
                    &format!("{why}. Mend that, or set the annotation {TEARDOWN} to {ways_out}"),
                    true,
                )
            }
            (Verdict::Waiting(why), None) => Self::new(false, TEARING_DOWN, why, false),
            (Verdict::Done, _) => Self::new(false, TEARING_DOWN, "everything is removed", false),
        };
        let stages = with_role(Role::Teardown).zip(&outcome.stages);
        report.stages = stages
            .map(|(stage, outcome)| (stage, outcome.phase, outcome.reason.clone()))
            .collect();
        report
    }

    pub(super) fn write_to(
        &self,
        list: &mut Vec<StageCondition>,
        generation: Option<i64>,
        now: Timestamp,
    ) {
        for (stage, phase, reason) in &self.stages {
            let mut moved = stage.advance(list, *phase, reason, now);
            // A new generation, or drift, opens a stage again.
            if let Err(IllegalMove::Backwards { .. }) = moved {
                stage.restart(list, NOT_STARTED, now);
                moved = stage.advance(list, *phase, reason, now);
            }
            if let Err(error) = moved {
                tracing::error!(%error, "can't report a stage");
            }
        }
        let ready = self.ready.clone().observed_generation(generation);
        conditions::set(list, ready.clone(), now);
        conditions::set_stalled(list, self.is_stalled.then_some(&ready), now);
    }
}

/// The message of a resource that is ready, with what failed without holding it up, and what was kept.
fn summary(outcome: &Outcome, plain: &str) -> String {
    let kept = &outcome.progress.record.kept;
    let kept = (!kept.is_empty()).then(|| format!("kept: {}", kept.join(", ")));
    let mut parts = outcome.warnings.clone();
    if parts.is_empty() || plain != ALL_COMPLETE {
        parts.push(plain.into());
    }
    parts.extend(kept);
    parts.join("; ")
}
