//! What a pool does after a restore from backup, and the marks that it keeps for one.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1::PersistentVolumeClaim, jiff::Timestamp};
use kube::ResourceExt;
use windlass_api::pvpool::Pool;

use super::{census::Census, plan::PoolAction, state::PoolState};
use crate::{
    deadline::time_left,
    handover, lineage, marks,
    replica::{self, PoolReplica},
};

/// How long a restored pool makes no spares, since its own may be restored after it.
const GRACE: Duration = Duration::from_secs(30);

impl PoolState {
    /// A spare whose volume isn't restored yet is left alone, so that it can't hold a place for ever.
    pub(super) fn adoptions(&self) -> impl Iterator<Item = PoolAction> {
        let is_complete = |spare: &&PoolReplica| {
            spare.volume.is_some() || handover::volume_name(&spare.claim).is_none()
        };
        (self.restored.iter().filter(is_complete))
            .map(|spare| PoolAction::AdoptSpare(spare.claim.clone()))
    }

    /// For how much longer the pool waits for its spares to be restored.
    pub(super) fn restore_wait(&self, now: Timestamp) -> Option<Duration> {
        let restored_at = self.pool.creation_timestamp()?.0;
        Some(time_left(restored_at, GRACE, now))
            .filter(|left| !left.is_zero() && lineage::is_restored(&*self.pool))
    }

    /// The spares that lack a mark, as those do that an earlier version made.
    pub(super) fn unmarked(&self, census: &Census<'_>) -> Vec<Arc<PersistentVolumeClaim>> {
        let claims = census.kept().map(|spare| &spare.claim);
        let lacks_one = |claim: &&Arc<PersistentVolumeClaim>| {
            !lineage::is_marked(&***claim, &*self.pool) || unrecorded_volume(claim).is_some()
        };
        claims.filter(lacks_one).cloned().collect()
    }
}

/// Writes on a spare what tells, after a restore, whose it is and which volume was filled.
pub(super) fn mark_spare(spare: &mut PersistentVolumeClaim, pool: &Pool) {
    lineage::mark(spare, pool);
    if let Some(volume) = unrecorded_volume(spare).map(String::from) {
        marks::set(spare, marks::FILLED_VOLUME, volume);
    }
}

/// A restored pool keeps the UID that it came with, or it would stop waiting for its spares.
pub(super) fn mark_pool(pool: &mut Pool) {
    if !lineage::has_one(pool) {
        let owner = pool.clone();
        lineage::mark(pool, &owner);
    }
}

fn unrecorded_volume(spare: &PersistentVolumeClaim) -> Option<&str> {
    let is_due = replica::is_filled(spare) && marks::get(spare, marks::FILLED_VOLUME).is_none();
    handover::volume_name(spare).filter(|_| is_due)
}
