use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use windlass_api::pvpool::Pool;
use windlass_health::meta;
use windlass_runtime::{Events, Key, Manager, Next};

use super::{dispatch::Dispatcher, nodes};
use crate::{
    draw::{DrawAction, DrawState},
    error::Error,
    inventory::{self, Inventory},
    source,
};

struct Draws {
    inventory: Inventory,
    events: Events,
    dispatcher: Arc<Dispatcher>,
}

pub(super) fn mount(manager: &mut Manager, inventory: &Inventory, dispatcher: &Arc<Dispatcher>) {
    follow_causes(dispatcher, manager, inventory);
    let draws = Arc::new(Draws {
        inventory: inventory.clone(),
        events: manager.events(),
        dispatcher: dispatcher.clone(),
    });
    manager.add_controller("draw", &dispatcher.claims.queue, move |key| {
        draws.clone().reconcile(key)
    });
}

/// Pushes a claim that names a pool when it changes, or its volume, its pool's spec, a class or a node.
fn follow_causes(dispatcher: &Dispatcher, manager: &mut Manager, inventory: &Inventory) {
    let queue = &dispatcher.claims.queue;
    let key = |claim: &PersistentVolumeClaim| source::reference(claim).map(|_| Key::of(claim));
    queue.follow(&inventory.claims, key);
    let claims = inventory.claims.clone();
    queue.follow(&inventory.volumes, move |volume| {
        let named = inventory::claims_named_by(volume);
        named
            .filter_map(|claim| key(&*claims.get(&claim)?))
            .collect::<Vec<_>>()
    });

    let unserved =
        (inventory.claims).index(|claim| source::awaited_pool(claim).map(|_| String::new()));
    let all_unserved = move || {
        unserved
            .get("")
            .iter()
            .map(|claim| Key::of(&**claim))
            .collect::<Vec<_>>()
    };
    nodes::follow(queue, manager, inventory, all_unserved.clone());
    queue.follow(&inventory.classes, move |_| all_unserved());

    let (queue, by_pool) = (queue.clone(), dispatcher.claims.unserved.clone());
    inventory.pools.on_change(move |before, after| {
        let intent = |pool: &Pool| {
            (
                pool.uid(),
                pool.metadata.generation,
                meta::is_terminating(pool),
            )
        };
        if let Some(pool) = after
            .or(before)
            .filter(|_| before.map(intent) != after.map(intent))
        {
            for claim in by_pool.get(&Key::of(pool).to_string()) {
                queue.push(Key::of(&*claim));
            }
        }
    });
}

impl Draws {
    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next, Error> {
        let (inventory, dispatcher) = (&self.inventory, &*self.dispatcher);
        let refusals = &dispatcher.claims.refusals;
        let found = inventory.claims.get(&key);
        let Some((pool, claim)) = found.as_deref().and_then(source::pool).zip(found) else {
            refusals.forget(&key);
            return Ok(Next::OnChange);
        };
        let uid = meta::uid(&*claim);
        let recalled = refusals.recall(&*claim);
        let mut state = DrawState::observe(&claim, inventory);
        state.refusal.clone_from(&recalled.0);
        if state.waiter().is_some() {
            state.spare = dispatcher.offer_for(&pool, uid).await;
            if state.spare.is_none() && dispatcher.arrivals.keep_waiting(uid) {
                let place = state
                    .node
                    .as_ref()
                    .map(|node| format!(" that node {} can mount", node.name_any()));
                let note = format!(
                    "waiting for a spare of pool {pool}{}",
                    place.unwrap_or_default()
                );
                self.events.normal(&*claim, "NotAvailable", &note);
            }
        }
        let plan = state.plan();
        // Read first: the binder can be so quick that the claim's arrival is forgotten by the answer.
        let arrival = dispatcher.arrivals.get(uid);
        let outcome = plan.apply(inventory).await;
        match plan.action().filter(|_| outcome.is_ok()) {
            Some(DrawAction::MoveVolume(volume)) => {
                dispatcher.served(&pool, arrival);
                let note = format!("took volume {} from pool {pool}", volume.name_any());
                self.events.normal(&*claim, "Drawn", &note);
            }
            Some(DrawAction::Warn { reason, message }) => {
                self.events.warning(&*claim, reason, message);
            }
            Some(DrawAction::Reschedule) => {
                let note = "the selected node is gone; the scheduler is asked to choose again";
                self.events.warning(&*claim, "Rescheduled", note);
            }
            _ => {}
        }
        dispatcher.conclude(refusals, &key, pool, recalled, outcome.map(|()| None))
    }
}
