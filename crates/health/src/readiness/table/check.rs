//! The language in which the table is written.

use serde_json::Value;

use crate::readiness::{
    answer::{Readiness, Status},
    object::{Condition, Object},
    reason::{PodCount, Reason},
};

/// Something that a status may say.
#[derive(Clone, Copy)]
pub(super) enum Sign {
    /// The condition of this type is true.
    True(&'static str),
    /// The condition of this type is false.
    False(&'static str),
    /// The condition of this type has one of these reasons.
    Because(&'static str, &'static [&'static str]),
    /// The field at this path has one of these values.
    Is(&'static str, &'static [&'static str]),
    /// The field at this path isn't empty.
    Set(&'static str),
}

/// One line of a rule. The first that decides gives the answer, and if none does, the object is
/// current.
#[derive(Clone, Copy)]
pub(super) enum Check {
    /// Waits until the sign is reported for the present generation.
    Needs(Sign),
    /// Waits while the status says otherwise, but not if it is silent.
    Keeps(Sign),
    WaitsIf(Sign),
    FailsIf(Sign),
    PassesIf(Sign),
    /// Waits until the first of these fields that is there has reached the count at the last path.
    Counts(PodCount, &'static [&'static str], &'static str),
    /// Waits while `status.replicas` exceeds `spec.replicas`.
    NoSurplus,
    /// Applies checks to each entry of a list in the status.
    Each(&'static str, &'static [Check]),
    /// For what doesn't fit a line.
    Code(fn(Object<'_>) -> Option<Readiness>),
}

/// What the status says about a sign.
struct Reading {
    holds: bool,
    /// The object's generation, if the reading is about another.
    behind: Option<i64>,
    reason: Reason,
}

pub(super) fn first_answer(checks: &[Check], object: Object<'_>) -> Option<Readiness> {
    checks.iter().find_map(|check| check.answer(object))
}

impl Check {
    fn answer(self, object: Object<'_>) -> Option<Readiness> {
        let seen = |sign: Sign| {
            let reading = sign.read(object)?;
            (reading.holds && reading.behind.is_none()).then_some(reading.reason)
        };
        let lack = match self {
            Self::Needs(sign) => match sign.read(object) {
                None if !object.has_status() => Reason::NoStatus,
                None => Reason::Unreported(sign.subject()),
                Some(Reading {
                    behind: Some(generation),
                    ..
                }) => Reason::GenerationNotObserved { generation },
                Some(reading) => (!reading.holds).then_some(reading.reason)?,
            },
            Self::Keeps(sign) => sign.read(object).filter(|reading| !reading.holds)?.reason,
            Self::WaitsIf(sign) => seen(sign)?,
            Self::FailsIf(sign) => return Some(Status::Failed.because(seen(sign)?)),
            Self::PassesIf(sign) => {
                return seen(sign).map(|_| Status::Current.because(Reason::Ready));
            }
            Self::Counts(count, have, want) => {
                let have = have
                    .iter()
                    .find_map(|path| object.number(path))
                    .unwrap_or(0);
                // A spec without a count asks for one. A status leaves out a count of none.
                let default = i32::from(want.starts_with("spec."));
                Reason::too_few(count, have, object.number(want).unwrap_or(default))?
            }
            Self::NoSurplus => Reason::too_many(
                object.number("status.replicas")?,
                object.number("spec.replicas").unwrap_or(1),
            )?,
            Self::Each(list, checks) => {
                let mut parts = object.parts().filter(|(field, _)| *field == list);
                return parts.find_map(|(_, part)| answer_for_part(checks, list, part));
            }
            Self::Code(code) => return code(object),
        };
        Some(Status::InProgress.because(lack))
    }
}

pub(super) fn answer_for_part(checks: &[Check], list: &str, part: Object<'_>) -> Option<Readiness> {
    let answer = first_answer(checks, part).filter(|answer| !answer.is_current())?;
    Some(answer.status.because(part.blame(list, answer.reason)))
}

impl Sign {
    fn read(self, object: Object<'_>) -> Option<Reading> {
        let condition = |type_, holds: &dyn Fn(Condition<'_>) -> bool| {
            let condition = object.condition(type_)?;
            Some(Reading {
                holds: holds(condition),
                behind: (object.generation()).filter(|&present| condition.is_outdated(present)),
                reason: condition.as_reason(),
            })
        };
        let field = |path, holds: &dyn Fn(&Value) -> bool| {
            let value = object.field(path)?;
            Some(Reading {
                holds: holds(value),
                behind: None,
                reason: object.field_as_reason(path),
            })
        };
        match self {
            Self::True(type_) => condition(type_, &|c| c.is_true()),
            Self::False(type_) => condition(type_, &|c| c.is_false()),
            Self::Because(type_, reasons) => condition(type_, &|c| {
                c.reason().is_some_and(|why| reasons.contains(&why))
            }),
            Self::Is(path, values) => field(path, &|value| match value {
                Value::String(text) => values.contains(&text.as_str()),
                other => values.contains(&other.to_string().as_str()),
            }),
            Self::Set(path) => field(path, &|_| true),
        }
    }

    fn subject(self) -> String {
        match self {
            Self::True(type_) | Self::False(type_) | Self::Because(type_, _) => {
                format!("the condition {type_}")
            }
            Self::Is(path, _) | Self::Set(path) => path.to_owned(),
        }
    }
}
