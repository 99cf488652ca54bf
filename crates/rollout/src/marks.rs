//! The labels, annotations and names by which others can follow a rollout.

/// The label of a drained node. Its value is the time, in UTC, such as `2019-10-21T13h11m42s`.
pub const DRAIN_COMPLETED: &str = "navarchos.pusher.com/drain-completed";

/// The annotation of a node whose cordon we may still lift. It names the replacement that set it.
pub const CORDONED_BY: &str = "windlass.dev/cordoned-by";

/// The annotation of a node that we cordoned, from the start of an `afterDrain` or `verify` Job until
/// the node has come through it. Deleting a rollout doesn't reopen such a node. Its JSON names the Job.
pub const UNVERIFIED_JOB: &str = "windlass.dev/unverified-job";

/// The annotation of a Job on a node that names its replacement.
pub const REPLACEMENT: &str = "windlass.dev/replacement";

/// The annotation of a rollout or a replacement from which it resumes after a restore from backup.
pub const CHECKPOINT: &str = "windlass.dev/checkpoint";

/// The key of the `PreferNoSchedule` taint of a node that awaits its turn in a rollout.
pub const AWAITING_ROLLOUT: &str = "windlass.dev/awaiting-rollout";

/// The same for a node that awaits its turn in a [`direct`](crate::direct) drain.
pub const AWAITING_DRAIN: &str = "windlass.dev/awaiting-drain";

/// The annotation of a node whose [`direct`](crate::direct) drain is unfinished. Its JSON has the
/// workloads that must recover.
pub const UNRECOVERED: &str = "windlass.dev/unrecovered";

/// The label of a replacement that names its node. See [`label_value`].
pub const NODE: &str = "windlass.dev/node";

/// The label of a replacement that names its rollout.
pub const ROLLOUT: &str = "windlass.dev/rollout";

/// The label of a rollout that names its schedule.
pub const SCHEDULE: &str = "windlass.dev/schedule";

/// With the value `true`, this annotation of a replacement completes it without further work.
pub const SKIP: &str = "windlass.dev/skip";

pub use crate::drain::SURGED;

/// A new value of this annotation makes a rollout or a replacement that found no node look again.
pub const RETRY: &str = windlass_api::paralus::RETRY;

/// Holds a rollout or a replacement until its work is undone, and a Job until its result is recorded.
pub const FINALIZER: &str = "windlass.dev/rollout";

/// The name of the Lease that records which nodes are in progress.
pub const SLOTS_LEASE: &str = "windlass-node-slots";

/// The annotation of that Lease which holds the record, as JSON.
pub const SLOTS: &str = "windlass.dev/slots";

/// An object's name as the value of a label. One that is too long is cut, and ends in a hash.
pub fn label_value(name: &str) -> String {
    const LONGEST: usize = 63;
    if name.len() <= LONGEST {
        return name.into();
    }
    windlass_api::child_name(name, &windlass_api::fingerprint(name.into())[..10])
}
