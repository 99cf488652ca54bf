//! Turns the server's refusal into what to do next. The code, the reason, the causes and whether a
//! webhook gave it decide. A policy's free text or a quoted value never does. No I/O.

use std::collections::BTreeSet;

use kube::core::Status;
use windlass_runtime::ErrorExt;

use crate::outcome::Verdict;

/// Why a request of a step failed, in words that are safe to publish.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(crate) class: Class,
    pub(crate) cause: Cause,
    pub(crate) message: String,
    /// The paths of the fields at fault, if the server has named any.
    pub(crate) fields: Vec<String>,
}

/// When the request is made again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// Soon, since the fault is likely to pass by itself. The step waits.
    Transient,
    /// Now and then, since someone must change what we can't watch, such as a right. The step fails.
    Refused,
    /// When the step changes. The step fails.
    Invalid,
}

/// The answers that lead to a further request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The object isn't the one, or the version, that the request was made for. It is read again.
    Outdated,
    /// The name is taken. To a dry run, this says that the object itself is valid.
    Exists,
    /// The validation of the object's fields refused it. Only then can a new object succeed where
    /// an update failed.
    Fields,
    /// It doesn't fit the schema of a custom kind, which can change.
    Schema,
    /// The object exists, and isn't ours.
    Foreign,
    /// The cluster doesn't serve the kind.
    Unserved,
    /// A right is missing, or a quota or policy forbids it.
    Forbidden,
    /// A fault of the server, or a manifest that doesn't fit its kind's schema. A dry run tells which.
    Unexplained,
    Other,
}

/// The server allocates these, and refuses one that is taken as it does one that is malformed.
fn is_allocated(field: &str) -> bool {
    field.ends_with("nodePort")
        || field.ends_with("NodePort")
        || field.starts_with("spec.clusterIP")
}

fn classify(error: &kube::Error) -> (Class, Cause) {
    let Some(status) = error.status() else {
        return (Class::Transient, Cause::Other);
    };
    let causes = (status.details.as_ref()).map_or(&[][..], |details| &details.causes);
    let is_about_uid = causes.iter().any(|cause| cause.field == "metadata.uid");
    let may_be_freed = causes.iter().all(|cause| is_allocated(&cause.field));
    match (status.code, status.reason.as_str()) {
        (409, "AlreadyExists") => (Class::Transient, Cause::Exists),
        (409, _) => (Class::Transient, Cause::Outdated),
        (422, _) if is_about_uid => (Class::Transient, Cause::Outdated),
        _ if error.blames_fields() && (may_be_freed || !error.is_invalid()) => {
            (Class::Refused, Cause::Fields)
        }
        _ if error.blames_fields() => (Class::Invalid, Cause::Fields),
        _ if error.is_invalid() => (Class::Invalid, Cause::Other),
        (403, _) => (Class::Refused, Cause::Forbidden),
        // A policy or a webhook denied it.
        _ if error.is_refusal() => (Class::Refused, Cause::Other),
        (500, "") => (Class::Transient, Cause::Unexplained),
        _ => (Class::Transient, Cause::Other),
    }
}

impl Failure {
    pub(crate) fn new(class: Class, message: impl Into<String>) -> Self {
        Self {
            class,
            cause: Cause::Other,
            message: message.into(),
            fields: Vec::new(),
        }
    }

