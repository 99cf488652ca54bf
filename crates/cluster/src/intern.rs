//! Shares equal values, so that the replicas of a workload cost little more than their names.

use std::{borrow::Borrow, collections::HashSet, hash::Hash, sync::Arc};

const MIN_SWEEP: usize = 256;

#[derive(Debug)]
pub(crate) struct Interner<T: ?Sized> {
    values: HashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T: ?Sized + Eq + Hash> Interner<T> {
    pub(crate) fn share(&mut self, value: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
        if let Some(shared) = self.values.get(value.borrow()) {
            return shared.clone();
        }
        // Sweeping at each doubling bounds both the garbage and the cost of finding it.
        if self.values.len() >= self.sweep_at {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.sweep_at = MIN_SWEEP.max(2 * self.values.len());
        }
        let shared: Arc<T> = value.into();
        self.values.insert(shared.clone());
        shared
    }
}

impl<T: ?Sized> Default for Interner<T> {
    fn default() -> Self {
        Self {
            values: HashSet::new(),
            sweep_at: MIN_SWEEP,
        }
    }
}

/// A copy starts empty: two interners that held one value would each think it still in use.
impl<T: ?Sized> Clone for Interner<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// What is shared is no part of a ledger's value.
impl<T: ?Sized> PartialEq for Interner<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn churn_leaves_bounded_garbage_and_keeps_what_is_used() {
        let mut interner = Interner::<str>::default();
        let kept = interner.share("kept");
        for n in 0..10_000 {
            interner.share(n.to_string().as_str());
        }
        assert!(interner.values.len() <= MIN_SWEEP);
        assert!(Arc::ptr_eq(&kept, &interner.share("kept")));
    }
}
