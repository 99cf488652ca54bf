use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::core::v1::{PersistentVolume, PersistentVolumeClaim},
    jiff::Timestamp,
};
use windlass_api::pvpool::{Checkout, CheckoutStatus};
use windlass_conditions::Summary;
use windlass_health::meta;

use super::{
    state::{CheckoutState, recorded_volume},
    status::Situation,
};
use crate::{
    handover::{self, ClaimPhase},
    lineage, marks,
    refusal::Request,
    replica::ReplicaState,
};

/// One step of a hand-over.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum CheckoutAction {
    /// Create this claim, which names the volume that it is to get.
    CreateClaim(Arc<PersistentVolumeClaim>),
    /// Point exactly this version of the volume at the claim, or reserve it for a read-only copy.
    #[non_exhaustive]
    MoveVolume {
        /// The spare's volume.
        volume: Arc<PersistentVolume>,
        /// The Checkout's claim.
        claim: Arc<PersistentVolumeClaim>,
    },
    /// Touch the claim, so that the volume binder looks at it again.
    PromptBinder(Arc<PersistentVolumeClaim>),
    /// Delete a pending claim that can't get its volume, unless the server says that it has it.
    AbandonClaim(Arc<PersistentVolumeClaim>),
    /// Delete the Checkout, whose `ttlSeconds` are over, unless the server says that a pod uses its claim.
    Expire,
    /// Make the Checkout the owner again of its claim, after both were restored from a backup.
    AdoptClaim(Arc<PersistentVolumeClaim>),
}

/// A change of the annotations for a restore from backup. A Checkout has them while it has a claim.
#[derive(Clone, Debug)]
pub(super) enum Marking {
    Mark(Arc<PersistentVolumeClaim>),
    Unmark,
}

/// What to do about a Checkout now, and what its status should say.
#[derive(Clone, Debug)]
#[must_use]
pub struct CheckoutPlan {
    pub(super) checkout: Arc<Checkout>,
    pub(super) action: Option<CheckoutAction>,
    pub(super) marking: Option<Marking>,
    pub(super) status: Option<(CheckoutStatus, Summary)>,
    pub(super) now: Timestamp,
    recheck_after: Option<Duration>,
}

impl CheckoutPlan {
    /// The next write after the status. Each leads to a change, and so to another plan.
    pub fn action(&self) -> Option<&CheckoutAction> {
        self.action.as_ref()
    }

    /// The status that the Checkout should have, or `None` to leave it as it is.
    pub fn status(&self) -> Option<&CheckoutStatus> {
        self.status.as_ref().map(|(status, _)| status)
    }

    /// When to plan again even if nothing changes.
    pub fn recheck_after(&self) -> Option<Duration> {
        self.recheck_after
    }

    /// The same plan, with its action left for a later one.
    #[cfg(feature = "controller")]
    pub(crate) fn put_off(self, delay: Duration) -> Self {
        Self {
            action: None,
            recheck_after: Some(delay),
            ..self
        }
    }
}

impl CheckoutState {
    /// Decides the next step.
    pub fn plan(&self, now: Timestamp) -> CheckoutPlan {
        let (mut situation, mut action) = self.next_step();
        let mut recheck_after = None;
        if let Some(CheckoutAction::PromptBinder(claim)) = &action {
            recheck_after =
                Some(handover::until_next_prompt(claim, now)).filter(|wait| !wait.is_zero());
            action = action.filter(|_| recheck_after.is_none());
        }
        if let Some(Situation::Acquired(claim)) = situation
            && let Some(left) = self.life_left(claim, now)
        {
            match self.user() {
                _ if !left.is_zero() => recheck_after = Some(left),
                Some(pod) => situation = Some(Situation::Overdue(claim, pod)),
                None => action = Some(CheckoutAction::Expire),
            }
        }
        let status = situation.map(|situation| situation.report(&self.checkout, now));
        CheckoutPlan {
            checkout: self.checkout.clone(),
            marking: self.marking(action.as_ref()),
            action,
            status,
            now,
            recheck_after,
        }
    }

    fn marking(&self, action: Option<&CheckoutAction>) -> Option<Marking> {
        let checkout = &*self.checkout;
        let is_ending = matches!(
            action,
            Some(CheckoutAction::Expire | CheckoutAction::AbandonClaim(_))
        );
        // The prompt that follows the move would wait for the marks.
        let is_moving =
            matches!(action, Some(CheckoutAction::MoveVolume { .. })) && self.refusal.is_none();
        if is_ending || is_moving || meta::is_terminating(checkout) {
            return None;
        }
        match &self.claim {
            Some(claim)
                if meta::controls(checkout, &**claim) && !meta::is_terminating(&**claim) =>
            {
                let is_done = lineage::is_marked(checkout, checkout)
                    && lineage::is_marked(&**claim, checkout);
                (!is_done).then(|| Marking::Mark(claim.clone()))
            }
            _ => (lineage::has_one(checkout) && !lineage::is_restored(checkout))
                .then_some(Marking::Unmark),
        }
    }

