use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Key;

/// A resource that is overdue by this much has been deleted, and isn't merely waiting in a queue.
const PATIENCE: Duration = Duration::from_mins(10);

/// Holds back a status that only reports progress, until that progress slows down.
///
/// Each write of a status costs the server in proportion to the whole resource. Never hold back one
/// that records a decision or a failure.
///
/// ```
/// use std::time::Duration;
///
/// use windlass_runtime::{Key, Lulls};
///
/// let lulls = Lulls::new(Duration::from_secs(1), Duration::from_secs(10));
/// let key = Key::namespaced("shop", "web");
/// // Return `Next::After(delay)`, and ask again then.
/// assert!(lulls.delay(&key, "3 of 9 are ready").is_some());
/// // After each write, whether it was held back or not:
/// lulls.settle(&key);
/// ```
#[derive(Debug)]
pub struct Lulls {
    lull: Duration,
    longest: Duration,
    /// The resources whose status is behind. Forgetting one only delays its next write.
    behind: Mutex<HashMap<Key, Pending>>,
}

#[derive(Debug)]
struct Pending {
    message: String,
    /// When that message was first due.
    since: Instant,
    /// When the status fell behind.
    behind_since: Instant,
}

impl Lulls {
    /// A message is written once it has been true for `lull`, or the status has been behind for `longest`.
    pub fn new(lull: Duration, longest: Duration) -> Self {
        Self {
            lull,
            longest,
            behind: Mutex::default(),
        }
    }

    /// How long a status with this message can still wait. `None` means that it is to be written.
    pub fn delay(&self, key: &Key, message: &str) -> Option<Duration> {
        let (mut all, now) = (self.behind.lock(), Instant::now());
        let earlier = all.remove(key);
        all.retain(|_, pending| now < pending.behind_since + self.longest + PATIENCE);
        let pending = Pending {
            behind_since: earlier.as_ref().map_or(now, |own| own.behind_since),
            since: (earlier.filter(|own| own.message == message)).map_or(now, |own| own.since),
            message: message.into(),
        };
        let due = (pending.since + self.lull).min(pending.behind_since + self.longest);
        all.insert(key.clone(), pending);
        due.checked_duration_since(now)
            .filter(|left| !left.is_zero())
    }

    /// Notes that the status is written. Until then an overdue one stays so, and a write that fails is
    /// left to the queue's backoff.
    pub fn settle(&self, key: &Key) {
        self.behind.lock().remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which a status is written, if it is due each second with these messages.
    async fn writes(messages: impl Iterator<Item = u8>) -> Vec<usize> {
        let lulls = Lulls::new(Duration::from_millis(1500), Duration::from_secs(10));
        let mut seconds = Vec::new();
        for (second, message) in messages.enumerate() {
            let delay = lulls.delay(&Key::cluster("a"), &message.to_string());
            if delay.is_none() {
                seconds.push(second);
                lulls.settle(&Key::cluster("a"));
            }
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        seconds
    }

    #[tokio::test(start_paused = true)]
    async fn what_lasts_is_told_soon_and_steady_progress_now_and_then() {
        assert_eq!(writes([1, 2, 3, 3, 3].into_iter()).await, [4]);
        assert_eq!(writes(0..25).await, [10, 21]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_that_has_failed_is_not_held_back_again() {
        let (second, key) = (Duration::from_secs(1), Key::cluster("a"));
        let lulls = Lulls::new(second, second);
        assert_eq!(lulls.delay(&key, "a"), Some(second));
        tokio::time::advance(second).await;
        assert_eq!([lulls.delay(&key, "a"), lulls.delay(&key, "b")], [None; 2]);
    }
}
