//! The labels, annotations and names by which others can follow a rollout.

/// The label of a drained node. Its value is the time, in UTC, such as `2019-10-21T13h11m42s`.
pub const DRAIN_COMPLETED: &str = "navarchos.pusher.com/drain-completed";

/// The annotation of a node whose cordon we may still lift. It names the replacement that set it.
pub const CORDONED_BY: &str = "windlass.dev/cordoned-by";

/// The annotation of a node that we cordoned, from the start of an `afterDrain` Job until the node
/// has come through it. Deleting a rollout doesn't reopen such a node. Its JSON names the Job.
pub const UNVERIFIED_JOB: &str = "windlass.dev/unverified-job";

/// The annotation of an `afterDrain` Job that names its replacement.
pub const REPLACEMENT: &str = "windlass.dev/replacement";

/// The annotation of a rollout or a replacement from which it resumes after a restore from backup.
pub const CHECKPOINT: &str = "windlass.dev/checkpoint";

/// A new value of this annotation makes a rollout or a replacement that found no node look again.
pub const RETRY: &str = windlass_api::paralus::RETRY;

/// Holds a rollout or a replacement until its work is undone, and a Job until its result is recorded.
pub const FINALIZER: &str = "windlass.dev/rollout";

/// The name of the Lease that records which nodes are in progress.
pub const SLOTS_LEASE: &str = "windlass-node-slots";

/// The annotation of that Lease which holds the record, as JSON.
pub const SLOTS: &str = "windlass.dev/slots";
