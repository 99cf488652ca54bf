use std::collections::HashSet;

use crate::{
    Condition, Fields, MAX_MESSAGE_BYTES, READY, STALLED, Status, get, is_true,
    shape::is_identifier,
};

/// Checks a reconciled object's status against the rules that generic tools rely on. For tests.
///
/// ```
/// use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
/// use windlass_conditions::{Checker, Update, Violation, set};
///
/// let mut list: Vec<Condition> = Vec::new();
/// set(&mut list, Update::ready(true, "Serving").observed_generation(Some(1)), Timestamp::UNIX_EPOCH);
///
/// assert_eq!(Checker::new(Some(1), Some(1)).check(&list), []);
/// assert_eq!(Checker::new(Some(2), Some(2)).check(&list), [Violation::Outdated("Ready".into())]);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Checker {
    generation: Option<i64>,
    observed_generation: Option<i64>,
    may_serve_while_stalled: bool,
}

/// A rule that a status breaks. The text in a variant is the type of the condition at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// `status.observedGeneration` isn't the object's generation.
    #[error("status.observedGeneration isn't metadata.generation")]
    GenerationNotObserved,
    /// There is no `Ready` condition.
    #[error("there is no Ready condition")]
    NoReady,
    /// A type occurs more than once.
    #[error("{0} occurs more than once")]
    Duplicate(String),
    /// A message is longer than [`MAX_MESSAGE_BYTES`].
    #[error("the message of {0} is longer than {MAX_MESSAGE_BYTES} bytes")]
    LongMessage(String),
    /// `Ready` or `Stalled` lacks part of the `metav1.Condition` shape.
    #[error(
        "{0} needs a status of True, False or Unknown, a one-word reason and a transition time"
    )]
    Incomplete(String),
    /// `Ready` or `Stalled` is about another generation than the status.
    #[error("{0} doesn't carry the observed generation")]
    Outdated(String),
    /// An object isn't ready, or is stalled, and doesn't say why.
    #[error("{0} reports trouble without a message")]
    Unexplained(String),
    /// `Stalled` is present but not true.
    #[error("Stalled must be removed when it doesn't hold")]
    StalledNotTrue,
    /// `Ready` and `Stalled` are both true.
    #[error("Ready and Stalled are both true")]
    ReadyAndStalled,
}

impl Checker {
    /// A checker for an object with this `metadata.generation` and `status.observedGeneration`.
    pub fn new(generation: Option<i64>, observed_generation: Option<i64>) -> Self {
        Self {
            generation,
            observed_generation,
            may_serve_while_stalled: false,
        }
    }

    /// Allows `Ready` beside `Stalled`, for a kind that keeps serving while a change to it is stuck.
    pub fn may_serve_while_stalled(mut self) -> Self {
        self.may_serve_while_stalled = true;
        self
    }

    /// Every rule that the status breaks.
    #[must_use]
    pub fn check<C: Condition>(&self, conditions: &[C]) -> Vec<Violation> {
        let mut found = Vec::new();
        if self.observed_generation != self.generation {
            found.push(Violation::GenerationNotObserved);
        }
        if get(conditions, READY).is_none() {
            found.push(Violation::NoReady);
        }
        if is_true(conditions, READY)
            && is_true(conditions, STALLED)
            && !self.may_serve_while_stalled
        {
            found.push(Violation::ReadyAndStalled);
        }
        let mut seen = HashSet::new();
        for fields in conditions.iter().map(Condition::fields) {
            if !seen.insert(fields.type_) {
                found.push(Violation::Duplicate(fields.type_.into()));
            }
            if fields.message.len() > MAX_MESSAGE_BYTES {
                found.push(Violation::LongMessage(fields.type_.into()));
            }
            if [READY, STALLED].contains(&fields.type_) {
                self.check_standard(fields, &mut found);
            }
        }
        found
    }

    fn check_standard(&self, fields: Fields<'_>, found: &mut Vec<Violation>) {
        let type_ = || fields.type_.to_owned();
        if matches!(fields.status, Status::Stage(_))
            || !is_identifier(fields.reason)
            || fields.last_transition_time.is_none()
        {
            found.push(Violation::Incomplete(type_()));
        }
        if fields.observed_generation != self.observed_generation {
            found.push(Violation::Outdated(type_()));
        }
        let holds = fields.status == Status::True;
        if fields.type_ == STALLED && !holds {
            found.push(Violation::StalledNotTrue);
        } else if (fields.type_ == STALLED || !holds) && fields.message.is_empty() {
            found.push(Violation::Unexplained(type_()));
        }
    }
}
