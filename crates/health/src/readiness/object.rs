//! A tolerant view of the fields that all kinds share by convention.
//!
//! Custom resources bend every one of those conventions, so a field of an unexpected type counts as
//! absent.

use std::slice;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    answer::Error,
    reason::{Reason, Reported},
};
use crate::text::quote;

/// An object, or a [part](Object::parts) of its status.
#[derive(Clone, Copy)]
pub(super) struct Object<'a> {
    pub(super) json: &'a Value,
    pub(super) status: &'a Value,
    generation: Option<i64>,
}

impl<'a> Object<'a> {
    pub(super) fn new(json: &'a Value) -> Self {
        Self {
            json,
            status: &json["status"],
            generation: json["metadata"]["generation"].as_i64(),
        }
    }

    pub(super) fn group_and_kind(self) -> Option<(&'a str, &'a str)> {
        let api_version = self.json["apiVersion"]
            .as_str()
            .filter(|version| !version.is_empty())?;
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let kind = self.json["kind"].as_str()?;
        (!matches!(kind, "" | "PartialObjectMetadata")).then_some((group, kind))
    }

    pub(super) fn is_deleted(self) -> bool {
        self.json["metadata"]["deletionTimestamp"].is_string()
    }

    pub(super) fn generation(self) -> Option<i64> {
        self.generation
    }

    pub(super) fn observed_generation(self) -> Option<i64> {
        observed_generation(self.status)
    }

    /// Whether `observedGeneration` is a hash that happens to consist of digits.
    pub(super) fn observes_by_hash(self) -> bool {
        (self.status["observedGeneration"].as_str()).is_some_and(|text| text.len() >= 8)
    }

    pub(super) fn has_status(self) -> bool {
        (self.status.as_object())
            .is_some_and(|status| status.values().any(|value| !value.is_null()))
    }

    pub(super) fn annotation(self, key: &str) -> Option<&'a str> {
        self.json["metadata"]["annotations"][key].as_str()
    }

    /// The value at a path such as `status.phase`, unless it is empty.
    pub(super) fn field(self, path: &str) -> Option<&'a Value> {
        Some(path.split('.').fold(self.json, |value, key| &value[key]))
            .filter(|value| is_set(value))
    }

    pub(super) fn number(self, path: &str) -> Option<i32> {
        self.field(path)?.as_i64()?.try_into().ok()
    }

    pub(super) fn field_as_reason(self, path: &str) -> Reason {
        let (parent, key) = path.rsplit_once('.').unwrap_or(("", path));
        let holder = self.field(parent).unwrap_or(self.json);
        Reason::field(path, &holder[key], holder)
    }

    pub(super) fn conditions(self) -> impl Iterator<Item = Condition<'a>> {
        let conditions = self.status["conditions"].as_array().into_iter().flatten();
        conditions
            .filter(|condition| condition["type"].is_string())
            .map(Condition)
    }

    pub(super) fn condition(self, type_: &str) -> Option<Condition<'a>> {
        self.conditions()
            .find(|condition| condition.type_() == type_)
    }

    /// What is in the lists and maps of the status, such as a Gateway's listeners, each with the
    /// name of the field that holds it.
    pub(super) fn parts(self) -> impl Iterator<Item = (&'a str, Self)> {
        let fields = self.status.as_object().into_iter().flatten();
        fields
            .filter(|(field, _)| *field != "conditions")
            .flat_map(move |(field, value)| {
                let entries = value
                    .as_array()
                    .map_or(slice::from_ref(value), Vec::as_slice);
                let entries = entries.iter().filter(|entry| entry.is_object());
                entries.map(move |json| {
                    (
                        field.as_str(),
                        Self {
                            json,
                            status: json,
                            ..self
                        },
                    )
                })
            })
    }

    /// Says that a reason is about this part, which is in that field of the status.
    pub(super) fn blame(self, field: &str, reason: Reason) -> Reason {
        let names = ["name", "parentRef.name", "ancestorRef.name", "host", "type"];
        Reason::Part {
            field: quote(Some(field)).unwrap_or_default(),
            name: quote(names.iter().find_map(|path| self.field(path)?.as_str())),
            reason: Box::new(reason),
        }
    }

    pub(super) fn parse<T: DeserializeOwned>(self) -> Result<T, Error> {
        T::deserialize(self.json).map_err(Error::Malformed)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Condition<'a>(&'a Value);

impl<'a> Condition<'a> {
    pub(super) fn type_(self) -> &'a str {
        self.0["type"].as_str().unwrap_or_default()
    }

    pub(super) fn is_true(self) -> bool {
        self.0["status"] == "True" || self.0["status"] == true
    }

    pub(super) fn is_false(self) -> bool {
        self.0["status"] == "False" || self.0["status"] == false
    }

    pub(super) fn reason(self) -> Option<&'a str> {
        self.0["reason"].as_str()
    }

    pub(super) fn message(self) -> Option<&'a str> {
        self.0["message"].as_str()
    }

    pub(super) fn is_outdated(self, generation: i64) -> bool {
        is_outdated(self.0, generation)
    }

    /// Whether it names this generation, and doesn't just leave it open.
    pub(super) fn is_about(self, generation: i64) -> bool {
        observed_generation(self.0) == Some(generation)
    }

    /// Knative marks a condition that doesn't bear on readiness by a severity.
    pub(super) fn is_informational(self) -> bool {
        self.0["severity"] == "Info"
    }

    pub(super) fn as_reason(self) -> Reason {
        match self.type_() {
            "Ready" => Reason::NotReady(self.reported()),
            type_ => Reason::Condition {
                type_: quote(Some(type_)).unwrap_or_default(),
                reported: self.reported(),
            },
        }
    }

    pub(super) fn reported(self) -> Reported {
        let status = match self.0["status"].as_bool() {
            Some(true) => Some("True"),
            Some(false) => Some("False"),
            None => self.0["status"].as_str(),
        };
        Reported {
            status: quote(status).unwrap_or_else(|| "Unknown".to_owned()),
            reason: quote(self.reason()),
            message: quote(self.message()),
        }
    }
}

pub(super) fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(_) | Value::Number(_) => true,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

/// Whether a status, or a part of one such as a condition, says that it is about another
/// `metadata.generation` than this one. A part that doesn't say is taken to be up to date.
///
/// ```
/// use serde_json::json;
/// use windlass_health::is_outdated;
///
/// assert!(is_outdated(&json!({"observedGeneration": "1"}), 2));
/// assert!(!is_outdated(&json!({"observedGeneration": 2}), 2));
/// assert!(!is_outdated(&json!({"phase": "Running"}), 2));
/// ```
pub fn is_outdated(part: &Value, generation: i64) -> bool {
    observed_generation(part).is_some_and(|observed| observed != generation)
}

/// Some controllers, Argo Rollouts among them, write the number as a string.
fn observed_generation(parent: &Value) -> Option<i64> {
    let value = &parent["observedGeneration"];
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}
