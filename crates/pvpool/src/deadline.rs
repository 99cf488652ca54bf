use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use windlass_runtime::time::{after, until};

/// What is left at `now` of a `period` that began at `start`. It is zero once that is over.
pub(crate) fn time_left(start: Timestamp, period: Duration, now: Timestamp) -> Duration {
    until(after(start, period), now)
}
