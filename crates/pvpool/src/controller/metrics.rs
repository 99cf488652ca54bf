//! What the pools hold, and how long Checkouts wait.

use std::{collections::HashMap, time::Duration};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::Instant;
use windlass_api::pvpool::{Checkout, Pool};
use windlass_conditions::is_true;
use windlass_health::meta;
use windlass_runtime::{Key, Manager, metrics::Trend};

use super::traffic::Traffic;
use crate::{inventory::Inventory, waiter::waiting_since};

const STATES: [[&str; 1]; 3] = [["desired"], ["available"], ["initializing"]];

pub(super) fn mount(manager: &mut Manager, inventory: &Inventory, traffic: &Traffic) {
    by_pool(manager, inventory, traffic);
    manager.report_states("Pool", Pool::conditions);
    manager.report_readiness("Pool", Pool::conditions);
    manager.report_readiness("Checkout", Checkout::conditions);
    let metrics = manager.metrics().clone();

    let pools = inventory.pools.clone();
    let help = "Spares of all pools";
    manager.keep(metrics.gauge("windlass_spares", help, ["state"], move || {
        let all = pools.all();
        let counts = all.iter().map(|pool| spares(pool)).chain([[0; 3]]);
        counts
            .flat_map(|counts| STATES.into_iter().zip(counts))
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

fn by_pool(manager: &mut Manager, inventory: &Inventory, traffic: &Traffic) {
    let mut report = Reporter { manager, inventory };
    let help = "Spares of a pool";
    report.each(
        "windlass_pool_spares",
        help,
        Trend::Varying,
        ["state"],
        |pool| {
            STATES
                .into_iter()
                .zip(spares(pool).map(f64::from))
                .collect()
        },
    );
    let help = "Claims and Checkouts that wait for a spare of a pool";
    report.each("windlass_pool_waiters", help, Trend::Varying, [], |pool| {
        vec![([], pool.status.as_ref().map_or(0, |s| s.waiting).into())]
    });
    let (help, records) = (
        "Mean time that a pool's last 16 spares took to fill",
        traffic.clone(),
    );
    report.each(
        "windlass_pool_fill_seconds",
        help,
        Trend::Varying,
        [],
        move |pool| {
            let time = records.read(&Key::of(pool), |record| record.demand.fill_time());
            Vec::from_iter(time.flatten().map(|time| ([], time.as_secs_f64())))
        },
    );
    let (help, records) = ("Spares that a pool handed over", traffic.clone());
    report.each(
        "windlass_pool_served",
        help,
        Trend::Rising,
        ["waited"],
        move |pool| {
            let counts = records.read(&Key::of(pool), |r| {
                [r.served_at_once, r.served_after_waiting]
            });
            let counts = counts.unwrap_or_default().map(f64::from);
            [["false"], ["true"]].into_iter().zip(counts).collect()
        },
    );
}

struct Reporter<'a> {
    manager: &'a mut Manager,
    inventory: &'a Inventory,
}

impl Reporter<'_> {
    /// A metric by pool. The oldest pools come first, so that a flood of new ones displaces none.
    fn each<const N: usize>(
        &mut self,
        name: &'static str,
        help: &'static str,
        trend: Trend,
        labels: [&'static str; N],
        series: impl Fn(&Pool) -> Vec<([&'static str; N], f64)> + Send + Sync + 'static,
    ) {
        let pools = self.inventory.pools.clone();
        let read = move || {
            let mut all = pools.all();
            all.sort_by_cached_key(|pool| (pool.creation_timestamp(), Key::of(&**pool)));
            let named = all.iter().flat_map(|pool| {
                (series(pool).into_iter())
                    .map(|(values, amount)| (Key::of(&**pool), values, amount))
            });
            named.collect::<Vec<_>>()
        };
        let gauge = (self.manager.metrics()).by_object(name, help, trend, labels, read);
        self.manager.keep(gauge);
    }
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
