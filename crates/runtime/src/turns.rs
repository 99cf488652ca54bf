use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use tokio::sync::{Mutex, OwnedMutexGuard};

/// A lock for each key. A key that nobody holds or waits for takes no memory.
///
/// ```
/// # async fn example() {
/// let turns = windlass_runtime::Turns::new();
/// let web = turns.take("web").await;
/// let _database = turns.take("database").await;
/// drop(web);
/// let _web_again = turns.take("web").await;
/// # }
/// # futures::executor::block_on(example());
/// ```
#[derive(Debug)]
pub struct Turns<K>(parking_lot::Mutex<BTreeMap<K, Weak<Mutex<()>>>>);

impl<K: Ord> Turns<K> {
    /// No key is taken.
    pub const fn new() -> Self {
        Self(parking_lot::Mutex::new(BTreeMap::new()))
    }

    /// Waits until those who asked earlier have dropped their guards of this key.
    pub async fn take(&self, key: K) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.0.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(key, Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }
}

impl<K: Ord> Default for Turns<K> {
    fn default() -> Self {
        Self::new()
    }
}
