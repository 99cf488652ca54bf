use std::{sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1::PersistentVolumeClaim, jiff::Timestamp};
use kube::ResourceExt;
use windlass_api::pvpool::Pool;
use windlass_runtime::{Index, Key, Manager, Next, Queue};

use super::{dispatch::Dispatcher, refusals::SharedRefusals, spares};
use crate::{
    error::Error,
    handover::awaited_volume,
    inventory::{Inventory, pool_key},
    pool::PoolState,
};

/// How long a pool gathers changes of its spares. A status for each would double the writes of a
/// fill, and a refill that starts at once would slow the hand-over that caused it.
const GATHER: Duration = Duration::from_millis(100);

struct Pools {
    inventory: Inventory,
    refusals: SharedRefusals,
    dispatcher: Arc<Dispatcher>,
    /// The Checkouts' claims that aren't bound yet, under the empty term.
    handed_over: Index<PersistentVolumeClaim>,
    default_init_image: String,
}

pub(super) fn mount(
    manager: &mut Manager,
    inventory: &Inventory,
    dispatcher: &Arc<Dispatcher>,
    default_init_image: String,
) {
    let queue = Queue::new();
    spares::follow(&queue.delayed(GATHER), manager, inventory);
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
        handed_over: (inventory.claims).index(|claim| awaited_volume(claim).map(|_| String::new())),
        dispatcher: dispatcher.clone(),
        default_init_image,
    });
    manager.add_controller("pool", &queue, move |key| pools.clone().reconcile(key));
}

impl Pools {
    /// When the claims were made that the pool's Checkouts wait to have bound.
    fn pending_claims(&self, pool: &Key) -> Vec<Timestamp> {
        let claims = self.handed_over.get("").into_iter().filter(|claim| {
            let checkout = self.inventory.checkout_of(claim);
            checkout.is_some_and(|checkout| pool_key(&checkout) == *pool)
        });
        claims
            .filter_map(|claim| Some(claim.creation_timestamp()?.0))
            .collect()
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next, Error> {
        let inventory = &self.inventory;
        inventory.claims.settle(key.namespace.as_deref()).await?;
        inventory.jobs.settle(key.namespace.as_deref()).await?;
        let Some(pool) = inventory.pools.get(&key) else {
            self.refusals.forget(&key);
            return Ok(Next::OnChange);
        };
        let recalled = self.refusals.recall(&*pool);
        // The spares are read first. One that is taken in between then seems to be there without its
        // waiter, until the next plan. The other way round, a spare too many would be made.
        let plan = PoolState::observe(&pool, inventory)
            .with_waiters(self.dispatcher.waiters(&key))
            .with_demand(self.dispatcher.traffic.demand(&key))
            .with_pending_claims(self.pending_claims(&key))
            .with_refusal(recalled.0.clone())
            .with_default_init_image(&self.default_init_image)
            .plan(Timestamp::now(), &mut rand::rng());
        let outcome = plan.apply(inventory).await;

        self.refusals
            .conclude(&key, recalled, outcome.map(|()| plan.recheck_after()))
    }
}
