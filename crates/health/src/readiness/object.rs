//! A tolerant view of the fields that all kinds share by convention.
//!
//! Custom resources bend every one of those conventions, so a field of an unexpected type counts as
//! absent.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Error, Reported};
use crate::text::quote;

#[derive(Clone, Copy)]
pub(super) struct Object<'a>(pub(super) &'a Value);

impl<'a> Object<'a> {
    pub(super) fn group_and_kind(self) -> Option<(&'a str, &'a str)> {
        let api_version = self.0["apiVersion"]
            .as_str()
            .filter(|version| !version.is_empty())?;
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let kind = self.0["kind"].as_str()?;
        (!matches!(kind, "" | "PartialObjectMetadata")).then_some((group, kind))
    }

    pub(super) fn is_deleted(self) -> bool {
        self.0["metadata"]["deletionTimestamp"].is_string()
    }

    pub(super) fn generation(self) -> Option<i64> {
        self.0["metadata"]["generation"].as_i64()
    }

    pub(super) fn observed_generation(self) -> Option<i64> {
        observed_generation(&self.0["status"])
    }

    pub(super) fn has_status(self) -> bool {
        self.0["status"]
            .as_object()
            .is_some_and(|status| status.values().any(|value| !value.is_null()))
    }

    pub(super) fn condition(self, type_: &str) -> Option<Condition<'a>> {
        let conditions = self.0["status"]["conditions"].as_array()?;
        conditions
            .iter()
            .find(|condition| condition["type"] == type_)
            .map(Condition)
    }

    pub(super) fn parse<T: DeserializeOwned>(self) -> Result<T, Error> {
        T::deserialize(self.0).map_err(Error::Malformed)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Condition<'a>(&'a Value);

impl<'a> Condition<'a> {
    pub(super) fn is_true(self) -> bool {
        self.0["status"] == "True" || self.0["status"] == true
    }

    pub(super) fn is_false(self) -> bool {
        self.0["status"] == "False" || self.0["status"] == false
    }

    pub(super) fn reason(self) -> Option<&'a str> {
        self.0["reason"].as_str()
    }

    pub(super) fn is_outdated(self, generation: i64) -> bool {
        is_outdated(self.0, generation)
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
            message: quote(self.0["message"].as_str()),
        }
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
