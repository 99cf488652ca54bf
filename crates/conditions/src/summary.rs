//! One way to say `Ready` and `Stalled`, and to decide which changes deserve an Event.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Condition, READY, STALLED, Status, Update, get, is_true, set, set_stalled};

/// The state of an object: ready, waiting, or stalled until a person acts.
///
/// ```
/// use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
/// use windlass_conditions::{EventType, READY, STALLED, Summary, is_true};
///
/// let mut list: Vec<Condition> = Vec::new();
/// let failed = Summary::stalled("JobFailed", "exit code 3");
/// assert_eq!(failed.event_after(&list, Some(1)), Some(EventType::Warning));
///
/// failed.write(&mut list, Some(1), Timestamp::UNIX_EPOCH);
/// assert!(is_true(&list, STALLED) && !is_true(&list, READY));
/// assert_eq!(failed.event_after(&list, Some(1)), None);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[must_use = "a summary does nothing until it is written"]
pub struct Summary {
    /// The cause, for programs.
    pub reason: String,
    /// The cause, for people.
    pub message: String,
    ready: bool,
    stalled: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    warning: bool,
    #[serde(skip)]
    main: Option<(&'static str, Status)>,
    #[serde(skip)]
    own_ready: Option<Box<Update>>,
}

/// The type of a Kubernetes Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EventType {
    /// Something went as intended.
    Normal,
    /// Something went wrong.
    Warning,
}

/// A status with `conditions` and `observedGeneration`.
pub trait StandardStatus {
    /// The shape of its conditions.
    type Condition: Condition;

    /// The field `conditions`.
    fn conditions_mut(&mut self) -> &mut Vec<Self::Condition>;

    /// Sets the field `observedGeneration`.
    fn set_observed_generation(&mut self, generation: i64);
}

impl Summary {
    /// The object isn't ready, and nobody needs to act.
    pub fn waiting(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            message: message.into(),
            ready: false,
            stalled: false,
            warning: false,
            main: None,
            own_ready: None,
        }
    }

    /// The object does its job.
    pub fn ready(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            ready: true,
            ..Self::waiting(reason, message)
        }
    }

    /// The object won't become ready until a person acts.
    pub fn stalled(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self::waiting(reason, message).stalled_if(true)
    }

    /// For a kind with a main condition of its own, such as `Acquired`. `Ready` repeats its reason
    /// and message, and is true when it is.
    pub fn of(
        type_: &'static str,
        status: impl Into<Status>,
        reason: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        let status = status.into();
        Self {
            ready: status == Status::True,
            main: Some((type_, status)),
            ..Self::waiting(reason, message)
        }
    }

    /// What `Ready` and `Stalled` say in these conditions, if `Ready` is among them.
    pub fn read<C: Condition>(conditions: &[C]) -> Option<Self> {
        let ready = get(conditions, READY)?.fields();
        Some(Self {
            ready: ready.status == Status::True,
            stalled: is_true(conditions, STALLED),
            ..Self::waiting(ready.reason, ready.message)
        })
    }

    /// Sets whether a person must act.
    pub fn stalled_if(self, stalled: bool) -> Self {
        Self { stalled, ..self }
    }

    /// Sets whether it deserves a Warning Event even when it isn't stalled.
    pub fn warning_if(self, warning: bool) -> Self {
        Self { warning, ..self }
    }

    /// Writes this as `Ready`, for a kind that keeps serving while its [main condition](Self::of)
    /// comes and goes. That condition's return to true gets no Event.
    pub fn with_ready(self, ready: Update) -> Self {
        Self {
            own_ready: Some(Box::new(ready)),
            ..self
        }
    }

    /// Whether `Ready`, or the main condition, is true.
    pub fn is_ready(&self) -> bool {
        self.ready
    }

    /// Whether a person must act.
    pub fn is_stalled(&self) -> bool {
        self.stalled
    }

    /// Sets the main condition and `Ready`, and sets or removes `Stalled`. Other conditions stay.
    pub fn write<C: Condition>(&self, list: &mut Vec<C>, generation: Option<i64>, now: Timestamp) {
        let main = self.update().observed_generation(generation);
        let ready = match &self.own_ready {
            Some(ready) => Update::clone(ready).observed_generation(generation),
            None => main.restated(READY, self.ready),
        };
        if self.main.is_some() {
            set(list, main.clone(), now);
        }
        set(list, ready, now);
        set_stalled(list, self.stalled.then_some(&main), now);
    }

    /// Like [`write`](Self::write), and sets `observedGeneration` too.
    pub fn write_status(
        &self,
        status: &mut impl StandardStatus,
        generation: Option<i64>,
        now: Timestamp,
    ) {
        status.set_observed_generation(generation.unwrap_or_default());
        self.write(status.conditions_mut(), generation, now);
    }

    /// The Event to record once this summary has replaced the conditions `before`.
    ///
    /// Becoming ready is Normal, trouble is a Warning, and waiting gets none. Trouble that only
    /// changes its message, as a count of progress does, gets no second Event.
    pub fn event_after<C: Condition>(
        &self,
        before: &[C],
        generation: Option<i64>,
    ) -> Option<EventType> {
        let update = self.update();
        let new = update.fields();
        let is_known = get(before, new.type_).map(C::fields).is_some_and(|old| {
            (old.status, old.reason) == (new.status, new.reason)
                && (old.message == new.message || !self.ready)
                && (old.observed_generation.is_none() || old.observed_generation == generation)
                && is_true(before, STALLED) == self.stalled
        });
        if is_known {
            None
        } else if self.stalled || self.warning {
            Some(EventType::Warning)
        } else {
            (self.ready && self.own_ready.is_none()).then_some(EventType::Normal)
        }
    }

    /// The main condition, or `Ready` if the kind has none.
    pub fn update(&self) -> Update {
        let (type_, status) = self.main.unwrap_or((READY, self.ready.into()));
        Update::new(type_, status, &self.reason).message(&self.message)
    }
}
