//! Steps and their statuses. Embed them in a resource of your own to use `windlass-steps`.

mod record;
mod step;

pub(crate) use record::reference;
pub use record::{JobState, ObjectState, Progress, StepRecord, StepState, StepStatus};
pub use step::{OnFailed, ReadyWhen, Step, StepObject};
pub use windlass_health::pod::DO_NOT_DISRUPT;

/// The most steps that one resource may have.
pub const MAX_STEPS: usize = 1000;
