//! Steps and their statuses. Embed them in a resource of your own to use `windlass-steps`.

mod record;
mod step;

pub(crate) use record::reference;
pub use record::{JobState, ObjectState, Progress, StepRecord, StepState, StepStatus};
pub use step::{OnFailed, ReadyWhen, Step, StepObject};

/// With `"true"` on a pod, as on those of steps' Jobs, a node rollout waits for it to finish.
pub const DO_NOT_DISRUPT: &str = "windlass.dev/do-not-disrupt";

/// The most steps that one resource may have.
pub const MAX_STEPS: usize = 1000;
