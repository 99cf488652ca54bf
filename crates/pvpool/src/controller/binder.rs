//! Tells a claim that waits in the volume binder's queue from one that the binder has given up on.
//!
//! The binder takes one claim at a time, in order. Prompting one that it has yet to reach only adds
//! a write, and in a burst that would be most of them.

use std::{collections::HashSet, sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1::PersistentVolumeClaim, jiff::Timestamp};
use kube::ResourceExt;
use parking_lot::Mutex;
use windlass_health::meta;
use windlass_runtime::Cache;

use crate::{
    deadline::time_left,
    handover::{self, FIRST_PAUSE},
};

/// The binder looks at every claim this often by itself, so holding back for longer gains nothing.
const RESYNC: Duration = Duration::from_secs(15);

/// The binder sets this on a claim when it asks for a new volume.
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";

#[derive(Clone, Default)]
pub(super) struct Binder(Arc<Mutex<Load>>);

#[derive(Default)]
struct Load {
    /// The UIDs of the Checkouts' claims that aren't bound yet.
    backlog: HashSet<String>,
    latest: Option<Progress>,
}

/// The latest claim that the binder changed the phase of, or asked a volume for.
#[derive(Clone, Copy)]
struct Progress {
    seen: Timestamp,
    /// The earliest that it can have joined the queue. Its last prompt says nothing: a claim that is
    /// already queued keeps its place.
    created: Option<Timestamp>,
}

impl Binder {
    pub(super) fn follow(claims: &Cache<PersistentVolumeClaim>) -> Self {
        let binder = Self::default();
        let noting = binder.clone();
        claims.on_change(move |before, after| noting.note(before, after, Timestamp::now()));
        binder
    }

    fn note(
        &self,
        before: Option<&PersistentVolumeClaim>,
        after: Option<&PersistentVolumeClaim>,
        now: Timestamp,
    ) {
        let mut load = self.0.lock();
        if let Some(before) = before {
            load.backlog.remove(meta::uid(before));
        }
        let Some(after) = after else { return };
        if handover::awaited_volume(after).is_some() {
            load.backlog.insert(meta::uid(after).into());
        }
        let step = |claim: &PersistentVolumeClaim| {
            (
                handover::phase(claim),
                claim.annotations().contains_key(PROVISIONER),
            )
        };
        if before.is_some_and(|before| step(before) != step(after)) {
            load.latest = Some(Progress {
                seen: now,
                created: after.creation_timestamp().map(|time| time.0),
            });
        }
    }

    /// How long to hold back another prompt, because the binder may not have reached the last.
    ///
    /// It gets time for the whole backlog, counted from its last sign of work on an earlier claim. So
    /// a lone claim is prompted again early, and one in a burst hardly ever.
    pub(super) fn hold_back(
        &self,
        claim: &PersistentVolumeClaim,
        now: Timestamp,
    ) -> Option<Duration> {
        let prompted = handover::last_prompt(claim)?;
        let load = self.0.lock();
        let backlog = u32::try_from(load.backlog.len()).unwrap_or(u32::MAX);
        let patience = FIRST_PAUSE.saturating_mul(backlog).min(RESYNC);
        let earlier = load.latest.filter(|latest| latest.created < Some(prompted));
        let last_sign = earlier.map_or(prompted, |latest| latest.seen.max(prompted));
        // A time in the future comes from another clock.
        Some(time_left(last_sign, patience, now)).filter(|left| !left.is_zero() && last_sign <= now)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::marks;

    fn at(millisecond: i64) -> Timestamp {
        Timestamp::from_millisecond(millisecond).unwrap()
    }

    fn claim(uid: usize, phase: &str, created: i64) -> PersistentVolumeClaim {
        let metadata =
            json!({ "uid": uid.to_string(), "creationTimestamp": at(created).to_string() });
        from_value(json!({ "metadata": metadata, "status": { "phase": phase } })).unwrap()
    }

    /// A binder with so many claims that were prompted in second 5, and one of them.
    fn prompted(count: usize) -> (Binder, PersistentVolumeClaim) {
        let binder = Binder::default();
        let claims = (0..count).map(|uid| {
            let mut claim = claim(uid, "Pending", 5000);
            marks::set(&mut claim, marks::SOURCE_VOLUME, "v");
            handover::prompt(&mut claim, at(5001));
            binder.note(None, Some(&claim), at(5001));
            claim
        });
        let last = claims.fold(None, |_, claim| Some(claim)).unwrap();
        (binder, last)
    }

    fn bind(binder: &Binder, created: i64, now: i64) {
        let [before, after] = ["Pending", "Bound"].map(|phase| claim(usize::MAX, phase, created));
        binder.note(Some(&before), Some(&after), at(now));
    }

    fn held(binder: &Binder, claim: &PersistentVolumeClaim, now: i64) -> u128 {
        binder
            .hold_back(claim, at(now))
            .unwrap_or_default()
            .as_millis()
    }

    #[test]
    fn a_lone_claim_is_prompted_again_as_soon_as_the_binder_pauses() {
        let (binder, lone) = prompted(1);
        bind(&binder, 4000, 4900);
        assert_eq!(held(&binder, &lone, 5101), 0);
        bind(&binder, 4000, 5060);
        assert_eq!(held(&binder, &lone, 5101), 59);
        assert_eq!(
            held(&binder, &claim(9, "Pending", 5000), 5101),
            0,
            "the first prompt"
        );
    }

    #[test]
    fn a_burst_waits_while_the_binder_works_on_earlier_claims() {
        let (binder, one) = prompted(50);
        assert_eq!(held(&binder, &one, 5101), 4900);
        bind(&binder, 4000, 60_000);
        assert_eq!(held(&binder, &one, 60_400), 4600);
        assert_eq!(held(&binder, &one, 65_000), 0);
    }

    #[test]
    fn a_claim_that_was_overtaken_waits_only_for_the_backlog() {
        let (binder, one) = prompted(50);
        bind(&binder, 6000, 9901);
        assert_eq!(held(&binder, &one, 9901), 100);
        binder.note(Some(&claim(0, "Pending", 5000)), None, at(9901));
        assert_eq!(held(&binder, &one, 9901), 0);
    }

    #[test]
    fn asking_for_a_volume_is_progress() {
        let ((binder, lone), new) = (prompted(1), claim(9, "Pending", 4000));
        let mut asked = new.clone();
        marks::set(&mut asked, PROVISIONER, "example.com/disks");
        binder.note(Some(&asked), Some(&asked), at(6000));
        assert_eq!(held(&binder, &lone, 6000), 0);
        binder.note(Some(&new), Some(&asked), at(6000));
        assert_eq!(held(&binder, &lone, 6000), 100);
    }
}
