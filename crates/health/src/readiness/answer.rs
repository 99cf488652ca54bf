//! What is said about an object.

use std::fmt;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Reason;

/// How far an object is from what its spec asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Status {
    /// It is what its spec asks for.
    Current,
    /// It is on its way.
    InProgress,
    /// It has hit an error. It may still heal, but probably needs a person.
    Failed,
    /// It is being deleted.
    Terminating,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// What an answer rests on, from knowledge down to a guess.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Basis {
    /// A rule that was written for this kind, or one that the API server itself keeps.
    KnownRule,
    /// A convention that most kinds keep, such as a `Ready` condition. This kind may bend it.
    GeneralRule,
    /// Nothing: the kind is unknown, and its status is missing or says nothing that a rule reads.
    NoSignal,
}

/// The answer of [`readiness`](crate::readiness).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Readiness {
    /// How far the object has come.
    pub status: Status,
    /// Why.
    pub reason: Reason,
    /// Whether this is knowledge or a guess.
    pub basis: Basis,
    /// When time alone will change the status. Without it, only a change to the object can.
    pub look_again: Option<Timestamp>,
}

impl Readiness {
    /// Whether the status is [`Status::Current`].
    pub fn is_current(&self) -> bool {
        self.status == Status::Current
    }

    pub(super) fn resting_on(self, basis: Basis) -> Self {
        Self { basis, ..self }
    }
}

impl Status {
    pub(super) fn because(self, reason: Reason) -> Readiness {
        Readiness {
            status: self,
            reason,
            basis: Basis::KnownRule,
            look_again: None,
        }
    }
}

/// The value given to [`readiness`](crate::readiness) is not a Kubernetes object that can be judged.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The object doesn't say what it is, as items of a list and metadata-only objects don't.
    #[error("the object has no apiVersion and kind of its own: give them with Options::kind")]
    UnknownKind,
    /// The object doesn't have the shape of its kind.
    #[error("the object does not have the shape of its kind")]
    Malformed(#[source] serde_json::Error),
}
