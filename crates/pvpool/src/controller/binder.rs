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

/// A binder that has shown no progress for this long has an empty queue.
const IDLE: Duration = Duration::from_secs(1);

/// The binder sets this on a claim when it asks for a new volume.
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";

#[derive(Clone, Default)]
pub(super) struct Binder(Arc<Mutex<Option<Progress>>>);

/// The latest claim that the binder bound, or asked a volume for.
struct Progress {
    seen: Instant,
    /// The earliest that it can have joined the queue. Its last prompt says nothing: a claim that is
    /// already queued keeps its place.
    created: Option<Timestamp>,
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
        let versions = [before, after];
        let phases = versions.map(handover::phase);
        let asked = versions.map(|claim| claim.annotations().contains_key(PROVISIONER));
        if phases == [ClaimPhase::Pending, ClaimPhase::Bound] || asked == [false, true] {
            *self.0.lock() = Some(Progress {
                seen: Instant::now(),
                created: after.creation_timestamp().map(|time| time.0),
            });
        }
    }

    /// How long to hold back another prompt, because the binder is busy with claims from before the last.
    pub(super) fn hold_back(&self, claim: &PersistentVolumeClaim) -> Option<Duration> {
        let latest = self.0.lock();
        let latest = latest.as_ref()?;
        let is_behind = latest.created? < handover::last_prompt(claim)?;
        Some(IDLE.saturating_sub(latest.seen.elapsed())).filter(|left| is_behind && !left.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn claim(phase: &str, created: i64, prompted: Option<i64>) -> PersistentVolumeClaim {
        let time = |second| Timestamp::from_second(second).unwrap();
        let metadata = json!({ "creationTimestamp": time(created).to_string() });
        let mut claim =
            from_value(json!({ "metadata": metadata, "status": { "phase": phase } })).unwrap();
        if let Some(second) = prompted {
            handover::prompt(&mut claim, time(second));
        }
        claim
    }

    /// For a claim that was never prompted, one prompted in second 4, and one in second 6.
    fn held_back(binder: &Binder) -> [Option<Duration>; 3] {
        [None, Some(4), Some(6)].map(|at| binder.hold_back(&claim("Pending", 0, at)))
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_claim_behind_the_one_just_bound_waits_and_only_until_the_binder_is_idle() {
        let binder = Binder::default();
        assert_eq!(held_back(&binder), [None; 3]);
        binder.note(&claim("Pending", 5, None), &claim("Bound", 5, None));
        assert_eq!(held_back(&binder), [None, None, Some(IDLE)]);
        tokio::time::advance(IDLE / 2).await;
        assert_eq!(held_back(&binder), [None, None, Some(IDLE / 2)]);
        tokio::time::advance(IDLE / 2).await;
        assert_eq!(held_back(&binder), [None; 3]);
    }

    #[tokio::test(start_paused = true)]
    async fn binding_a_claim_that_was_prompted_again_overtakes_no_other() {
        let binder = Binder::default();
        binder.note(&claim("Pending", 1, Some(9)), &claim("Bound", 1, Some(9)));
        assert_eq!(held_back(&binder), [None, Some(IDLE), Some(IDLE)]);
    }

    #[tokio::test(start_paused = true)]
    async fn asking_for_a_volume_is_progress() {
        let (binder, new) = (Binder::default(), claim("Pending", 5, None));
        let mut asked = new.clone();
        (asked.annotations_mut()).insert(PROVISIONER.into(), "example.com/disks".into());
        binder.note(&asked, &asked);
        assert_eq!(held_back(&binder), [None; 3]);
        binder.note(&new, &asked);
        assert_eq!(held_back(&binder), [None, None, Some(IDLE)]);
    }
}
