use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::ResourceExt;
use windlass_conditions::shorten;
use windlass_health::meta;

use super::state::{DrawState, Stage};
use crate::{handover, marks, source, waiter::Waiter};

/// One step of a draw.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum DrawAction {
    /// Point exactly this version of a spare's volume at the claim, or reserve it for a read-only copy.
    MoveVolume(Arc<PersistentVolume>),
    /// Leave to its reclaim policy a volume that was moved to the claim just as that was bound to another.
    ReleaseVolume(Arc<PersistentVolume>),
    /// Ask the scheduler to choose a node again, because the one that it chose is gone.
    Reschedule,
    /// Write on the claim why it has no volume of the pool. The bundled reconciler records an Event too.
    #[non_exhaustive]
    Warn {
        /// The cause, in one word.
        reason: &'static str,
        /// The cause, for people.
        message: String,
    },
    /// Take off the claim a warning that no longer holds.
    ClearWarning,
}

/// What to do now about a claim that has a pool as its data source.
#[derive(Clone, Debug)]
#[must_use]
pub struct DrawPlan {
    pub(super) claim: Arc<PersistentVolumeClaim>,
    action: Option<DrawAction>,
}

impl DrawPlan {
    /// The next write. Each leads to a change, and so to another plan.
    pub fn action(&self) -> Option<&DrawAction> {
        self.action.as_ref()
    }
}

impl DrawState {
    /// Decides the next step.
    pub fn plan(&self) -> DrawPlan {
        DrawPlan {
            claim: self.claim.clone(),
            action: self.next_step(),
        }
    }

    fn next_step(&self) -> Option<DrawAction> {
        let pool = source::pool(&self.claim)?;
        if let Some(volume) = self.volumes.iter().find(|volume| self.is_left_over(volume)) {
            return Some(DrawAction::ReleaseVolume(volume.clone()));
        }
        let warning = match self.stage() {
            Stage::NodeIsGone => return Some(DrawAction::Reschedule),
            Stage::Waiting(waiter) => match (self.volume_to_take(&waiter), &self.refusal) {
                (_, Some(refusal)) if refusal.holds => {
                    Some(("HandOverRefused", refusal.message.clone()))
                }
                (Some(volume), _) => return Some(DrawAction::MoveVolume(volume.clone())),
                (None, _) => None,
            },
            Stage::Blocked(reason, message) => Some((reason, message)),
            Stage::Binding(volume) => marks::get(volume, marks::COPY_BLOCKED).map(|why| {
                (
                    "HandOverRefused",
                    format!("can't create the read-only volume: {why}"),
                )
            }),
            Stage::Bound(volume) if marks::get(volume, marks::DRAWN_BY).is_none() => Some((
                "ColdVolume",
                format!(
                    "something else bound this claim to volume {}, which pool {pool} didn't fill",
                    volume.name_any()
                ),
            )),
            // Our view of its volume lags, or the claim is on its way out.
            Stage::Idle if source::awaited_pool(&self.claim).is_none() => return None,
            Stage::Idle | Stage::Bound(_) => None,
        };
        let written = marks::get(&*self.claim, marks::NOT_SERVED);
        let Some((reason, message)) = warning else {
            return written.map(|_| DrawAction::ClearWarning);
        };
        let message = shorten(&message, 2048).to_string();
        (written != Some(&message)).then_some(DrawAction::Warn { reason, message })
    }

    /// The offered spare's volume, if the spare is the named pool's, is available, and suits.
    fn volume_to_take(&self, waiter: &Waiter) -> Option<&Arc<PersistentVolume>> {
        let (pool, spare) = (self.pool.as_ref()?, self.spare.as_ref()?);
        let may_take = spare.is_of(pool) && spare.is_available() && waiter.can_use(spare);
        spare.volume.as_ref().filter(|_| may_take)
    }

    /// Of two volumes that point to one claim, the binder deletes the loser if its policy says so. A
    /// retained one loses the claim's UID instead, and would go to the next claim of that name.
    fn is_left_over(&self, volume: &PersistentVolume) -> bool {
        let is_bound_elsewhere =
            handover::volume_name(&self.claim).is_some_and(|name| name != volume.name_any());
        is_bound_elsewhere
            && handover::holder(volume).is_none()
            && handover::belongs_to(volume, &self.claim)
            && marks::get(volume, marks::DRAWN_BY) == Some(meta::uid(&*self.claim))
    }
}
