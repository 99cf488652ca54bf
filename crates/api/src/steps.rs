//! Steps and their statuses. Embed them in a resource of your own to use `windlass-steps`.

mod criteria;
mod hook;
mod inventory;
mod record;
mod references;
mod status;
mod step;

pub use criteria::{FailedWhen, MAX_EXPRESSION_LENGTH, ReadyWhen};
pub use hook::{Hook, Occasion};
pub use inventory::ObjectGroup;
pub(crate) use record::reference;
pub use record::{JobState, ObjectState, Progress, StepRecord, StepState, StepStatus};
pub use references::{ManifestSource, SourceName, WaitFor};
pub use status::{HasProgress, RunStatus};
pub use step::{OnFailed, Step, StepObject};
pub use windlass_health::pod::DO_NOT_DISRUPT;

/// The most steps that one resource may have.
pub const MAX_STEPS: usize = 1000;

/// The most objects that the sources of one resource's `manifestsFrom` may hold together.
pub const MAX_OBJECTS: usize = 10_000;
