use k8s_openapi::api::core::v1::PersistentVolume;
use windlass_health::meta;
use windlass_runtime::{ErrorExt, Key};

use super::plan::{DrawAction, DrawPlan};
use crate::{error::Error, handover, inventory::Inventory, marks, refusal::Request, source};

impl DrawPlan {
    /// Carries out the action.
    ///
    /// # Errors
    /// If a request fails.
    pub async fn apply(&self, inventory: &Inventory) -> Result<(), Error> {
        let (claims, claim) = (&inventory.claims, &*self.claim);
        match self.action() {
            Some(DrawAction::MoveVolume(volume)) => self.take(volume, inventory).await?,
            Some(DrawAction::ReleaseVolume(volume)) => {
                inventory.volumes.patch(volume, release).await?;
            }
            Some(DrawAction::Reschedule) => drop(claims.patch(claim, source::reschedule).await?),
            Some(DrawAction::Warn { message, .. }) => {
                claims
                    .patch(claim, |claim| marks::set(claim, marks::NOT_SERVED, message))
                    .await?;
            }
            Some(DrawAction::ClearWarning) => {
                claims
                    .patch(claim, |claim| marks::remove(claim, marks::NOT_SERVED))
                    .await?;
            }
            None => {}
        }
        Ok(())
    }

    async fn take(&self, volume: &PersistentVolume, inventory: &Inventory) -> Result<(), Error> {
        let swap = |volume: &mut PersistentVolume| {
            handover::swap(volume, &self.claim);
            marks::set(volume, marks::DRAWN_BY, meta::uid(&*self.claim));
            marks::remove(volume, marks::BOUND_BY_CONTROLLER);
        };
        let Err(error) = inventory.volumes.patch(volume, swap).await else {
            return Ok(());
        };
        // If the swap was made after all, a second spare would be wasted on the claim.
        if error.is_ambiguous()
            && let Ok(Some(live)) = inventory.volumes.refresh(&Key::of(volume)).await
            && handover::belongs_to(&live, &self.claim)
        {
            return Ok(());
        }
        Err(Request::MoveVolume.failed(error))
    }
}

/// With a UID that no claim has, the binder takes the volume for one whose claim was deleted.
fn release(volume: &mut PersistentVolume) {
    let uid = volume.metadata.uid.clone();
    if let Some(holder) = (volume.spec.as_mut()).and_then(|spec| spec.claim_ref.as_mut()) {
        holder.uid = uid;
    }
}
