//! Lets a burst of Checkouts be bound before their spares are replaced.
//!
//! The volume binder takes one claim at a time, and by default sends 20 requests a second. A new spare
//! costs it twice as much as a hand-over, and nobody waits for that spare yet.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use crate::deadline::time_left;

/// Fewer hand-overs at once are hardly slowed.
const BURST: usize = 8;

/// A claim that has been pending for longer may be stuck, and must not keep the pool empty.
const PATIENCE: Duration = Duration::from_mins(1);

/// A claim that is bound no longer leads to its pool, so no watch tells of the burst's end.
const RECHECK: Duration = Duration::from_millis(250);

/// How long to create no spare, given when the Checkouts' pending claims were made.
pub(super) fn pause(pending: &[Timestamp], now: Timestamp) -> Option<Duration> {
    let is_recent = |made: &&Timestamp| !time_left(**made, PATIENCE, now).is_zero();
    (pending.iter().filter(is_recent).count() >= BURST).then_some(RECHECK)
}
