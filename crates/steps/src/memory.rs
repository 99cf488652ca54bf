//! What the planner keeps from one call to the next. Losing it costs a few requests. No I/O.

use std::{collections::HashMap, time::Duration};

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use windlass_runtime::{Delays, Refusals};

use crate::{
    failure::{Class, Failure},
    outcome::Verdict,
};

const TRANSIENT: Delays = Delays::new(Duration::from_millis(50), Duration::from_secs(30));
const REFUSED: Delays = Delays::new(Duration::from_millis(500), Duration::from_mins(2));

/// A step's object is applied at most this often in one [`WINDOW`].
const MAX_APPLIES: u32 = 20;
const WINDOW: SignedDuration = SignedDuration::from_mins(1);

/// Work that backs off as a whole when one of its requests fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Work {
    Find,
    Apply,
    Judge,
    Delete,
    StartJob,
    FollowJob,
    ReleaseJob,
    AwaitEarlierJob,
    Witness,
    UpdateTasklet,
    Annotate,
}

#[derive(Default)]
pub(crate) struct Memory {
    attempt: String,
    /// By the work and what it is for. A failure holds only while the object has the same UID.
    pub(crate) refusals: Refusals<(Work, String), Option<String>, Failure>,
    applies: HashMap<String, Applies>,
    /// For each step whose object has been ready and no longer is, since when.
    pub(crate) unready_since: HashMap<String, Timestamp>,
    /// For each step whose object must be read to be judged, its `resourceVersion` and how it stood.
    pub(crate) judged: HashMap<String, (Option<String>, Verdict)>,
}

struct Applies {
    since: Timestamp,
    count: u32,
    last: Timestamp,
}

pub(crate) fn delays(class: Class) -> Option<Delays> {
    match class {
        Class::Transient => Some(TRANSIENT),
        Class::Refused => Some(REFUSED),
        Class::Invalid => None,
    }
}

impl Memory {
    /// A new generation or a retry request forgets everything.
    pub(crate) fn begin(&mut self, attempt: String) {
        if self.attempt != attempt {
            *self = Self {
                attempt,
                ..Self::default()
            };
        }
    }

    /// Counts once for each call of the executor, which has one `now`.
    pub(crate) fn count_apply(&mut self, step: &str, now: Timestamp) {
        let fresh = || Applies {
            since: now,
            count: 1,
            last: now,
        };
        let applies = self.applies.entry(step.into()).or_insert_with(fresh);
        if now >= applies.since + WINDOW {
            *applies = fresh();
        } else if applies.last != now {
            (applies.count, applies.last) = (applies.count + 1, now);
        }
    }

    /// When the step's object may be applied again, if it has been applied too often.
    pub(crate) fn paused_until(&self, step: &str) -> Option<Timestamp> {
        let applies = self.applies.get(step)?;
        (applies.count >= MAX_APPLIES).then(|| applies.since + WINDOW)
    }
}
