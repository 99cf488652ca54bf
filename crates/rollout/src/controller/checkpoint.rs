//! What a rollout or a replacement needs to resume after a restore from backup.
//!
//! A restore keeps annotations, and drops the status, the UID and the owner references. So each object
//! keeps the gist of its status in an annotation. An object that has one, and no status of its own, was
//! restored. The annotation names its object, so a copy under another name starts afresh.

mod annotation;
mod replacement;
mod rollout;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};

pub(super) use self::{
    replacement::{Link, Membership, ReplacementCheckpoint},
    rollout::{RolloutCheckpoint, Selection},
};

/// How long a whole restore may take. After it, a missing node counts as deleted, and a missing
/// replacement needs a person.
pub(super) const PATIENCE: Duration = Duration::from_mins(10);

/// That long after the object was restored.
pub(super) fn after_restore(object: &impl Resource, time: Duration) -> Timestamp {
    let created = object
        .creation_timestamp()
        .map_or(Timestamp::MIN, |created| created.0);
    created.checked_add(time).unwrap_or(Timestamp::MAX)
}
