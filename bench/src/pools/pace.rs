//! The setting in which checkouts are timed.

use std::time::Duration;

/// The spares that single checkouts choose from.
pub(super) const SMALL_POOL: usize = 5;

/// The rate limit of the controller manager, which runs the volume binder.
#[derive(Clone, Copy, Debug)]
pub enum Binder {
    /// The testkit's, which the binder never reaches.
    Fast,
    /// That of most clusters.
    Stock,
}

impl Binder {
    /// Between single checkouts, so that each finds the binder idle and its rate limit unspent.
    pub(super) fn pause(self) -> Duration {
        match self {
            Self::Fast => Duration::from_millis(100),
            Self::Stock => Duration::from_millis(600),
        }
    }

    /// A binder that has bound nothing for so long has most likely stopped.
    pub(super) fn longest_gap(self) -> Duration {
        match self {
            Self::Fast => Duration::from_millis(400),
            Self::Stock => Duration::from_secs(2),
        }
    }
}
