use std::sync::Arc;

use k8s_openapi::{api::storage::v1::VolumeAttachment, jiff::Timestamp};
use windlass_api::pvpool::{Checkout, Pool};
use windlass_health::meta;
use windlass_runtime::{Events, Key, Manager, Next, Queue, View};

use super::{binder::Binder, dispatch::Dispatcher, nodes};
use crate::{
    checkout::CheckoutAction,
    checkout::CheckoutState,
    checkout::recorded_volume,
    error::Error,
    handover,
    inventory::{self, Inventory},
    lineage,
};

struct Checkouts {
    inventory: Inventory,
    events: Events,
    binder: Binder,
    dispatcher: Arc<Dispatcher>,
}

pub(super) fn mount(manager: &mut Manager, inventory: &Inventory, dispatcher: &Arc<Dispatcher>) {
    let queue = &dispatcher.checkouts.queue;
    follow_causes(queue, manager, inventory);
    let checkouts = Arc::new(Checkouts {
        inventory: inventory.clone(),
        events: manager.events(),
        binder: Binder::follow(&inventory.claims),
        dispatcher: dispatcher.clone(),
    });
    manager.add_controller("checkout", queue, move |key| {
        checkouts.clone().reconcile(key)
    });
}

/// Pushes a Checkout when it changes, or the claim, volume, pool, node or pod that it waits for.
fn follow_causes(queue: &Queue<Key>, manager: &mut Manager, inventory: &Inventory) {
    let keys =
        |checkouts: Vec<Arc<Checkout>>| checkouts.into_iter().map(|checkout| Key::of(&*checkout));
    queue.follow(&inventory.checkouts, |checkout| Some(Key::of(checkout)));

    let by_claim = inventory
        .checkouts
        .index(|checkout| Some(Key::beside(checkout, checkout.claim_name()).to_string()));
    let by_used_claim = by_claim.clone();
    queue.follow(&manager.cache_of(View::pods()), move |pod| {
        let mut used: Vec<_> = inventory::claims_in_use(pod)
            .flat_map(|claim| by_used_claim.get(&claim.to_string()))
            .collect();
        used.retain(|checkout| checkout.spec.ttl_seconds.is_some());
        keys(used)
    });
    queue.follow(&inventory.claims, move |claim| {
        let owner = meta::controller_of_kind::<Checkout>(claim)
            .map(|owner| Key::beside(claim, &owner.name));
        keys(by_claim.get(&Key::of(claim).to_string())).chain(owner)
    });

    let pending_by_volume = inventory.claims.index(|claim| {
        let names = handover::awaited_volume(claim)
            .map(|source| [source, handover::volume_name(claim).unwrap_or(source)]);
        names
            .into_iter()
            .flatten()
            .map(String::from)
            .collect::<Vec<_>>()
    });
    let takers_of = move |volume: Option<&str>| {
        let claims = volume.map(|name| pending_by_volume.get(name));
        claims
            .into_iter()
            .flatten()
            .filter_map(|claim| {
                meta::controller_of_kind::<Checkout>(&*claim)
                    .map(|owner| Key::beside(&*claim, &owner.name))
            })
            .collect::<Vec<_>>()
    };
    let look_up = takers_of.clone();
    queue.follow(&inventory.volumes, move |volume| {
        look_up(volume.metadata.name.as_deref())
    });
    let look_up = takers_of.clone();
    queue.follow(&manager.cache::<VolumeAttachment>(), move |attachment| {
        look_up(inventory::attached_volume(attachment).map(String::as_str))
    });
    // A hand-over that a backup caught halfway goes on once the spare is the pool's again.
    queue.follow(&inventory.claims, move |claim| {
        takers_of(handover::volume_name(claim).filter(|_| lineage::was_adopted(claim)))
    });

    let checkouts = inventory.checkouts.clone();
    nodes::follow(queue, manager, inventory, move || {
        let mut waiting = checkouts.all();
        waiting.retain(|checkout| {
            !checkout.spec.node_selector.is_empty()
                && !windlass_conditions::is_true(checkout.conditions(), Checkout::ACQUIRED)
        });
        keys(waiting).collect()
    });

    // A pool's status changes all the time. Only its coming and going, and its access modes, concern
    // every Checkout.
    let by_pool = inventory
        .checkouts
        .index(|checkout| Some(inventory::pool_key(checkout).to_string()));
    let queue = queue.clone();
    inventory.pools.on_change(move |before, after| {
        let life = |pool: Option<&Pool>| {
            pool.map(|pool| {
                let modes = pool.spec.template.spec.access_modes.clone();
                (
                    meta::uid(pool).to_owned(),
                    meta::is_terminating(pool),
                    modes,
                )
            })
        };
        if let Some(pool) = after.or(before).filter(|_| life(before) != life(after)) {
            keys(by_pool.get(&Key::of(pool).to_string())).for_each(|key| queue.push(key));
        }
    });
}

impl Checkouts {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next, Error> {
        let (inventory, refusals) = (&self.inventory, &self.dispatcher.checkouts.refusals);
        inventory.claims.settle(key.namespace.as_deref()).await?;
        let Some(checkout) = inventory.checkouts.get(&key) else {
            refusals.forget(&key);
            return Ok(Next::OnChange);
        };
        let claim = Key::beside(&*checkout, checkout.claim_name());
        if recorded_volume(&checkout).is_some() && inventory.claims.get(&claim).is_none() {
            inventory.claims.refresh(&claim).await?;
        }

        let recalled = refusals.recall(&*checkout);
        let mut state = CheckoutState::observe(&checkout, inventory);
        state.refusal.clone_from(&recalled.0);
        let (pool, uid) = (inventory::pool_key(&checkout), meta::uid(&*checkout));
        if state.needs_spare() {
            state.spare = self.dispatcher.offer_for(&pool, uid).await;
        }
        let mut plan = state.plan(Timestamp::now());
        if let Some(CheckoutAction::PromptBinder(claim)) = plan.action()
            && let Some(delay) = self.binder.hold_back(claim, Timestamp::now())
        {
            plan = plan.put_off(delay);
        }
        let outcome = plan.apply(inventory).await;

        let after = inventory.checkouts.get(&key);
        if plan.action() == Some(&CheckoutAction::Expire)
            && after.as_deref().is_none_or(meta::is_terminating)
        {
            let note = "deleted, because spec.ttlSeconds is over and no pod uses the claim";
            self.events.normal(&*checkout, "Expired", note);
        }

        match (&outcome, plan.action()) {
            (Ok(()), Some(CheckoutAction::CreateClaim(_))) => self
                .dispatcher
                .served(&pool, self.dispatcher.arrivals.get(uid)),
            _ if state.needs_spare() && state.spare.is_none() => {
                self.dispatcher.arrivals.keep_waiting(uid);
            }
            _ => {}
        }
        let outcome = outcome.map(|()| plan.recheck_after());
        self.dispatcher
            .conclude(refusals, &key, pool, recalled, outcome)
    }
}
