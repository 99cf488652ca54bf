//! What a call of the executor returns, and the conditions that it amounts to. No I/O.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use serde::Deserialize;
use windlass_api::steps::{ObjectState, Progress, StepState};
use windlass_conditions::{Condition, Phase, Summary};

use crate::change::Change;

pub(crate) const ALL_COMPLETE: &str = "all steps complete";
pub(crate) const NOT_STARTED: &str = "waiting to start";

/// What one call of the executor achieved.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "the progress must be stored"]
pub struct Outcome {
    /// Store this, on exactly the version of the owner that the run was made from. Only what was
    /// stored may be passed to the next call: it is how intent is recorded before its effect.
    pub progress: Progress,
    /// The state of the whole run.
    pub verdict: Verdict,
    /// The reason for the condition `Ready`.
    pub reason: Reason,
    /// The state of each stage. In a teardown, that is the one that precedes the removal.
    pub stages: Vec<StageOutcome>,
    /// Trouble that holds nothing up: failed `StepContinue` steps, and what can't be pruned.
    pub warnings: Vec<String>,
    /// Call again after this time, even if [`on_change`](crate::Executor::on_change) is silent.
    /// Zero means as soon as the progress is stored.
    pub recheck_after: Option<Duration>,
    /// What a Task's Tasklet has to say although it is ready.
    pub(crate) remark: Option<String>,
    /// What a preview has found.
    pub(crate) changes: Vec<Change>,
}

/// The state of a run, a stage or a step. The text names the step and the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Nothing is left to do.
    Done,
    /// It goes on by itself.
    Waiting(String),
    /// A person must act, unless the cause heals.
    Failed(String),
}

/// The reason of an owner's condition `Ready`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub enum Reason {
    /// Every step has succeeded, or may fail.
    Ready,
    /// A step is under way.
    Progressing,
    /// Every step has succeeded, but an object has since stayed unready for 30 s.
    Degraded,
    /// The run is [suspended](crate::Run::suspend).
    Suspended,
    /// A step has failed or timed out.
    StepFailed,
    /// The steps were refused before any effect.
    Invalid,
    /// The owner is deleted, and its objects are being removed.
    TearingDown,
    /// The teardown needs a person.
    TeardownFailed,
}

/// The state of one stage.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StageOutcome {
    /// The stage's name.
    pub name: String,
    /// How far it has come.
    pub phase: Phase,
    /// Why.
    pub reason: String,
}

impl Outcome {
    /// Of a call that did nothing, and is to be made again at once.
    pub(crate) fn unchanged(progress: Progress) -> Self {
        Self {
            progress,
            verdict: Verdict::Waiting("recording the steps".into()),
            reason: Reason::Progressing,
            stages: Vec::new(),
            warnings: Vec::new(),
            recheck_after: Some(Duration::ZERO),
            remark: None,
            changes: Vec::new(),
        }
    }

    /// What the conditions `Ready` and `Stalled` should say.
    pub fn summary(&self) -> Summary {
        let reason = format!("{:?}", self.reason);
        match &self.verdict {
            Verdict::Failed(why) => Summary::stalled(reason, why),
            Verdict::Waiting(why) => {
                Summary::waiting(reason, why).warning_if(self.reason == Reason::Degraded)
            }
            Verdict::Done if self.reason == Reason::TearingDown => {
                Summary::waiting(reason, "everything is removed")
            }
            Verdict::Done => {
                let (mut parts, kept) = (self.warnings.clone(), &self.progress.record.kept);
                parts.extend(self.remark.clone());
                if parts.is_empty() {
                    parts.push(ALL_COMPLETE.into());
                }
                parts.extend((!kept.is_empty()).then(|| format!("kept: {}", kept.join(", "))));
                Summary::ready(reason, parts.join("; ")).warning_if(!self.warnings.is_empty())
            }
        }
    }

    /// Sets `Ready` for the owner's generation, and `Stalled` while a person must act. Other
    /// conditions stay as they are.
    pub fn set_conditions<C: Condition>(
        &self,
        owner: &impl Resource,
        list: &mut Vec<C>,
        now: Timestamp,
    ) {
        self.summary().write(list, owner.meta().generation, now);
    }
}

impl StageOutcome {
    pub(crate) fn new(name: &str, phase: Phase, reason: &str) -> Self {
        Self {
            name: name.into(),
            phase,
            reason: reason.into(),
        }
    }
}

impl Verdict {
    pub(crate) fn about(self, subject: &str) -> Self {
        match self {
            Self::Done => Self::Done,
            Self::Waiting(why) => Self::Waiting(format!("{subject}: {why}")),
            Self::Failed(why) => Self::Failed(format!("{subject}: {why}")),
        }
    }

    /// The state of an applied object that is judged so.
    pub(crate) fn object_state(&self) -> ObjectState {
        match self {
            Self::Done => ObjectState::Complete,
            Self::Waiting(_) => ObjectState::Created,
            Self::Failed(_) => ObjectState::Failed,
        }
    }

    pub(crate) fn step_state(&self) -> StepState {
        match self {
            Self::Done => StepState::Complete,
            Self::Waiting(_) => StepState::Executed,
            Self::Failed(_) => StepState::Failed,
        }
    }

    /// The phase of a stage that ends so.
    pub(crate) fn phase(&self) -> Phase {
        match self {
            Self::Done => Phase::Complete,
            Self::Waiting(_) => Phase::InProgress,
            Self::Failed(_) => Phase::Failed,
        }
    }

    pub(crate) fn text(&self) -> &str {
        match self {
            Self::Done => "",
            Self::Waiting(why) | Self::Failed(why) => why,
        }
    }
}
