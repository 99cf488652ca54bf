//! The annotations and finalizers in which progress is recorded. They are a stored format.

use k8s_openapi::{
    api::batch::v1::Job, apimachinery::pkg::apis::meta::v1::OwnerReference, jiff::Timestamp,
};
use kube::{Resource, ResourceExt};

/// On a spare: [`INITIALIZING`], then [`AVAILABLE`].
pub const PHASE: &str = "pvpool.puppet.com/replica.phase";
/// The [`PHASE`] of a spare that is being provisioned or filled.
pub const INITIALIZING: &str = "Initializing";
/// The [`PHASE`] of a spare that may be checked out.
pub const AVAILABLE: &str = "Available";
/// On an init Job: its pool's `apiVersion`, `kind`, `namespace`, `name` and `uid`, as JSON.
pub const OWNER: &str = "pvpool.puppet.com/owner";
/// On a volume that is being replaced by a read-only copy: the reclaim policy that it had.
pub const RECLAIM_POLICY: &str = "pvpool.puppet.com/checkout.reclaim-policy";

/// On a spare: the fingerprint of the templates that it was made from.
pub(crate) const REVISION: &str = "windlass.dev/revision";
/// On a spare: how many attempts had failed when it was made.
pub(crate) const ATTEMPT: &str = "windlass.dev/attempt";
/// On a spare: `Succeeded`, or `Failed: ` and why.
pub(crate) const INIT_RESULT: &str = "windlass.dev/init-result";
/// On a spare of a pool with a `maxAgeSeconds`: when it became available.
pub(crate) const AVAILABLE_SINCE: &str = "windlass.dev/available-since";
/// On a spare: since when no node can mount its volume.
pub(crate) const STRANDED_SINCE: &str = "windlass.dev/stranded-since";
/// On a spare that is filled: the volume that it had then.
pub(crate) const FILLED_VOLUME: &str = "windlass.dev/filled-volume";
/// Beside a [lineage](windlass_api::pvpool::LINEAGE): the UID that its owner had when it was written.
pub(crate) const OWNER_UID: &str = "windlass.dev/volume-owner-uid";
/// On a claim that was given back to its owner after a restore from backup.
pub(crate) const RESTORED: &str = "windlass.dev/volume-restored";
/// The finalizer that keeps an init Job until its result is recorded.
pub(crate) const JOB_FINALIZER: &str = "windlass.dev/init-result";
/// On a Checkout's claim: the volume of the spare that it takes.
pub(crate) const SOURCE_VOLUME: &str = "windlass.dev/source-volume";
/// On a Checkout's claim: how often the binder was prompted, `@`, and when last.
pub(crate) const PROMPTED: &str = "windlass.dev/binder-prompted";
/// On a volume: the claim that its read-only copy is for, as an object reference in JSON.
pub(crate) const COPY_FOR: &str = "windlass.dev/read-only-copy-for";
/// On such a volume: the UID that it had when it was reserved.
pub(crate) const RESERVED_AS: &str = "windlass.dev/read-only-reserved-as";
/// On such a volume: its copy was created, and must not be created again.
pub(crate) const COPIED: &str = "windlass.dev/read-only-copied";
/// On such a volume: why its copy can't be created.
pub(crate) const COPY_BLOCKED: &str = "windlass.dev/read-only-copy-blocked";
/// On a spare: what the waiter that it was made for needs.
pub(crate) const MADE_FOR: &str = "windlass.dev/made-for";
/// On a volume: the UID of the claim that drew it, by naming its pool.
pub(crate) const DRAWN_BY: &str = "windlass.dev/drawn-by";
/// On a claim that names a pool: why it has no volume of that pool.
pub(crate) const NOT_SERVED: &str = "windlass.dev/not-served";
/// On such a claim: the spare that couldn't be filled at its node, after which the scheduler chose again.
pub(crate) const RESCHEDULED_AFTER: &str = "windlass.dev/rescheduled-after";

/// Kubernetes' own, on a claim: the node at which it is to be provisioned.
pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// Kubernetes' own, on a volume: with this the binder feels free to clear the `claimRef`.
pub(crate) const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

pub(crate) fn get<'a>(object: &'a impl Resource, key: &str) -> Option<&'a str> {
    object.annotations().get(key).map(String::as_str)
}

pub(crate) fn time(object: &impl Resource, key: &str) -> Option<Timestamp> {
    get(object, key)?.parse().ok()
}

pub(crate) fn set(object: &mut impl Resource, key: &str, value: impl Into<String>) {
    object.annotations_mut().insert(key.into(), value.into());
}

pub(crate) fn remove(object: &mut impl Resource, key: &str) {
    if let Some(annotations) = &mut object.meta_mut().annotations {
        annotations.remove(key);
    }
}

/// The reference of a child that a foreground deletion of `owner` waits for.
pub(crate) fn owned_by(owner: &impl Resource<DynamicType = ()>) -> Option<Vec<OwnerReference>> {
    let reference = owner.controller_owner_ref(&())?;
    Some(vec![OwnerReference {
        block_owner_deletion: Some(true),
        ..reference
    }])
}

pub(crate) fn is_held(job: &Job) -> bool {
    windlass_jobs::is_held(job, JOB_FINALIZER)
}
