use std::{sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1::PersistentVolumeClaim, jiff::Timestamp};
use kube::ResourceExt;
use windlass_api::pvpool::Pool;
use windlass_health::meta;
use windlass_runtime::{Key, Manager, Next, Queue, View};

use super::{nodes, refusals::SharedRefusals};
use crate::{
    error::Error,
    handover,
    inventory::{self, Inventory},
    lineage,
    pool::PoolState,
};

/// How long a pool gathers changes of its spares. A status for each would double the writes of a
/// fill, and a refill that starts at once would slow the hand-over that caused it.
const GATHER: Duration = Duration::from_millis(100);

struct Pools {
    inventory: Inventory,
    refusals: SharedRefusals,
    default_init_image: String,
}

pub(super) fn mount(manager: &mut Manager, inventory: &Inventory, default_init_image: String) {
    let queue = Queue::new();
    follow_spares(&queue.delayed(GATHER), manager, inventory);
    let at_once = queue.clone();
    inventory.pools.on_change(move |before, after| {
        let intent = |pool: &Pool| {
            (
                pool.uid(),
                pool.metadata.generation,
                pool.finalizers().len(),
            )
        };
        if let Some(pool) = after.filter(|after| before.map(intent) != Some(intent(after))) {
            at_once.push(Key::of(pool));
        }
    });
    let pools = inventory.pools.clone();
    queue.follow(&inventory.classes, move |_| {
        pools.all().into_iter().map(|pool| Key::of(&*pool))
    });

    let refusals = SharedRefusals::new(manager, &queue);
    let pools = Arc::new(Pools {
        inventory: inventory.clone(),
        refusals,
        default_init_image,
    });
    manager.add_controller("pool", &queue, move |key| pools.clone().reconcile(key));
}

/// Pushes a pool whenever it changes, or anything that the state of one of its spares rests on.
pub(super) fn follow_spares(queue: &Queue<Key>, manager: &mut Manager, inventory: &Inventory) {
    let pool_of_spare = {
        let claims = inventory.claims.clone();
        move |spare: Option<Key>| pool_of(&*claims.get(&spare?)?)
    };
    queue.follow(&inventory.pools, |pool| Some(Key::of(pool)));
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

impl Pools {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next, Error> {
        let inventory = &self.inventory;
        inventory.claims.settle(key.namespace.as_deref()).await?;
        inventory.jobs.settle(key.namespace.as_deref()).await?;
        let Some(pool) = inventory.pools.get(&key) else {
            self.refusals.forget(&key);
            return Ok(Next::OnChange);
        };
        let recalled = self.refusals.recall(&*pool);
        let plan = PoolState::observe(&pool, inventory)
            .with_refusal(recalled.0.clone())
            .with_default_init_image(&self.default_init_image)
            .plan(Timestamp::now(), &mut rand::rng());
        let outcome = plan.apply(inventory).await;

        self.refusals
            .conclude(&key, recalled, outcome.map(|()| plan.recheck_after()))
    }
}
