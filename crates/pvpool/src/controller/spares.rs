use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use windlass_api::pvpool::{Checkout, Pool};
use windlass_health::meta;
use windlass_runtime::{Key, Manager, Queue, View};

use super::nodes;
use crate::{
    checkout::recorded_volume,
    handover,
    inventory::{self, Inventory},
    lineage, source,
};

/// Pushes a pool whenever it changes, or one of its waiters, or anything that the state of a spare rests on.
pub(super) fn follow(queue: &Queue<Key>, manager: &mut Manager, inventory: &Inventory) {
    let pool_of_spare = {
        let claims = inventory.claims.clone();
        move |spare: Option<Key>| pool_of(&*claims.get(&spare?)?)
    };
    queue.follow(&inventory.pools, |pool| Some(Key::of(pool)));
    queue.follow(&inventory.checkouts, awaited_pool);
    queue.follow(&inventory.claims, source::awaited_pool);
    let pools = inventory.pools.clone();
    nodes::follow(queue, manager, inventory, move || {
        pools.all().iter().map(|pool| Key::of(&**pool)).collect()
    });
    let look_up = pool_of_spare.clone();
    queue.follow(&inventory.volumes, move |volume| {
        look_up(inventory::claim_key(volume))
    });
    let look_up = pool_of_spare.clone();
    queue.follow(&inventory.jobs, move |job| look_up(Some(Key::of(job))));
    let look_up = pool_of_spare.clone();
    queue.follow(&manager.cache_of(View::pods()), move |pod| {
        look_up(inventory::init_job_of(pod))
    });

    let volumes = inventory.volumes.clone();
    queue.follow(&inventory.claims, move |claim| match pool_of(claim) {
        Some(pool) => Some(pool),
        // A Checkout's pending claim makes a spare promised.
        None => pool_of_spare(inventory::claim_key(
            &*volumes.get(&Key::cluster(handover::awaited_volume(claim)?))?,
        )),
    });
}

/// The pool that controls the claim, or that did before a restore from backup.
fn pool_of(claim: &PersistentVolumeClaim) -> Option<Key> {
    let name = match meta::controller_of_kind::<Pool>(claim) {
        Some(pool) => &pool.name,
        None => lineage::owner_name::<Pool>(claim)?,
    };
    Some(Key::beside(claim, name))
}

/// The pool of a Checkout that has no volume.
pub(super) fn awaited_pool(checkout: &Checkout) -> Option<Key> {
    recorded_volume(checkout)
        .is_none()
        .then(|| inventory::pool_key(checkout))
}
