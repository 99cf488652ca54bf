//! What one part of a status says, and which part to believe.

use super::words::Tone;
use crate::readiness::{
    answer::{Readiness, Status},
    reason::Reason,
};

/// How much of the object a signal speaks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Weight {
    /// Something deep in the status, or a sign that one aspect is well.
    Hint,
    /// One aspect, which may be optional: `BackupReady=False`. Also `phase: Running`, which often
    /// stays while parts of the object fail.
    Detail,
    /// Its main work: `Available`, or a count of replicas.
    Major,
    /// All of it: `Ready`, or `phase: Failed`.
    Summary,
}

pub(super) struct Signal {
    pub(super) tone: Tone,
    pub(super) weight: Weight,
    pub(super) reason: Reason,
}

/// An objection stands unless a weightier signal says that all is well. So `Ready=True` silences
/// `BackupReady=False`, but not `Synced=False`.
pub(super) fn weigh(signals: Vec<Signal>) -> Option<Readiness> {
    let (good, objections): (Vec<_>, Vec<_>) =
        (signals.into_iter()).partition(|signal| signal.tone == Tone::Good);
    let assurance = good.iter().map(|signal| signal.weight).max();
    // A failed detail is a reason to wait, but too little to call the whole object failed.
    let is_failure = |signal: &Signal| signal.tone == Tone::Bad && signal.weight > Weight::Detail;
    // Of equals, `max_by_key` takes the last, and the first explains best.
    let objection = (objections.into_iter().rev())
        .filter(|signal| Some(signal.weight) >= assurance)
        .max_by_key(|signal| (is_failure(signal), signal.weight));
    match objection {
        Some(signal) if is_failure(&signal) => Some(Status::Failed.because(signal.reason)),
        Some(signal) => Some(Status::InProgress.because(signal.reason)),
        None => assurance.map(|_| Status::Current.because(Reason::Ready)),
    }
}
