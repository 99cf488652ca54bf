use std::{collections::HashMap, hash::Hash, time::Duration};

use parking_lot::Mutex;
use rand::{Rng, RngExt};

/// Delays that double from a first one up to a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delays {
    first: Duration,
    limit: Duration,
}

impl Delays {
    /// Delays from `first`, none of them longer than `limit`.
    pub const fn new(first: Duration, limit: Duration) -> Self {
        Self { first, limit }
    }

    /// The delay after that many failures in a row.
    ///
    /// Up to a quarter is taken off at random, so that objects that failed together don't return
    /// together.
    pub fn after(&self, failures: u32, rng: &mut impl Rng) -> Duration {
        let factor = 2_u32.saturating_pow(failures.saturating_sub(1));
        let full = self.first.saturating_mul(factor).min(self.limit);
        full.saturating_sub((full / 4).mul_f64(rng.random()))
    }
}

impl Default for Delays {
    /// From 20 ms to 30 s.
    fn default() -> Self {
        Self::new(Duration::from_millis(20), Duration::from_secs(30))
    }
}

/// Counts each object's failures in a row, and says how long it should wait.
///
/// With kube's `Controller`, call [`failed`](Self::failed) in the error policy and
/// [`succeeded`](Self::succeeded) at the end of a reconcile.
///
/// ```
/// use windlass_runtime::Backoff;
///
/// let backoff = Backoff::default();
/// let first = backoff.failed("shop/web");
/// assert!(backoff.failed("shop/web") > first);
/// backoff.succeeded(&"shop/web");
/// ```
#[derive(Debug)]
pub struct Backoff<T> {
    delays: Delays,
    failures: Mutex<HashMap<T, u32>>,
}

impl<T: Eq + Hash> Backoff<T> {
    /// A backoff in which nothing has failed yet.
    pub fn new(delays: Delays) -> Self {
        Self {
            delays,
            failures: Mutex::default(),
        }
    }

    /// Records a failure, and returns the time to wait.
    pub fn failed(&self, key: T) -> Duration {
        let mut failures = self.failures.lock();
        let count = failures.entry(key).or_default();
        *count = count.saturating_add(1);
        self.delays.after(*count, &mut rand::rng())
    }

    /// Forgets the object's failures. Call it when an object is deleted too.
    pub fn succeeded(&self, key: &T) {
        self.failures.lock().remove(key);
    }
}

impl<T: Eq + Hash> Default for Backoff<T> {
    fn default() -> Self {
        Self::new(Delays::default())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    const DELAYS: Delays = Delays::new(Duration::from_secs(4), Duration::from_secs(20));

    #[track_caller]
    fn assert_near(delay: Duration, full: u64) {
        let full = Duration::from_secs(full);
        assert!(
            (full * 3 / 4..=full).contains(&delay),
            "{delay:?} isn't just under {full:?}"
        );
    }

    #[test]
    fn each_object_doubles_up_to_the_limit_and_resets_alone() {
        let backoff = Backoff::new(DELAYS);
        for full in [4, 8, 16, 20, 20] {
            assert_near(backoff.failed("a"), full);
        }
        assert_near(backoff.failed("b"), 4);
        backoff.succeeded(&"a");
        assert_near(backoff.failed("a"), 4);
        assert_near(backoff.failed("b"), 8);
    }

    #[test]
    fn delays_are_spread_and_never_overflow() {
        let delays: HashSet<_> = (0..20)
            .map(|_| DELAYS.after(u32::MAX, &mut rand::rng()))
            .collect();
        assert!(delays.len() > 1);
        for delay in delays {
            assert_near(delay, 20);
        }
    }
}
