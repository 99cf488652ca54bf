//! Deletes a Checkout whose `ttlSeconds` are over.

use std::time::Duration;

use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim, Pod},
    jiff::Timestamp,
};
use kube::{
    Api, ResourceExt,
    api::{ListParams, PropagationPolicy},
};
use windlass_api::pvpool::Checkout;
use windlass_conditions::Status;
use windlass_runtime::Key;

use super::state::CheckoutState;
use crate::{
    deadline::time_left,
    inventory::{self, Inventory},
};

impl CheckoutState {
    /// The time until the Checkout of this bound claim expires, if it does.
    pub(super) fn life_left(
        &self,
        claim: &PersistentVolumeClaim,
        now: Timestamp,
    ) -> Option<Duration> {
        let ttl = u64::from(self.checkout.spec.ttl_seconds?);
        let acquired = windlass_conditions::get(self.checkout.conditions(), Checkout::ACQUIRED)
            .filter(|acquired| acquired.status == Status::True)
            .and_then(|acquired| acquired.last_transition_time.clone());
        // Not before the claim was made, whatever a forged or an old status says.
        let start = acquired
            .and_then(|acquired| Some(acquired).max(claim.creation_timestamp()))
            .map_or(now, |start| start.0);
        // Stored times are rounded down to a second, and the end must never come early.
        Some(time_left(start, Duration::from_secs(ttl + 1), now))
    }

    pub(super) fn user(&self) -> Option<&Pod> {
        let mut pods = self.pods.iter().map(|pod| &**pod);
        pods.find(|pod| uses_claim(pod, &self.checkout))
    }
}

fn uses_claim(pod: &Pod, checkout: &Checkout) -> bool {
    let claim = Key::beside(checkout, checkout.claim_name());
    inventory::claims_in_use(pod).any(|used| used == claim)
}

/// Deletes this version of the Checkout, unless the server has a user that the cache doesn't yet.
pub(super) async fn expire(checkout: &Checkout, inventory: &Inventory) -> kube::Result<()> {
    let namespace = checkout.namespace().unwrap_or_default();
    let pods = Api::<Pod>::namespaced(inventory.client.clone(), &namespace);
    let unfinished = ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
    let user = inventory::find(&pods, unfinished, |pod| uses_claim(pod, checkout)).await?;
    if user.is_some() {
        return Ok(());
    }
    inventory
        .checkouts
        .delete(checkout, PropagationPolicy::Background)
        .await
}
