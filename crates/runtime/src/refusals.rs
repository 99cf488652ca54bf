//! Remembers the requests that the server refused, and when each may be made again.

use std::{
    borrow::Borrow,
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use rand::{SeedableRng, rngs::StdRng};

use crate::Delays;

/// The last refusal `E` of each request `R`, made under the circumstances `C`.
///
/// The circumstances are whatever you can watch that the answer depends on, such as the object's
/// generation or its namespace's quota. A request is held back until they change or its delay is
/// over. This is plain data with no clock or lock, so a planner can read it. Losing it in a restart
/// costs one request each.
///
/// ```
/// use std::time::Duration;
///
/// use k8s_openapi::jiff::Timestamp;
/// use windlass_runtime::{Delays, Refusals};
///
/// let delays = Delays::new(Duration::from_secs(1), Duration::from_mins(5));
/// let (now, generation) = (Timestamp::UNIX_EPOCH, 1);
/// let mut refusals = Refusals::default();
/// refusals.record("create the claim", generation, "exceeded quota", Some(delays), now);
///
/// let held = refusals.holding("create the claim", &generation, now);
/// assert_eq!(held.map(|held| held.error), Some("exceeded quota"));
/// assert!(refusals.holding("create the claim", &2, now).is_none());
/// assert!(refusals.holding("create the claim", &generation, now + Duration::from_secs(1)).is_none());
/// ```
#[derive(Clone, Debug)]
pub struct Refusals<R, C, E>(HashMap<R, Refused<C, E>>);

/// The last refusal of one request.
#[derive(Clone, Debug)]
pub struct Refused<C, E> {
    /// What the server said.
    pub error: E,
    /// What the answer depended on, as it was before the request.
    pub circumstances: C,
    delays: Option<Delays>,
    failures: u32,
    at: Timestamp,
    delay: Option<Duration>,
}

impl<C, E> Refused<C, E> {
    /// The time until the request is due again, which is zero once it is. It is `None` if only
    /// other circumstances can help.
    pub fn retry_after(&self, now: Timestamp) -> Option<Duration> {
        // If the clock was set back, asking early is better than waiting for it to catch up.
        let waited = now.duration_since(self.at).try_into();
        Some(self.delay?.saturating_sub(waited.unwrap_or(Duration::MAX)))
    }
}

impl<R: Eq + Hash, C: PartialEq, E> Refusals<R, C, E> {
    /// Records a refusal, and returns the time until the next attempt.
    ///
    /// The delay grows while the circumstances and `delays` stay the same. Pass no `delays` for an
    /// invalid request, which is never repeated under the same circumstances.
    pub fn record(
        &mut self,
        request: R,
        circumstances: C,
        error: E,
        delays: Option<Delays>,
        now: Timestamp,
    ) -> Option<Duration> {
        let failures = (self.0.get(&request))
            .filter(|last| last.circumstances == circumstances && last.delays == delays)
            .map_or(1, |last| last.failures.saturating_add(1));
        // The jitter comes from the arguments, so that the same calls give the same result.
        let seed = BuildHasherDefault::<DefaultHasher>::new().hash_one((&request, now));
        let delay = delays.map(|delays| delays.after(failures, &mut StdRng::seed_from_u64(seed)));
        let refused = Refused {
            error,
            circumstances,
            delays,
            failures,
            at: now,
            delay,
        };
        self.0.insert(request, refused);
        delay
    }

    /// The refusal that holds the request back, if it must not be made yet.
    pub fn holding<Q>(
        &self,
        request: &Q,
        circumstances: &C,
        now: Timestamp,
    ) -> Option<&Refused<C, E>>
    where
        R: Borrow<Q>,
        Q: Eq + Hash + ?Sized,
    {
        self.last(request).filter(|last| {
            last.circumstances == *circumstances && last.retry_after(now) != Some(Duration::ZERO)
        })
    }

    /// The request's last refusal, even if it may be made again.
    pub fn last<Q>(&self, request: &Q) -> Option<&Refused<C, E>>
    where
        R: Borrow<Q>,
        Q: Eq + Hash + ?Sized,
    {
        self.0.get(request)
    }

    /// Forgets a request that succeeded, or is no longer wanted.
    pub fn forget<Q>(&mut self, request: &Q)
    where
        R: Borrow<Q>,
        Q: Eq + Hash + ?Sized,
    {
        self.0.remove(request);
    }

    /// The requests with a refusal, in no particular order.
    pub fn requests(&self) -> impl Iterator<Item = &R> {
        self.0.keys()
    }
}

impl<R, C, E> Default for Refusals<R, C, E> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DELAYS: Delays = Delays::new(Duration::from_secs(4), Duration::from_mins(1));
    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    #[test]
    fn the_delay_doubles_until_the_circumstances_change_or_the_request_succeeds() {
        let mut refusals = Refusals::default();
        let refuse = |refusals: &mut Refusals<_, _, _>, generation, full: u64| {
            let delay = refusals.record("a", generation, (), Some(DELAYS), NOW);
            let full = Duration::from_secs(full);
            assert!(
                (Some(full * 3 / 4)..=Some(full)).contains(&delay),
                "{delay:?}"
            );
        };
        for (generation, full) in [(1, 4), (1, 8), (1, 16), (2, 4), (2, 8)] {
            refuse(&mut refusals, generation, full);
        }
        refusals.forget("a");
        refuse(&mut refusals, 2, 4);
    }

    #[test]
    fn time_never_frees_an_invalid_request_and_a_clock_set_back_frees_the_others() {
        let mut refusals = Refusals::default();
        assert_eq!(refusals.record("invalid", 1, (), None, NOW), None);
        refusals.record("denied", 1, (), Some(DELAYS), NOW);
        for now in [Timestamp::UNIX_EPOCH, Timestamp::MAX] {
            assert!(refusals.holding("invalid", &1, now).is_some());
            assert!(refusals.holding("denied", &1, now).is_none());
            assert!(refusals.last("denied").is_some());
        }
        assert!(refusals.holding("invalid", &2, NOW).is_none());
    }
}
