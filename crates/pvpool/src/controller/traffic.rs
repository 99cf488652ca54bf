//! What each pool has served and filled since the operator started.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use parking_lot::Mutex;
use tokio::time::Instant;
use windlass_api::pvpool::Pool;
use windlass_health::meta;
use windlass_runtime::Key;

use super::arrivals::Arrival;
use crate::{demand::Demand, handover, inventory::Inventory, marks};

#[derive(Clone, Default)]
pub(super) struct Traffic(Arc<Mutex<HashMap<Key, Record>>>);

#[derive(Default)]
pub(super) struct Record {
    pub(super) demand: Demand,
    pub(super) served_at_once: u32,
    pub(super) served_after_waiting: u32,
    /// When each spare that is being filled was made, by its UID.
    filling: HashMap<String, Instant>,
}

impl Traffic {
    pub(super) fn follow(inventory: &Inventory) -> Self {
        let traffic = Self::default();
        let records = traffic.0.clone();
        inventory.pools.on_change(move |before, after| {
            let mut records = records.lock();
            if let Some(gone) =
                before.filter(|before| after.map(meta::uid) != Some(meta::uid(*before)))
            {
                records.remove(&Key::of(gone));
            }
            if let Some(pool) = after {
                records.entry(Key::of(pool)).or_default();
            }
        });
        let timing = traffic.clone();
        (inventory.claims).on_change(move |before, after| timing.time_fill(before, after));
        traffic
    }

    fn time_fill(
        &self,
        before: Option<&PersistentVolumeClaim>,
        after: Option<&PersistentVolumeClaim>,
    ) {
        let Some(spare) = after.or(before) else {
            return;
        };
        let Some(pool) = meta::controller_of_kind::<Pool>(spare) else {
            return;
        };
        let mut records = self.0.lock();
        let Some(record) = records.get_mut(&Key::beside(spare, &pool.name)) else {
            return;
        };
        let uid = meta::uid(spare);
        if after.is_none() || marks::get(spare, marks::PHASE) == Some(marks::AVAILABLE) {
            if let Some(start) = record.filling.remove(uid).filter(|_| after.is_some()) {
                record.demand.record_fill(start.elapsed());
            }
        } else if before.is_none() && handover::volume_name(spare).is_none() {
            record
                .filling
                .entry(uid.into())
                .or_insert_with(Instant::now);
        }
    }

    pub(super) fn count(&self, pool: &Pool, served: Arrival) {
        let mut records = self.0.lock();
        let Some(record) = records.get_mut(&Key::of(pool)) else {
            return;
        };
        let count = if served.has_waited {
            &mut record.served_after_waiting
        } else {
            &mut record.served_at_once
        };
        *count = count.wrapping_add(1);
        if pool.spec.max_replicas.is_some() {
            record.demand.record_request(served.at);
        }
    }

    pub(super) fn read<T>(&self, pool: &Key, read: impl FnOnce(&Record) -> T) -> Option<T> {
        self.0.lock().get(pool).map(read)
    }

    pub(super) fn demand(&self, pool: &Key) -> Demand {
        (self.read(pool, |record| record.demand.clone())).unwrap_or_default()
    }
}
