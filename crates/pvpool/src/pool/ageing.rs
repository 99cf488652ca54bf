//! The two ways in which time alone ends a spare: old age, and a node that doesn't come back.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::state::PoolState;
use crate::{deadline::time_left, marks, replica::PoolReplica};

/// Long enough for a node to be replaced, or to register again.
pub(super) const STRANDED_GRACE: Duration = Duration::from_mins(5);

impl PoolState {
    /// The time until an available spare is too old, if the pool has a limit.
    ///
    /// It counts from the end of the filling, or a slow init Job would make only expired spares.
    pub(super) fn life_left(&self, spare: &PoolReplica, now: Timestamp) -> Option<Duration> {
        let limit = Duration::from_secs(self.pool.spec.max_age_seconds?.into());
        let start = marks::time(&*spare.claim, marks::AVAILABLE_SINCE)
            .or_else(|| Some(spare.claim.creation_timestamp()?.0))?;
        Some(time_left(start, limit, now))
    }
}

/// The time until a stranded spare is given up, once the start of its wait is recorded.
pub(super) fn grace_left(spare: &PoolReplica, now: Timestamp) -> Option<Duration> {
    let start = marks::time(&*spare.claim, marks::STRANDED_SINCE)?;
    Some(time_left(start, STRANDED_GRACE, now))
}
