//! What the pools hold, and how long Checkouts wait.

use std::{collections::HashMap, time::Duration};

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;
use windlass_api::pvpool::{Checkout, Pool};
use windlass_conditions::is_true;
use windlass_health::meta;
use windlass_runtime::{Key, Manager};

use super::dispatch::waiting_since;
use crate::inventory::Inventory;

pub(super) fn mount(manager: &mut Manager, inventory: &Inventory) {
    manager.report_readiness("Pool", Pool::conditions);
    manager.report_readiness("Checkout", Checkout::conditions);
    let metrics = manager.metrics().clone();

    let pools = inventory.pools.clone();
    let help = "Spares of all pools";
    manager.keep(metrics.gauge("windlass_spares", help, ["state"], move || {
        let all = pools.all();
        let counts = all.iter().map(|pool| spares(pool)).chain([[0; 3]]);
        counts
            .flat_map(|counts| {
                [["desired"], ["available"], ["initializing"]]
                    .into_iter()
                    .zip(counts)
            })
            .map(|(state, count)| (state, f64::from(count)))
            .collect::<Vec<_>>()
    }));

    let latency = metrics.histogram(
        "windlass_checkout_duration_seconds",
        "Time from when a Checkout began to wait until its claim was bound",
        [],
    );
    let waits = Mutex::new(HashMap::<Key, Wait>::new());
    inventory.checkouts.on_change(move |before, after| {
        let Some(key) = after.or(before).map(Key::of) else {
            return;
        };
        let mut waits = waits.lock();
        let known = waits.remove(&key);
        let Some(checkout) = after else { return };
        let known = known.filter(|wait| wait.uid == meta::uid(checkout));
        if !is_true(checkout.conditions(), Checkout::ACQUIRED) {
            waits.insert(key, known.unwrap_or_else(|| Wait::of(checkout)));
        } else if let Some(wait) = known {
            latency.observe([], wait.before + wait.first_seen.elapsed());
        }
    });
}

fn spares(pool: &Pool) -> [u32; 3] {
    let status = pool.status.as_ref();
    let (all, available) = status.map_or((0, 0), |s| (s.replicas, s.available_replicas));
    [pool.spec.replicas, available, all.saturating_sub(available)]
}

struct Wait {
    uid: String,
    first_seen: Instant,
    /// How long it had surely waited by then, as under an earlier leader.
    before: Duration,
}

impl Wait {
    fn of(checkout: &Checkout) -> Self {
        let age = waiting_since(checkout).map(|since| Timestamp::now().duration_since(since));
        let age: Duration = age.and_then(|age| age.try_into().ok()).unwrap_or_default();
        Self {
            uid: meta::uid(checkout).into(),
            first_seen: Instant::now(),
            // Stored times are cut to whole seconds.
            before: age.saturating_sub(Duration::from_secs(1)),
        }
    }
}
