//! Keeps a failing init Job from churning volumes: after a failure, one spare at a time is tried.

use std::time::Duration;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use rand::Rng;
use windlass_api::pvpool::InitBackoff;
use windlass_runtime::{
    Delays,
    time::{after, next_second, until},
};

use crate::replica::PoolReplica;

const DELAYS: Delays = Delays::new(Duration::from_secs(5), Duration::from_mins(5));

/// Counts a failed spare, unless it is counted already.
///
/// A spare carries the count from when it was made. So a batch that fails together counts once,
/// and so does a spare that is seen again after a restart.
pub(super) fn count(
    earlier: Option<InitBackoff>,
    (spare, why): (&PoolReplica, &str),
    revision: &str,
    now: Timestamp,
    rng: &mut impl Rng,
) -> InitBackoff {
    let failures = match earlier {
        Some(earlier) if spare.attempt() < earlier.failures => return earlier,
        Some(earlier) => earlier.failures.saturating_add(1),
        None => 1,
    };
    let pause = Duration::from_secs(DELAYS.after(failures, rng).as_secs());
    let retry_at = after(next_second(now), pause);
    InitBackoff::builder()
        .failures(failures)
        .retry_at(Time(retry_at))
        .message(why)
        .revision(revision)
        .build()
}

/// The time until the next attempt, if that is in the future.
pub(super) fn remaining(backoff: &InitBackoff, now: Timestamp) -> Option<Duration> {
    Some(until(backoff.retry_at.0, now)).filter(|left| !left.is_zero())
}
