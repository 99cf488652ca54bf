use kube::core::Status;
use windlass_runtime::ErrorExt;

use crate::Verdict;

/// A manifest that doesn't fit its kind's schema is answered with HTTP 500 and this.
const UNTYPED: &str = "failed to create typed patch object";

/// Why a request of a step failed, in words that are safe to publish.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(crate) class: Class,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// Likely to pass by itself.
    Transient,
    /// Someone must change something that we can't watch, such as a right.
    Refused,
    /// The step must change.
    Invalid,
}

impl Failure {
    pub(crate) fn new(class: Class, message: impl Into<String>) -> Self {
        Self {
            class,
            message: message.into(),
        }
    }

    /// For a request that carried a Secret, the server's message may quote its values.
    pub(crate) fn of(error: &kube::Error, has_secret: bool) -> Self {
        let kube::Error::Api(status) = error else {
            let message = if has_secret {
                "the request failed".into()
            } else {
                error.describe()
            };
            return Self::new(Class::Transient, message);
        };
        let by_policy = ["ValidatingAdmissionPolicy", "admission webhook"]
            .iter()
            .any(|by| status.message.contains(by));
        let class = match status.code {
            500 if status.message.contains(UNTYPED) => Class::Invalid,
            _ if !error.is_refusal() => Class::Transient,
            403 => Class::Refused,
            _ if by_policy => Class::Refused,
            _ => Class::Invalid,
        };
        // These two are made from the request's URL and its user alone.
        let is_about_rights =
            status.code == 403 && status.message.contains("\" cannot ") && !by_policy;
        let is_safe = !has_secret || is_about_rights || status.code == 404;
        Self::new(
            class,
            if is_safe {
                status.message.clone()
            } else {
                reason_and_fields(status)
            },
        )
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
        Self::of(&error, false)
    }
}

fn reason_and_fields(status: &Status) -> String {
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let mut fields: Vec<_> = causes
        .map(|cause| cause.field.as_str())
        .filter(|field| !field.is_empty())
        .collect();
    let mut reason = status.reason.as_str();
    if status.message.contains(UNTYPED) {
        reason = "Invalid";
        fields.extend(
            status
                .message
                .split_once("): .")
                .and_then(|(_, rest)| rest.split(':').next()),
        );
    }
    let fields = if fields.is_empty() {
        String::new()
    } else {
        format!(" in {}", fields.join(", "))
    };
    format!(
        "HTTP {} {reason}{fields}; the message is withheld, since it may quote a Secret",
        status.code
    )
}

/// Whether the validation of the object's fields refused the request.
///
/// Only then can a new object succeed where an update failed. A policy's denial has the same code,
/// but its cause has no type, and deleting the object must be no way round it.
pub(crate) fn is_about_fields(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else {
        return false;
    };
    let causes = status
        .details
        .as_ref()
        .map_or(&[][..], |details| &details.causes);
    status.code == 422 && !causes.is_empty() && causes.iter().all(|cause| !cause.reason.is_empty())
}
