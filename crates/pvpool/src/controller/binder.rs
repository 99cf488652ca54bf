//! Tells a claim that waits in the volume binder's queue from one that the binder has given up on.
//!
//! The binder takes one claim at a time, in order. Prompting one that it has yet to reach only adds
//! a write, and in a burst that would be most of them.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1::PersistentVolumeClaim, jiff::Timestamp};
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::Instant;
use windlass_runtime::Cache;

use crate::handover::{self, ClaimPhase};

/// A binder that has bound nothing for this long has an empty queue.
pub(super) const IDLE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(super) struct Binder(Arc<Mutex<Option<Binding>>>);

/// The latest binding.
struct Binding {
    seen: Instant,
    /// When its claim was created or prompted, and so joined the queue.
    queued: Option<Timestamp>,
}

impl Binder {
    pub(super) fn follow(claims: &Cache<PersistentVolumeClaim>) -> Self {
        let binder = Self::default();
        let noting = binder.clone();
        claims.on_change(move |before, after| {
            if let Some((before, after)) = before.zip(after) {
                noting.note(before, after);
            }
        });
        binder
    }

    fn note(&self, before: &PersistentVolumeClaim, after: &PersistentVolumeClaim) {
        if [before, after].map(handover::phase) == [ClaimPhase::Pending, ClaimPhase::Bound] {
            let created = after.creation_timestamp().map(|time| time.0);
            *self.0.lock() = Some(Binding {
                seen: Instant::now(),
                queued: handover::last_prompt(after).or(created),
            });
        }
    }

    /// Whether the claim was prompted, and the binder is busy with claims from before that.
    pub(super) fn has_yet_to_reach(&self, claim: &PersistentVolumeClaim) -> bool {
        let latest = self.0.lock();
        let busy = latest.as_ref().filter(|last| last.seen.elapsed() < IDLE);
        let times = busy.and_then(|last| last.queued.zip(handover::last_prompt(claim)));
        times.is_some_and(|(reached, prompted)| reached < prompted)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn claim(phase: &str, prompted: Option<i64>) -> PersistentVolumeClaim {
        let mut claim =
            from_value(json!({ "metadata": {}, "status": { "phase": phase } })).unwrap();
        if let Some(second) = prompted {
            handover::prompt(&mut claim, Timestamp::from_second(second).unwrap());
        }
        claim
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_claim_behind_the_one_just_bound_is_left_to_wait() {
        let binder = Binder::default();
        let waiting =
            || [None, Some(4), Some(6)].map(|at| binder.has_yet_to_reach(&claim("Pending", at)));
        assert_eq!(waiting(), [false; 3]);
        binder.note(&claim("Pending", Some(5)), &claim("Bound", Some(5)));
        assert_eq!(waiting(), [false, false, true]);
        tokio::time::advance(IDLE).await;
        assert_eq!(waiting(), [false; 3]);
    }
}
