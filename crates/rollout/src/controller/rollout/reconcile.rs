//! What one reconcile of a rollout works on.

use k8s_openapi::jiff::Timestamp;
use windlass_api::navarchos::{NodeRollout, NodeRolloutStatus};

use crate::{
    controller::{
        inventory::Inventory,
        report,
        roster::{Roster, resolved},
    },
    status::UpdateError,
};

pub(super) struct Reconcile<'a> {
    pub(super) inventory: &'a Inventory,
    pub(super) rollout: &'a NodeRollout,
    pub(super) now: Timestamp,
}

impl Reconcile<'_> {
    pub(super) fn roster(&self) -> Roster {
        let selected = resolved(self.rollout, self.inventory).unwrap_or_default();
        Roster::of(self.rollout, selected, self.inventory, self.now)
    }

    pub(super) async fn write(&self, next: NodeRolloutStatus) -> Result<(), UpdateError> {
        let Inventory {
            rollouts, events, ..
        } = self.inventory;
        Ok(report::write(rollouts, events, self.rollout, next).await?)
    }
}
