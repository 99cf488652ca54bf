//! The rules for a kind that we know nothing about.
//!
//! They look for a reason to wait, and don't demand a sign of health: many sound objects give none.

mod conditions;
mod counts;
mod fields;
mod sections;
mod signal;
mod words;

use sections::Section;

use super::{answer::Readiness, object::Object};

/// `None` if the status says nothing that a rule reads.
pub(super) fn judge(object: Object<'_>, kind: &str) -> Option<Readiness> {
    let mut signals = conditions::signals(object, kind);
    for section in Section::all(object) {
        signals.extend(fields::signals(&section, kind));
        signals.extend(counts::signals(&section, &object.json["spec"]));
    }
    signal::weigh(signals)
}
