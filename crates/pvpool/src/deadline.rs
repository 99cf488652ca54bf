use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

/// What is left at `now` of a `period` that began at `start`. It is zero once that is over.
pub(crate) fn time_left(start: Timestamp, period: Duration, now: Timestamp) -> Duration {
    let elapsed = now.duration_since(start);
    if elapsed.is_negative() {
        period.saturating_add(elapsed.unsigned_abs())
    } else {
        period.saturating_sub(elapsed.unsigned_abs())
    }
}
