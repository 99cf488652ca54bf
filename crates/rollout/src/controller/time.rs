//! Arithmetic on deadlines.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

pub(super) fn seconds_after(start: Timestamp, seconds: u32) -> Timestamp {
    start
        .checked_add(Duration::from_secs(seconds.into()))
        .unwrap_or(Timestamp::MAX)
}

pub(super) fn until(at: Timestamp, now: Timestamp) -> Duration {
    now.duration_until(at).try_into().unwrap_or_default()
}
