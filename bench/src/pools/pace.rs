//! The setting in which single checkouts are timed.

use std::time::Duration;

/// The spares that single checkouts choose from.
pub(super) const SMALL_POOL: usize = 5;

/// Between single checkouts, so that each finds the control plane idle.
pub(super) const PAUSE: Duration = Duration::from_millis(100);
