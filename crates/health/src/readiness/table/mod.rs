//! Exact rules for the kinds that most clusters run.

mod check;
mod rules;
mod special;

use super::{
    answer::{Readiness, Status},
    object::Object,
    reason::Reason,
};

/// The table's rule for one kind.
#[derive(Clone, Copy)]
pub(super) struct Rule(&'static [check::Check]);

impl Rule {
    pub(super) fn of(group: &str, kind: &str, object: Object<'_>) -> Option<Self> {
        rules::of(group, kind, &object.json["spec"]).map(Self)
    }

    pub(super) fn judge(self, object: Object<'_>) -> Readiness {
        check::first_answer(self.0, object).unwrap_or(Status::Current.because(Reason::Ready))
    }
}
