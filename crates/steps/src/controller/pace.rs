//! Spaces out the statuses of a Task that only repeat what its Tasklet waits for.
//!
//! The API server decodes and validates the whole Task for each, which slows the steps themselves.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use windlass_api::steps::Progress;
use windlass_runtime::Key;

const GAP: Duration = Duration::from_secs(1);

/// When each resource that is under way last had its status written.
#[derive(Default)]
pub(super) struct Pace(Mutex<HashMap<Key, Instant>>);

impl Pace {
    pub(super) fn note_write(&self, key: Key, is_under_way: bool) {
        let mut writes = self.0.lock();
        writes.retain(|other, at| *other != key && at.elapsed() < GAP);
        writes.extend(is_under_way.then(|| (key, Instant::now())));
    }

    /// How long the next status can wait, if it is under way too. Nothing that a step rests on does.
    pub(super) fn delay(&self, key: &Key, stored: &Progress, next: &Progress) -> Option<Duration> {
        let left = GAP.checked_sub(self.0.lock().get(key)?.elapsed())?;
        (facts(stored) == facts(next)).then_some(left)
    }
}

fn facts(progress: &Progress) -> Progress {
    let mut facts = progress.clone();
    for status in facts.stages.values_mut().flatten() {
        status.reason.clear();
        status.object_reason.clear();
        status.job_reason.clear();
    }
    facts
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn progress(reason: &str, hash: &str) -> Progress {
        let step = json!({ "name": "one", "reason": reason, "objectSpecHash": hash });
        from_value(json!({ "stages": { "install": [step] } })).unwrap()
    }

    #[test]
    fn only_new_wording_waits_and_only_after_a_status_that_was_under_way() {
        let (pace, key) = (Pace::default(), Key::cluster("task"));
        let waits = |reason, hash| {
            let delay = pace.delay(&key, &progress("old", "1"), &progress(reason, hash));
            delay.is_some()
        };
        assert!(!waits("new", "1"));
        pace.note_write(key.clone(), true);
        assert!(waits("new", "1") && !waits("new", "2"));
        pace.note_write(key.clone(), false);
        assert!(!waits("new", "1"));
    }
}
