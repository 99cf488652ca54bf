//! Deadlines and pauses.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use windlass_runtime::Lulls;

pub(super) fn seconds_after(start: Timestamp, seconds: u32) -> Timestamp {
    start
        .checked_add(Duration::from_secs(seconds.into()))
        .unwrap_or(Timestamp::MAX)
}

pub(super) fn until(at: Timestamp, now: Timestamp) -> Duration {
    now.duration_until(at).try_into().unwrap_or_default()
}

/// For the statuses of rollouts and replacements.
pub(super) fn lulls() -> Lulls {
    Lulls::new(Duration::from_millis(1500), Duration::from_secs(10))
}

/// Pauses after a pass over all nodes that took `cost`, so that one pass takes in many changes.
/// Otherwise each write in a rollout of thousands would call for a pass, and those would fill a core.
pub(super) async fn rest_after(cost: Duration) {
    if cost > Duration::from_millis(10) {
        tokio::time::sleep((4 * cost).min(Duration::from_secs(1))).await;
    }
}
