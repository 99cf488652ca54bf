//! Deadlines and pauses.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use windlass_runtime::{Lulls, Rest};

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
pub(super) async fn rest_after(cost: Duration) {
    const REST: Rest = Rest {
        above: Duration::from_millis(10),
        times: 4,
        longest: Duration::from_secs(1),
    };
    if let Some(pause) = REST.after(cost) {
        tokio::time::sleep(pause).await;
    }
}
