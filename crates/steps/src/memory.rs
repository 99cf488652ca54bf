//! What the planner keeps from one call to the next. Losing it costs a few requests. No I/O.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use windlass_api::steps::StepStatus;
use windlass_runtime::{Delays, Identity, Refusals};

use crate::{
    action::Version,
    align,
    expression::Expressions,
    failure::{Cause, Class, Failure},
    outcome::Verdict,
    reference::ObjectSet,
    run::Run,
    source::Source,
    target::{Object, Served},
    wanted::SourceRef,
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
    Read,
    Try,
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

/// Objects are named by their ID here, and the object of a `waitFor` by its step's.
#[derive(Default)]
pub(crate) struct Memory {
    attempt: String,
    /// Who has read the sources.
    identity: Option<Identity>,
    /// Each with the version that the watch showed when it was last known to be current.
    pub(crate) sources: HashMap<SourceRef, (Option<Version>, Arc<Source>)>,
    /// The statuses of the objects of sets. Only a summary of them is stored.
    pub(crate) members: HashMap<String, StepStatus>,
    /// The objects that the steps would adopt, for the executor to take and tell other owners.
    pub(crate) adopting: Option<ObjectSet>,

    /// When the present steps were first seen.
    pub(crate) began: Option<Timestamp>,
    pub(crate) expressions: Expressions,
    /// By the work and what it is for. A failure holds only while the object has the same UID.
    pub(crate) refusals: Refusals<(Work, String), Option<String>, Failure>,
    applies: HashMap<String, Applies>,
    /// When a CRD was last applied. The server takes a moment to serve it.
    pub(crate) defined: Option<Timestamp>,
    /// The causes of refusals that the steps' own objects may remove.
    pub(crate) curable: Vec<Cause>,
    /// For each object that was refused for such a cause, when that first was.
    pub(crate) first_refused: HashMap<String, Timestamp>,
    /// For each object that has been ready and no longer is, since when.
    pub(crate) unready_since: HashMap<String, Timestamp>,
    /// For each object with criteria, its `resourceVersion` and what they said.
    pub(crate) judged: HashMap<String, (Option<String>, Option<Verdict>)>,
    /// For each object of a `waitFor`, the version that the watch showed and what was then read.
    pub(crate) awaited: HashMap<String, (Option<Version>, Option<Object>)>,
    /// Since when a kind's objects have been without a status, and whether one is likely to come.
    pub(crate) silent: HashMap<Arc<Served>, (Timestamp, Option<bool>)>,
    pub(crate) preflight: Preflight,
    /// The writes whose dry run has passed.
    pub(crate) tried: HashSet<String>,
}

#[derive(Default, PartialEq, Eq)]
pub(crate) enum Preflight {
    #[default]
    Due,
    /// Earlier steps may cure what was refused, so it is tried again before each Job. It holds the ID
    /// of the first write that was due at the last try.
    Doubtful(String),
    /// With the ID of the step that was refused.
    Refused(String),
    Passed,
}

struct Applies {
    since: Timestamp,
    count: u32,
    last: Option<Timestamp>,
}

pub(crate) fn delays(class: Class) -> Option<Delays> {
    match class {
        Class::Transient => Some(TRANSIENT),
        Class::Refused => Some(REFUSED),
        Class::Invalid => None,
    }
}

impl Memory {
    /// After a new generation or a retry request, sources that can change are read again.
    pub(crate) fn begin(&mut self, run: &Run<'_>) {
        let attempt = run.attempt();
        if (&self.attempt, &self.identity) != (&attempt, &run.identity) {
            let is_same_reader = self.identity == run.identity;
            (self.attempt, self.identity) = (attempt, run.identity.clone());
            (self.sources).retain(|_, (_, source)| source.is_immutable && is_same_reader);
            self.restart();
        }
    }

    /// Forgets what has been tried, and which objects have been ready.
    pub(crate) fn restart(&mut self) {
        let old = std::mem::take(self);
        (self.attempt, self.identity) = (old.attempt, old.identity);
        (self.sources, self.members) = (old.sources, old.members);
        self.members.values_mut().for_each(align::restart);
    }

    /// Counts once for each call of the executor, which has one `now`. Returns whether it did.
    pub(crate) fn count_apply(&mut self, id: &str, now: Timestamp) -> bool {
        let fresh = || Applies {
            since: now,
            count: 0,
            last: None,
        };
        let applies = self.applies.entry(id.into()).or_insert_with(fresh);
        if now >= applies.since + WINDOW {
            *applies = fresh();
        }
        let is_new = applies.last.replace(now) != Some(now);
        applies.count += u32::from(is_new);
        is_new
    }

    /// When the step's object may be applied again, if it has been applied too often.
    pub(crate) fn paused_until(&self, step: &str) -> Option<Timestamp> {
        let applies = self.applies.get(step)?;
        (applies.count >= MAX_APPLIES).then(|| applies.since + WINDOW)
    }
}