    pub(crate) fn because(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    /// For a request that carried a Secret, since the server's message may quote its values.
    /// `attempt` says who tried what, such as `User "u" cannot patch resource "secrets"`.
    pub(crate) fn withholding(error: &kube::Error, attempt: &str) -> Self {
        let kube::Error::Api(status) = error else {
            return Self::new(Class::Transient, "the request failed");
        };
        let (class, cause) = classify(error);
        let causes = status.details.iter().flat_map(|details| &details.causes);
        let mut fields: BTreeSet<_> = causes.map(|cause| cause.field.as_str()).collect();
        // A manifest that doesn't fit its schema has no cause. The path precedes the value.
        let misfit = (status
            .message
            .strip_prefix("failed to create typed patch object"))
        .and_then(|text| text.split_once("): .")?.1.split(':').next());
        fields.extend(misfit);
        let fields: Vec<_> = (fields.into_iter())
            .filter(|field| !["", "<nil>"].contains(field))
            .collect();
        let answer = format!("HTTP {} {}", status.code, status.reason);
        let answer = answer.trim_end();
        let what = match status.code {
            403 => format!("{attempt}, or a policy or quota forbids it"),
            404 => format!("{answer}: its namespace or kind doesn't exist"),
            _ if fields.is_empty() => answer.into(),
            _ => format!("{answer} in {}", fields.join(", ")),
        };
        Self {
            class,
            cause,
            message: format!("{what}; the message is withheld, since it may quote a Secret"),
            fields: fields_of(status),
        }
    }

    /// Whether only ports or addresses are at fault, which another Service may give up.
    pub(crate) fn may_be_freed(&self) -> bool {
        self.fields.iter().all(|field| is_allocated(field))
    }

    /// The same failure, with `subject` before its message.
    pub(crate) fn about(self, subject: &str) -> Self {
        let message = format!("{subject}: {}", self.message);
        Self { message, ..self }
    }

    pub(crate) fn verdict(self) -> Verdict {
        match self.class {
            Class::Transient => Verdict::Waiting(self.message),
            Class::Refused | Class::Invalid => Verdict::Failed(self.message),
        }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        let (class, cause) = classify(&error);
        Self {
            class,
            cause,
            message: error.describe(),
            fields: error.status().map(fields_of).unwrap_or_default(),
        }
    }
}

fn fields_of(status: &Status) -> Vec<String> {
    let causes = status.details.iter().flat_map(|details| &details.causes);
    causes.map(|cause| cause.field.clone()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn error(code: u16, reason: &str, cause: &Value) -> kube::Error {
        let message = "field is immutable: admission webhook \"w\" cannot take tangerine";
        let causes = Vec::from_iter(cause.as_object());
        let status = json!({ "code": code, "reason": reason, "message": message, "details": { "causes": causes } });
        kube::Error::Api(from_value(status).unwrap())
    }

    #[test]
    fn a_webhook_that_names_a_field_is_asked_again_and_is_no_taken_port() {
        let cause = json!({ "reason": "FieldValueInvalid", "field": "spec.replicas" });
        let message = r#"admission webhook "w" denied the request: no"#;
        let status = json!({ "code": 422, "reason": "Invalid", "message": message, "details": { "causes": [cause] } });
        let failure = Failure::from(kube::Error::Api(from_value(status).unwrap()));
        assert_eq!(
            (failure.class, failure.cause),
            (Class::Refused, Cause::Fields)
        );
        assert!(!failure.may_be_freed());
    }

    #[test]
    fn the_structure_of_an_answer_decides_and_its_words_reach_nobody_if_it_had_a_secret() {
        use Cause::*;
        use Class::*;
        let field = |field| json!({ "reason": "FieldValueInvalid", "field": field, "message": "tangerine" });
        for (code, reason, cause, expected) in [
            (409, "AlreadyExists", json!(null), (Transient, Exists)),
            (409, "Conflict", json!(null), (Transient, Outdated)),
            (422, "Invalid", field("metadata.uid"), (Transient, Outdated)),
            (422, "Invalid", field("spec.selector"), (Invalid, Fields)),
            (
                422,
                "Invalid",
                field("spec.ports[0].nodePort"),
                (Refused, Fields),
            ),
            (
                422,
                "Invalid",
                json!({ "message": "is immutable" }),
                (Refused, Other),
            ),
            (400, "BadRequest", json!(null), (Invalid, Other)),
            (400, "", json!(null), (Refused, Other)),
            (403, "Forbidden", json!(null), (Refused, Forbidden)),
            (404, "NotFound", json!(null), (Transient, Other)),
            (413, "RequestEntityTooLarge", json!(null), (Invalid, Other)),
            (429, "TooManyRequests", json!(null), (Transient, Other)),
            (500, "", json!(null), (Transient, Unexplained)),
            (500, "InternalError", json!(null), (Transient, Other)),
        ] {
            let error = error(code, reason, &cause);
            let withheld = Failure::withholding(&error, "someone cannot");
            assert!(!withheld.message.contains("tangerine"), "{withheld:?}");
            for failure in [withheld, error.into()] {
                assert_eq!((failure.class, failure.cause), expected, "{code} {reason}");
            }
        }
    }
}
