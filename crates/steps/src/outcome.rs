use std::time::Duration;

use windlass_api::steps::{ObjectState, Progress};
use windlass_conditions::Phase;

pub(crate) const ALL_COMPLETE: &str = "all steps complete";
pub(crate) const DEGRADED: &str = "Degraded";
pub(crate) const NOT_STARTED: &str = "waiting to start";

/// What one call of the executor achieved.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "the progress must be stored"]
pub struct Outcome {
    /// Store this, on exactly the version of the owner that the run was made from. Only what was
    /// stored may be passed to the next call: it is how intent is recorded before its effect.
    pub progress: Progress,
    /// How the run stands as a whole.
    pub verdict: Verdict,
    /// Whether every step has succeeded, but an object has since stayed unready for 30 s. The
    /// verdict then waits, and names the object and the cause.
    pub is_degraded: bool,
    /// How each stage stands. In a teardown, that is the one that precedes the removal.
    pub stages: Vec<StageOutcome>,
    /// Trouble that holds nothing up: failed `StepContinue` steps, and what can't be pruned.
    pub warnings: Vec<String>,
    /// Call again after this time, even if [`on_change`](crate::Executor::on_change) is silent.
    /// Zero means as soon as the progress is stored.
    pub recheck_after: Option<Duration>,
}

/// How a run, a stage or a step stands. The text names the step and the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Nothing is left to do.
    Done,
    /// It goes on by itself.
    Waiting(String),
    /// A person must act, unless the cause heals.
    Failed(String),
}

/// How one stage stands.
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
            is_degraded: false,
            stages: Vec::new(),
            warnings: Vec::new(),
            recheck_after: Some(Duration::ZERO),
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

    pub(crate) fn text(&self) -> &str {
        match self {
            Self::Done => "",
            Self::Waiting(why) | Self::Failed(why) => why,
        }
    }
}
