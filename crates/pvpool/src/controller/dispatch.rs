//! Decides who gets which spare: the oldest goes to the longest-waiting Checkout or claim that can use it.
//!
//! Offers live in memory, and only keep waiters from competing. What makes it impossible to give
//! a volume twice is the guarded swap.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    ops::Range,
    sync::Arc,
    time::Duration,
};

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use windlass_api::pvpool::Checkout;
use windlass_runtime::{Index, Key, Manager, Next, Queue, Rest};

use super::{
    arrivals::{Arrival, Arrivals},
    refusals::{Circumstances, SharedRefusals},
    spares,
    traffic::Traffic,
};
use crate::{
    checkout::CheckoutState,
    draw::DrawState,
    error::Error,
    inventory::Inventory,
    pool::PoolState,
    refusal::Refusal,
    replica::PoolReplica,
    source,
    waiter::{self, Asker, Waiter},
};

const REST: Rest = Rest {
    above: Duration::ZERO,
    times: 9,
    longest: Duration::from_millis(500),
};

/// The spare on offer to each waiter, by the waiter's UID.
type Offers = HashMap<String, Key>;

pub(super) struct Dispatcher {
    pub(super) checkouts: Line<Checkout>,
    pub(super) claims: Line<PersistentVolumeClaim>,
    pub(super) arrivals: Arrivals,
    pub(super) traffic: Traffic,
    inventory: Inventory,
    pools: Queue<Key>,
    offers: Mutex<HashMap<Key, Offers>>,
    /// When each pool's last round ran.
    rounds: Mutex<HashMap<Key, Range<Instant>>>,
}

/// The waiters of one kind, and what it shares with their reconciler.
pub(super) struct Line<K: kube::Resource> {
    pub(super) queue: Queue<Key>,
    pub(super) refusals: SharedRefusals,
    /// Those without a volume, by their pool.
    pub(super) unserved: Index<K>,
}

impl<K: kube::Resource> Line<K> {
    fn new(manager: &mut Manager, unserved: Index<K>) -> Self {
        let queue = Queue::new();
        Self {
            refusals: SharedRefusals::new(manager, &queue),
            queue,
            unserved,
        }
    }
}

impl Dispatcher {
    pub(super) fn mount(manager: &mut Manager, inventory: &Inventory) -> Arc<Self> {
        let as_term = |pool: Option<Key>| pool.map(|pool| pool.to_string());
        let checkouts = (inventory.checkouts).index(move |one| as_term(spares::awaited_pool(one)));
        let claims = (inventory.claims).index(move |one| as_term(source::awaited_pool(one)));
        let dispatcher = Arc::new(Self {
            arrivals: Arrivals::follow(inventory),
            traffic: Traffic::follow(inventory),
            checkouts: Line::new(manager, checkouts),
            claims: Line::new(manager, claims),
            inventory: inventory.clone(),
            pools: Queue::new(),
            offers: Mutex::default(),
            rounds: Mutex::default(),
        });
        spares::follow(&dispatcher.pools, manager, inventory);
        let shared = dispatcher.clone();
        manager.add_controller("dispatch", &dispatcher.pools, move |pool| {
            let dispatcher = shared.clone();
            async move {
                dispatcher.dispatch_soon(&pool).await;
                Ok::<_, Infallible>(Next::OnChange)
            }
        });
        dispatcher
    }

    /// The spare of that pool which the waiter with this UID may take, if it is its turn.
    pub(super) async fn offer_for(&self, key: &Key, uid: &str) -> Option<PoolReplica> {
        let standing = || {
            let spare = self.offers.lock().get(key)?.get(uid).cloned()?;
            let (pool, claim) = (
                self.inventory.pools.get(key)?,
                self.inventory.claims.get(&spare)?,
            );
            Some(self.inventory.replica(&pool, claim)).filter(PoolReplica::is_available)
        };
        if let Some(spare) = standing() {
            return Some(spare);
        }
        self.dispatch_soon(key).await;
        standing()
    }

    /// Notes that a waiter has taken its offer.
    pub(super) fn served(&self, pool: &Key, arrival: Option<Arrival>) {
        if let Some((pool, arrival)) = self.inventory.pools.get(pool).zip(arrival) {
            self.traffic.count(&pool, arrival);
        }
    }

