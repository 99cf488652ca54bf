//! How many spares a pool wants.
//!
//! While it is in use, a pool with `maxReplicas` deletes no spare to get smaller: it only stops
//! replacing those that are taken. So varying demand can't make it oscillate.

use std::time::Duration;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use windlass_api::pvpool::RecentDemand;
use windlass_health::meta;
use windlass_runtime::time::next_second;

use super::{census::Census, coverage::Coverage, state::PoolState};
use crate::deadline::time_left;

const DEFAULT_QUIET_SECONDS: u32 = 600;

/// Stored times have whole seconds. A peak's is rounded up, so that the pool never shrinks early.
const ROUNDING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Size {
    pub(super) wanted: usize,
    pub(super) recent_demand: Option<RecentDemand>,
    pub(super) recheck_after: Option<Duration>,
}

impl PoolState {
    pub(super) fn size(
        &self,
        census: &Census<'_>,
        coverage: &Coverage<'_>,
        now: Timestamp,
    ) -> Size {
        let spec = &self.pool.spec;
        let least = spec.replicas as usize;
        if meta::is_terminating(&*self.pool) {
            return Size::default();
        }
        let Some(most) = spec.max_replicas else {
            return Size {
                wanted: least,
                ..Size::default()
            };
        };
        let quiet = spec
            .scale_down_after_seconds
            .unwrap_or(DEFAULT_QUIET_SECONDS);
        let quiet = Duration::from_secs(quiet.into());
        let recent_demand = self.recent_demand(quiet, now);

        // The peak counts only those that were served, so no waiter counts twice.
        let peak = recent_demand
            .as_ref()
            .map_or(0, |peak| peak.spares as usize);
        let mut wanted = least.max(peak) + coverage.servable;
        if recent_demand.is_some() || coverage.servable > 0 {
            let present = census.current.len() + census.initializing.len() + census.stranded.len();
            wanted = wanted.max(present + coverage.lacking);
        }
        Size {
            wanted: wanted.min(most as usize).max(least),
            recheck_after: (recent_demand.as_ref())
                .map(|peak| time_left(peak.peak_at.0, quiet, now)),
            recent_demand,
        }
    }

    /// The higher of the peak that the status holds and the one in the history.
    fn recent_demand(&self, quiet: Duration, now: Timestamp) -> Option<RecentDemand> {
        let stored = (self.pool.status.as_ref()).and_then(|status| status.recent_demand.clone());
        // A time in the future comes from another clock or a forgery, and would hold for ever.
        let stored = stored.filter(|peak| {
            let left = time_left(peak.peak_at.0, quiet, now);
            !left.is_zero() && left <= quiet + ROUNDING
        });
        let measured = self.demand.peak(quiet, now).map(|(count, at)| {
            RecentDemand::builder()
                .spares(count.try_into().unwrap_or(u32::MAX))
                .peak_at(Time(next_second(at)))
                .build()
        });
        (stored.into_iter().chain(measured)).max_by_key(|peak| (peak.spares, peak.peak_at.0))
    }
}
