//! Deadlines. No function here panics or goes below zero, whatever times are stored.
//!
//! ```
//! use std::time::Duration;
//!
//! use k8s_openapi::jiff::Timestamp;
//! use windlass_runtime::time::{after, seconds_after, until};
//!
//! let start = Timestamp::UNIX_EPOCH;
//! let deadline = seconds_after(start, 30);
//! assert_eq!(until(deadline, start), Duration::from_secs(30));
//! assert_eq!(until(start, deadline), Duration::ZERO);
//! assert_eq!(after(start, Duration::MAX), Timestamp::MAX);
//! ```

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

/// The end of a period that begins at `start`.
pub fn after(start: Timestamp, period: Duration) -> Timestamp {
    start.checked_add(period).unwrap_or(Timestamp::MAX)
}

/// The same, for a field of a spec.
pub fn seconds_after(start: Timestamp, seconds: u32) -> Timestamp {
    after(start, Duration::from_secs(seconds.into()))
}

/// The time that is left at `now`.
pub fn until(deadline: Timestamp, now: Timestamp) -> Duration {
    now.duration_until(deadline).try_into().unwrap_or_default()
}

/// Stored times have whole seconds. This rounds up, so that a timeout never fires early.
pub fn next_second(at: Timestamp) -> Timestamp {
    Timestamp::from_second(at.as_second() + 1).unwrap_or(at)
}