    /// Takes in the outcome of a waiter's apply. If that was refused, its spare goes to the next in line.
    pub(super) fn conclude(
        &self,
        refusals: &SharedRefusals,
        waiter: &Key,
        pool: Key,
        recalled: (Option<Refusal>, Circumstances),
        outcome: Result<Option<Duration>, Error>,
    ) -> Result<Next, Error> {
        let was_refused = matches!(outcome, Err(Error::Refused { .. }));
        let next = refusals.conclude(waiter, recalled, outcome);
        if was_refused {
            self.pools.push(pool);
        }
        next
    }

    /// Returns after a round that began after the call. Callers share rounds.
    ///
    /// A round reads the whole pool. Resting after each keeps a burst in a large one from taking a core.
    async fn dispatch_soon(&self, key: &Key) {
        let called = Instant::now();
        let rested = self
            .rounds
            .lock()
            .get(key)
            .and_then(|last| Some(last.end + REST.after(last.end - last.start)?));
        // A timer takes a millisecond or two, which a small pool's checkout would notice.
        if let Some(rested) = rested.filter(|&rested| rested > called + Duration::from_millis(5)) {
            sleep_until(rested).await;
        }
        let mut rounds = self.rounds.lock();
        if rounds.get(key).is_none_or(|last| last.start <= called) {
            let start = Instant::now();
            self.dispatch(key);
            rounds.insert(key.clone(), start..Instant::now());
        }
        if self.inventory.pools.get(key).is_none() {
            rounds.remove(key);
        }
    }

    /// Offers the pool's free spares, and wakes the waiters that get one.
    fn dispatch(&self, key: &Key) {
        let mut all_offers = self.offers.lock();
        let mut offers = all_offers.remove(key).unwrap_or_default();
        let Some(pool) = self.inventory.pools.get(key) else {
            return;
        };
        let term = key.to_string();
        let has_waiter = self.checkouts.unserved.any(&term, |_| true)
            || self.claims.unserved.any(&term, |_| true);
        if !has_waiter
            || PoolState::observe(&pool, &self.inventory)
                .available()
                .next()
                .is_none()
        {
            return;
        }
        // The waiters are read before the spares. One that takes its offer in between then makes its
        // spare promised or taken. The other way round, that spare would seem free.
        let waiters = self.waiters(key);
        let state = PoolState::observe(&pool, &self.inventory);

        let by_uid: HashMap<_, _> = waiters
            .iter()
            .map(|waiter| (waiter.uid(), waiter))
            .collect();
        let by_key: HashMap<_, _> = state
            .available()
            .map(|spare| (Key::of(&*spare.claim), spare))
            .collect();
        offers.retain(|uid, key| {
            let parties = by_uid.get(uid.as_str()).zip(by_key.get(key));
            parties.is_some_and(|(waiter, spare)| waiter.can_use(spare))
        });
        let offered: HashSet<_> = offers.values().map(|spare| spare.name.as_str()).collect();
        let mut free = state
            .available()
            .filter(|spare| !offered.contains(spare.name()))
            .collect();
        let mut unoffered = waiters
            .iter()
            .filter(|waiter| !offers.contains_key(waiter.uid()))
            .collect();
        for (waiter, spare) in waiter::pair(&mut unoffered, &mut free, Waiter::can_use) {
            offers.insert(waiter.uid().into(), Key::of(&*spare.claim));
            match &waiter.asker {
                Asker::Checkout(checkout) => self.checkouts.queue.push(Key::of(&**checkout)),
                Asker::Claim(claim) => self.claims.queue.push(Key::of(&**claim)),
            }
        }
        all_offers.insert(key.clone(), offers);
    }

    /// Those that lack only a spare of the pool, from the one that has waited longest.
    pub(super) fn waiters(&self, pool: &Key) -> Vec<Waiter> {
        let term = pool.to_string();
        let checkouts = self
            .checkouts
            .unserved
            .get(&term)
            .into_iter()
            .filter_map(|checkout| {
                let mut state = CheckoutState::observe(&checkout, &self.inventory);
                state.refusal = self.checkouts.refusals.recall(&*checkout).0;
                state.waiter()
            });
        let claims = self
            .claims
            .unserved
            .get(&term)
            .into_iter()
            .filter_map(|claim| {
                let mut state = DrawState::observe(&claim, &self.inventory);
                state.refusal = self.claims.refusals.recall(&*claim).0;
                state.waiter()
            });
        let mut waiters: Vec<_> = checkouts.chain(claims).collect();
        waiters.sort_by_cached_key(|waiter| {
            let arrival = self.arrivals.get(waiter.uid());
            (
                waiter.since(),
                arrival.map_or(u64::MAX, |arrival| arrival.number),
            )
        });
        waiters
    }
}
