//! Decides who gets which spare: the oldest goes to the longest-waiting Checkout that can use it.
//!
//! Offers live in memory, and only keep Checkouts from competing. What makes it impossible to give
//! a volume twice is the guarded swap.

use std::{collections::HashMap, ops::Range, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use windlass_api::pvpool::Checkout;
use windlass_health::meta;
use windlass_runtime::{Index, Key, Queue};

use super::refusals::SharedRefusals;
use crate::{
    checkout::CheckoutState,
    checkout::recorded_volume,
    inventory::{self, Inventory},
    pool::PoolState,
    replica::PoolReplica,
};

/// How many times as long as a round took the next one waits.
const REST: u32 = 9;
const LONGEST_REST: Duration = Duration::from_millis(500);

/// The spare on offer to each Checkout, by the Checkout's UID.
type Offers = HashMap<String, Key>;

pub(super) struct Dispatcher {
    inventory: Inventory,
    refusals: SharedRefusals,
    checkouts: Queue<Key>,
    unserved: Index<Checkout>,
    offers: Mutex<HashMap<Key, Offers>>,
    /// When each pool's last round ran.
    rounds: Mutex<HashMap<Key, Range<Instant>>>,
    arrivals: Arc<Mutex<Arrivals>>,
}

/// The order in which waiting Checkouts were seen. It breaks ties, since times are whole seconds.
#[derive(Default)]
struct Arrivals {
    next: u64,
    by_uid: HashMap<String, u64>,
}

impl Dispatcher {
    pub(super) fn new(
        inventory: &Inventory,
        refusals: &SharedRefusals,
        checkouts: &Queue<Key>,
    ) -> Self {
        let arrivals = Arc::new(Mutex::new(Arrivals::default()));
        let seen = arrivals.clone();
        inventory.checkouts.on_change(move |before, after| {
            let Arrivals { next, by_uid } = &mut *seen.lock();
            if let Some(gone) =
                before.filter(|before| after.map(meta::uid) != Some(meta::uid(*before)))
            {
                by_uid.remove(meta::uid(gone));
            }
            match after {
                Some(served)
                    if windlass_conditions::is_true(served.conditions(), Checkout::ACQUIRED) =>
                {
                    by_uid.remove(meta::uid(served));
                }
                Some(waiting) => {
                    *next += 1;
                    by_uid.entry(meta::uid(waiting).into()).or_insert(*next);
                }
                None => {}
            }
        });
        Self {
            inventory: inventory.clone(),
            refusals: refusals.clone(),
            checkouts: checkouts.clone(),
            unserved: inventory
                .checkouts
                .index(|checkout| awaited_pool(checkout).map(|pool| pool.to_string())),
            offers: Mutex::default(),
            rounds: Mutex::default(),
            arrivals,
        }
    }

    /// The spare that this Checkout may take, if it is its turn.
    pub(super) async fn offer_for(&self, checkout: &Checkout) -> Option<PoolReplica> {
        let key = inventory::pool_key(checkout);
        let standing = || {
            let spare = self
                .offers
                .lock()
                .get(&key)?
                .get(meta::uid(checkout))
                .cloned()?;
            let (pool, claim) = (
                self.inventory.pools.get(&key)?,
                self.inventory.claims.get(&spare)?,
            );
            Some(self.inventory.replica(&pool, claim)).filter(PoolReplica::is_available)
        };
        if let Some(spare) = standing() {
            return Some(spare);
        }
        self.dispatch_soon(&key).await;
        standing()
    }

    /// Returns after a round that began after the call. Callers share rounds.
    ///
    /// A round reads the whole pool. Resting after each keeps a burst in a large one from taking a core.
    pub(super) async fn dispatch_soon(&self, key: &Key) {
        let called = Instant::now();
        let rested = self
            .rounds
            .lock()
            .get(key)
            .map(|last| last.end + ((last.end - last.start) * REST).min(LONGEST_REST));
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

    /// Offers the pool's free spares, and wakes the Checkouts that get one.
    fn dispatch(&self, key: &Key) {
        let mut all_offers = self.offers.lock();
        let mut offers = all_offers.remove(key).unwrap_or_default();
        let Some(pool) = self.inventory.pools.get(key) else {
            return;
        };
        let unserved = self.unserved.get(&key.to_string());
        if unserved.is_empty()
            || PoolState::observe(&pool, &self.inventory)
                .available()
                .next()
                .is_none()
        {
            return;
        }
        // The Checkouts are read before the spares. A claim that appears in between then makes its
        // spare promised. The other way round, that spare would seem free.
        let waiting = self.in_order(&unserved);
        let state = PoolState::observe(&pool, &self.inventory);
        let spares: Vec<_> = state
            .available()
            .map(|spare| (Key::of(&*spare.claim), spare))
            .collect();

        let by_uid: HashMap<_, _> = waiting
            .iter()
            .map(|taker| (meta::uid(&*taker.checkout), taker))
            .collect();
        let mut free: HashMap<_, _> = spares.iter().map(|(key, spare)| (key, *spare)).collect();
        offers.retain(|uid, key| {
            let parties = by_uid.get(uid.as_str()).zip(free.get(&*key));
            parties.is_some_and(|(taker, spare)| taker.can_use(spare))
                && free.remove(&*key).is_some()
        });
        // Checkouts with the same selector and modes can use the same spares, so they share one pass over them.
        let mut passes = HashMap::new();
        for taker in &waiting {
            let checkout = &*taker.checkout;
            if offers.contains_key(meta::uid(checkout)) {
                continue;
            }
            let modes: Vec<_> = checkout
                .access_modes()
                .iter()
                .map(|mode| mode.as_str())
                .collect();
            let oldest = passes
                .entry((&checkout.spec.node_selector, modes))
                .or_insert_with(|| spares.iter())
                .find(|(key, spare)| free.contains_key(key) && taker.can_use(spare));
            if let Some((spare, _)) = oldest {
                free.remove(spare);
                offers.insert(meta::uid(checkout).into(), spare.clone());
                self.checkouts.push(Key::of(checkout));
            }
        }
        all_offers.insert(key.clone(), offers);
    }

    /// Those that lack only a spare, from the one that has waited longest.
    fn in_order(&self, checkouts: &[Arc<Checkout>]) -> Vec<CheckoutState> {
        let observe = |checkout| {
            let mut state = CheckoutState::observe(checkout, &self.inventory);
            state.refusal = self.refusals.recall(&*state.checkout).0;
            state
        };
        let mut waiting: Vec<_> = checkouts
            .iter()
            .map(observe)
            .filter(CheckoutState::needs_spare)
            .collect();
        let arrivals = self.arrivals.lock();
        let arrival = |checkout: &Checkout| {
            arrivals
                .by_uid
                .get(meta::uid(checkout))
                .copied()
                .unwrap_or(u64::MAX)
        };
        waiting
            .sort_by_cached_key(|state| (waiting_since(&state.checkout), arrival(&state.checkout)));
        waiting
    }
}

/// The pool of a Checkout that has no volume.
pub(super) fn awaited_pool(checkout: &Checkout) -> Option<Key> {
    recorded_volume(checkout)
        .is_none()
        .then(|| inventory::pool_key(checkout))
}

pub(super) fn waiting_since(checkout: &Checkout) -> Option<Timestamp> {
    let acquired = windlass_conditions::get(checkout.conditions(), Checkout::ACQUIRED);
    // The later of the two, so that a forged status can't make it older than it is.
    acquired
        .and_then(|acquired| acquired.last_transition_time.clone())
        .max(checkout.creation_timestamp())
        .map(|time| time.0)
}
