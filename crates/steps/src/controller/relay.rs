//! Holds back the statuses of a Task that only repeat how far its Tasklet has come.
//!
//! The API server decodes and validates the whole Task for each, which slows the steps themselves.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use windlass_api::steps::{Progress, StepStatus};
use windlass_runtime::{Key, Lulls};

use super::tasklet;

pub(super) struct Relays {
    lulls: Lulls,
    held: Mutex<HashMap<Key, Held>>,
}

/// A progress that isn't written yet. Going on from it spares applying the Tasklet again, which is
/// all that losing it costs.
pub(super) struct Held {
    pub(super) uid: String,
    pub(super) stored: Progress,
    pub(super) next: Progress,
}

impl Relays {
    pub(super) fn new() -> Self {
        Self {
            lulls: Lulls::new(Duration::from_millis(500), Duration::from_secs(1)),
            held: Mutex::default(),
        }
    }

    pub(super) fn take(&self, key: &Key) -> Option<Held> {
        self.held.lock().remove(key)
    }

    /// Keeps the progress if it can wait, and returns for how long. Nothing that an effect rests on can.
    pub(super) fn hold(&self, key: &Key, held: Held, message: &str) -> Option<Duration> {
        if facts(&held.stored) != facts(&held.next) {
            return None;
        }
        let delay = self.lulls.delay(key, message)?;
        self.held.lock().insert(key.clone(), held);
        Some(delay)
    }

    pub(super) fn settle(&self, key: &Key) {
        self.lulls.settle(key);
    }
}

/// All but the wording, and what can be observed again from the Tasklet.
fn facts(progress: &Progress) -> Progress {
    let mut facts = progress.clone();
    facts.record.attempt.clear();
    for status in facts.stages.values_mut().flatten() {
        status.reason.clear();
        status.object_reason.clear();
        status.job_reason.clear();
    }
    for status in facts.stages.get_mut(tasklet::STAGE).into_iter().flatten() {
        let mut intent = StepStatus::default();
        intent.object_ref = status.object_ref.take();
        if let Some(reference) = &mut intent.object_ref {
            reference.uid = None;
        }
        intent.awaits_restore = status.awaits_restore;
        *status = intent;
    }
    facts
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn progress(init: &Value, tasklet: &Value) -> Progress {
        from_value(json!({ "stages": { "init": [init], "taskletCreate": [tasklet] } })).unwrap()
    }

    #[test]
    fn only_news_of_the_same_tasklet_waits() {
        let (init, named) = (json!({}), json!({ "objectRef": { "name": "a" } }));
        let applied = json!({ "objectRef": { "name": "a", "uid": "1" }, "objectSpecHash": "2" });
        for (next, waits) in [
            (progress(&init, &applied), true),
            (progress(&json!({ "reason": "other" }), &named), true),
            (
                progress(&init, &json!({ "objectRef": { "name": "b" } })),
                false,
            ),
            (
                progress(&json!({ "jobState": "StepJobComplete" }), &applied),
                false,
            ),
        ] {
            let (relays, key) = (Relays::new(), Key::cluster("task"));
            let held = Held {
                uid: "task".into(),
                stored: progress(&init, &named),
                next: next.clone(),
            };
            assert_eq!(relays.hold(&key, held, "").is_some(), waits, "{next:?}");
            assert_eq!(
                relays.take(&key).map(|held| held.next),
                waits.then_some(next)
            );
        }
    }
}
