//! When each Checkout and claim was first seen waiting. Stored times are too coarse for that.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use parking_lot::Mutex;
use windlass_api::pvpool::Checkout;
use windlass_conditions::is_true;
use windlass_health::meta;

use crate::{inventory::Inventory, source};

#[derive(Clone, Default)]
pub(super) struct Arrivals(Arc<Mutex<Book>>);

#[derive(Default)]
struct Book {
    count: u64,
    by_uid: HashMap<String, Arrival>,
}

#[derive(Clone, Copy)]
pub(super) struct Arrival {
    /// Breaks ties in the queue.
    pub(super) number: u64,
    pub(super) at: Timestamp,
    /// Whether there was no spare for it at some time.
    pub(super) has_waited: bool,
}

impl Arrivals {
    pub(super) fn follow(inventory: &Inventory) -> Self {
        let arrivals = Self::default();
        let book = arrivals.0.clone();
        inventory.checkouts.on_change(move |before, after| {
            let waiting = after.filter(|after| !is_true(after.conditions(), Checkout::ACQUIRED));
            book.lock().note(before, waiting);
        });
        let book = arrivals.0.clone();
        inventory.claims.on_change(move |before, after| {
            let waiting = after.filter(|after| source::awaited_pool(after).is_some());
            let mut book = book.lock();
            // A claim that binds at first use asks for its volume once its pod has a node.
            if before.map(source::selected_node) == Some(None)
                && after.and_then(source::selected_node).is_some()
            {
                book.note(before, None);
            }
            book.note(before, waiting);
        });
        arrivals
    }

    pub(super) fn get(&self, uid: &str) -> Option<Arrival> {
        self.0.lock().by_uid.get(uid).copied()
    }

    /// Notes that there is no spare for it, and returns whether that is news.
    pub(super) fn keep_waiting(&self, uid: &str) -> bool {
        let by_uid = &mut self.0.lock().by_uid;
        (by_uid.get_mut(uid))
            .is_some_and(|arrival| !std::mem::replace(&mut arrival.has_waited, true))
    }
}

impl Book {
    fn note<K: Resource>(&mut self, before: Option<&K>, waiting: Option<&K>) {
        let (before, waiting) = (before.map(meta::uid), waiting.map(meta::uid));
        if let Some(gone) = before.filter(|_| before != waiting) {
            self.by_uid.remove(gone);
        }
        if let Some(uid) = waiting {
            self.count += 1;
            self.by_uid.entry(uid.into()).or_insert(Arrival {
                number: self.count,
                at: Timestamp::now(),
                has_waited: false,
            });
        }
    }
}
