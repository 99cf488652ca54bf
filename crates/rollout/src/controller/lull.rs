//! Holds back a status that only reports progress, until that progress slows down.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use windlass_api::navarchos::RolloutCondition;
use windlass_conditions::Summary;
use windlass_runtime::Key;

/// What has been true for this long is worth telling.
const LULL: Duration = Duration::from_millis(1500);

/// Steady progress is told this often.
const LONGEST: Duration = Duration::from_secs(10);

/// The resources whose status is behind. Forgetting one only delays its next write.
#[derive(Default)]
pub(super) struct Lulls(Mutex<HashMap<Key, Pending>>);

struct Pending {
    message: String,
    /// When that message was first due.
    since: Instant,
    /// When the status fell behind.
    behind_since: Instant,
}

impl Lulls {
    /// How long a status with these conditions can still wait. `None` means that it is to be written.
    pub(super) fn delay(&self, key: &Key, conditions: &[RolloutCondition]) -> Option<Duration> {
        let (message, now) = (Summary::read(conditions)?.message, Instant::now());
        let mut all = self.0.lock();
        all.retain(|_, pending| now < pending.behind_since + 2 * LONGEST);
        let earlier = all.remove(key);
        let pending = Pending {
            behind_since: earlier.as_ref().map_or(now, |own| own.behind_since),
            since: (earlier.filter(|own| own.message == message)).map_or(now, |own| own.since),
            message,
        };
        let due = (pending.since + LULL).min(pending.behind_since + LONGEST);
        let left = due
            .checked_duration_since(now)
            .filter(|left| !left.is_zero())?;
        all.insert(key.clone(), pending);
        Some(left)
    }

    /// The status is up to date, or is about to be.
    pub(super) fn settle(&self, key: &Key) {
        self.0.lock().remove(key);
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;

    use super::*;

    /// The seconds at which a status is written, if it is due each second with these messages.
    async fn writes(messages: impl Iterator<Item = u8>) -> Vec<usize> {
        let (lulls, mut seconds) = (Lulls::default(), Vec::new());
        for (second, message) in messages.enumerate() {
            let mut conditions = Vec::new();
            let summary = Summary::waiting("Draining", message.to_string());
            summary.write(&mut conditions, Some(1), Timestamp::UNIX_EPOCH);
            let delay = lulls.delay(&Key::cluster("a"), &conditions);
            seconds.extend(delay.is_none().then_some(second));
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        seconds
    }

    #[tokio::test(start_paused = true)]
    async fn what_lasts_is_told_soon_and_steady_progress_now_and_then() {
        assert_eq!(writes([1, 2, 3, 3, 3].into_iter()).await, [4]);
        assert_eq!(writes(0..25).await, [10, 21]);
    }
}
