use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::PropagationPolicy;
use windlass_api::pvpool::Checkout;
use windlass_runtime::{Key, Written};

use super::{
    expiry,
    plan::{CheckoutAction, CheckoutPlan, Marking},
};
use crate::{
    error::{self, Error},
    handover,
    inventory::Inventory,
    lineage,
    refusal::Request,
};

impl CheckoutPlan {
    /// Writes the status, then carries out the action. It also keeps the annotations by which a
    /// Checkout finds its claim after a restore from backup.
    ///
    /// # Errors
    /// If a request fails.
    pub async fn apply(&self, inventory: &Inventory) -> Result<(), Error> {
        let mut checkout = self.checkout.clone();
        // First, and only on this version: `status.volumeName` freezes the spec that the volume is
        // moved for.
        if let Some((next, summary)) = &self.status {
            let written =
                inventory.write_status(&inventory.checkouts, &self.checkout, summary, next.clone());
            match written.await? {
                Written::Gone => return Ok(()),
                Written::Updated(updated) => checkout = updated,
                _ => {}
            }
        }
        // Side by side, so that the hand-over doesn't wait for the marks.
        let (acted, marked) = futures::join!(
            self.act(&checkout, inventory),
            self.mark(&checkout, inventory)
        );
        acted.and(marked.map_err(Into::into))
    }

    async fn mark(&self, checkout: &Checkout, inventory: &Inventory) -> kube::Result<()> {
        let Inventory {
            checkouts, claims, ..
        } = inventory;
        match &self.marking {
            Some(Marking::Mark(claim)) => {
                checkouts
                    .patch(checkout, |own| lineage::mark(own, checkout))
                    .await?;
                // An action may write the claim too, and then leads to another plan.
                if self.action.is_none() {
                    claims
                        .patch(claim, |claim| lineage::mark(claim, checkout))
                        .await?;
                }
            }
            Some(Marking::Unmark) => drop(checkouts.patch(checkout, lineage::unmark).await?),
            None => {}
        }
        Ok(())
    }

    async fn act(&self, checkout: &Checkout, inventory: &Inventory) -> Result<(), Error> {
        match &self.action {
            Some(CheckoutAction::CreateClaim(claim)) => {
                let created = inventory.claims.create(&Key::of(&**claim), &**claim).await;
                let created = created.map_err(|error| Request::CreateClaim.failed(error))?;
                if let Some(field) = handover::deviation(&created, claim) {
                    return Err(error::claim_altered(field));
                }
            }
            Some(CheckoutAction::MoveVolume { volume, claim }) => {
                let moved = inventory
                    .volumes
                    .patch(volume, |volume| handover::swap(volume, claim))
                    .await;
                moved.map_err(|error| Request::MoveVolume.failed(error))?;
            }
            Some(CheckoutAction::PromptBinder(claim)) => {
                inventory
                    .claims
                    .patch(claim, |claim| handover::prompt(claim, self.now))
                    .await?;
            }
            Some(CheckoutAction::AbandonClaim(claim)) => abandon(claim, inventory).await?,
            Some(CheckoutAction::Expire) => expiry::expire(checkout, inventory).await?,
            Some(CheckoutAction::AdoptClaim(claim)) => adopt(claim, checkout, inventory).await?,
            None => {}
        }
        Ok(())
    }
}

async fn adopt(
    claim: &PersistentVolumeClaim,
    checkout: &Checkout,
    inventory: &Inventory,
) -> kube::Result<()> {
    if lineage::is_alive(checkout, &inventory.checkouts).await? {
        let adopt = |claim: &mut _| lineage::adopt(claim, checkout);
        inventory.claims.patch(claim, adopt).await?;
    }
    Ok(())
}

/// Deleting a claim that has its volume would destroy that volume, so the cache's word isn't enough.
async fn abandon(claim: &PersistentVolumeClaim, inventory: &Inventory) -> kube::Result<()> {
    // The source first: it is deleted only after its copy exists, so this order can't miss both.
    let mut names: Vec<_> = handover::awaited_volume(claim)
        .into_iter()
        .chain(handover::volume_name(claim))
        .collect();
    names.dedup();
    for name in names {
        if inventory
            .volumes
            .refresh(&Key::cluster(name))
            .await?
            .is_some_and(|v| handover::belongs_to(&v, claim))
        {
            return Ok(());
        }
    }
    inventory
        .claims
        .delete(claim, PropagationPolicy::Background)
        .await
}