    fn next_step(&self) -> (Option<Situation<'_>>, Option<CheckoutAction>) {
        let checkout = &*self.checkout;
        if meta::is_terminating(checkout) {
            // The garbage collector deletes the claim, and the volume follows its reclaim policy.
            return (None, None);
        }
        let situation = match &self.claim {
            Some(claim) if lineage::may_adopt(checkout, claim) => {
                return (None, Some(CheckoutAction::AdoptClaim(claim.clone())));
            }
            Some(claim) if !meta::controls(checkout, &**claim) => Situation::Conflict(claim),
            Some(claim) if meta::is_terminating(&**claim) => Situation::ClaimTerminating(claim),
            Some(claim) => match handover::phase(claim) {
                ClaimPhase::Bound => Situation::Acquired(claim),
                ClaimPhase::Lost => Situation::Lost(claim),
                ClaimPhase::Pending => return self.hand_over(claim),
            },
            // A fresh volume would take the name of the claim that has the data.
            None if lineage::is_restored(checkout) => Situation::ClaimNotRestored,
            // A step of its own: the write fails if the Checkout is gone too, which is the usual
            // cause, and then no spare is wasted on it.
            None if recorded_volume(checkout).is_some() => Situation::ClaimGone,
            None => match (&self.refusal, self.source_to_take()) {
                _ if self.live_pool().is_none() => Situation::NoPool {
                    is_being_deleted: self.pool.is_some(),
                },
                _ if let Some(mode) = self.excess_mode() => Situation::TooManyWriters(mode),
                (Some(refusal), _) if refusal.holds => Situation::Refused(refusal, None),
                (_, Some(source))
                    if self.needs_spare()
                        && self.spare.as_ref().is_some_and(|spare| !spare.is_promised) =>
                {
                    return (
                        None,
                        Some(CheckoutAction::CreateClaim(
                            handover::claim(checkout, source).into(),
                        )),
                    );
                }
                _ => Situation::NoSpare {
                    has_node: self.selected_nodes().next().is_some(),
                },
            },
        };
        (
            Some(situation),
            self.leftovers()
                .next()
                .cloned()
                .map(CheckoutAction::AbandonClaim),
        )
    }

    fn hand_over<'a>(
        &'a self,
        claim: &'a Arc<PersistentVolumeClaim>,
    ) -> (Option<Situation<'a>>, Option<CheckoutAction>) {
        let has_moved = |volume: &Option<Arc<PersistentVolume>>| {
            volume
                .as_ref()
                .is_some_and(|v| handover::belongs_to(v, claim))
        };
        let binding = Some(Situation::Binding(claim));
        if has_moved(&self.volume) {
            return (binding, Some(CheckoutAction::PromptBinder(claim.clone())));
        }
        if has_moved(&self.source) {
            // Reserved: its read-only copy is on the way.
            let why = self
                .source
                .as_deref()
                .and_then(|source| marks::get(source, marks::COPY_BLOCKED));
            let situation = match (self.attachments.first(), why) {
                (Some(attachment), _) => Situation::Detaching(claim, attachment),
                (None, Some(why)) => Situation::CopyBlocked(claim, why),
                (None, None) => Situation::Binding(claim),
            };
            return (Some(situation), None);
        }
        let is_intended = |source: &&Arc<PersistentVolume>| {
            handover::deviation(claim, &handover::claim(&self.checkout, source)).is_none()
        };
        // Neither the claim nor the status is trusted: the volume must be a spare's of the named pool.
        match (self.source_to_take().filter(is_intended), &self.refusal) {
            (Some(_), Some(refusal)) if refusal.holds => {
                (Some(Situation::Refused(refusal, Some(claim))), None)
            }
            (Some(source), refusal) => {
                let still_refused = refusal
                    .as_ref()
                    .filter(|refusal| refusal.request == Request::MoveVolume);
                let situation = still_refused
                    .map(|refusal| Situation::Refused(refusal, Some(claim)))
                    .or(binding);
                (
                    situation,
                    Some(CheckoutAction::MoveVolume {
                        volume: source.clone(),
                        claim: claim.clone(),
                    }),
                )
            }
            // Its volume, which has the data, may yet be restored.
            (None, _) if lineage::was_adopted(claim) => (
                Some(Situation::VolumeNotRestored(claim, self.volume.as_deref())),
                None,
            ),
            (None, _) => (None, Some(CheckoutAction::AbandonClaim(claim.clone()))),
        }
    }

    /// The spare's volume, if the spare is the named pool's, can be served, and suits.
    fn source_to_take(&self) -> Option<&Arc<PersistentVolume>> {
        let (pool, spare) = (self.live_pool()?, self.spare.as_ref()?);
        let is_served = matches!(
            spare.state(),
            ReplicaState::Available | ReplicaState::Promised
        );
        spare
            .volume
            .as_ref()
            .filter(|_| spare.is_of(pool) && is_served && self.can_use(spare))
    }
}
