use std::error::Error;

use kube::core::Status;

use crate::redact;

/// The questions that reconcilers ask of a [`kube::Error`].
pub trait ErrorExt: sealed::Sealed {
    /// The server's answer, if it gave one.
    fn status(&self) -> Option<&Status>;

    /// The HTTP status, if the server answered.
    fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// The server's message, or the chain of causes, as [`describe`] gives it.
    fn describe(&self) -> String;

    /// The object isn't there.
    fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// The cluster doesn't have the kind. A server that has it names the object that it can't find.
    fn is_unserved(&self) -> bool {
        let details = self.status().and_then(|status| status.details.as_ref());
        self.is_not_found() && details.is_none_or(|details| details.name.is_empty())
    }

    /// A precondition failed, or the name is taken: the request was based on an old view.
    fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// The server turned the request itself down, so sending it again at once is pointless.
    fn is_refusal(&self) -> bool {
        matches!(self.code(), Some(400 | 403 | 405 | 413 | 422))
    }

    /// Validation refused particular fields. A policy's denial has the same code, but its cause has no type.
    fn blames_fields(&self) -> bool {
        let details = self.status().and_then(|status| status.details.as_ref());
        let causes = details.map_or(&[][..], |details| &details.causes);
        self.code() == Some(422)
            && !causes.is_empty()
            && causes.iter().all(|cause| !cause.reason.is_empty())
    }

    /// The object is at fault, so the same request will never pass. A right, quota, policy or webhook
    /// that refuses it can change, and doesn't count.
    fn is_invalid(&self) -> bool {
        self.status().is_some_and(|status| {
            let is_malformed = matches!(
                (status.code, &*status.reason),
                (400, "BadRequest") | (405 | 413, _)
            );
            // A webhook can give any answer. The server marks it only by putting these words first.
            (is_malformed || self.blames_fields())
                && !status.message.starts_with("admission webhook")
        })
    }

    /// The write may have been applied although it didn't succeed.
    fn is_ambiguous(&self) -> bool {
        self.code().is_none_or(|code| code >= 500)
    }
}

impl ErrorExt for kube::Error {
    fn status(&self) -> Option<&Status> {
        match self {
            Self::Api(status) => Some(status),
            _ => None,
        }
    }

    fn describe(&self) -> String {
        describe(self)
    }
}

pub(crate) fn chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// An error and its causes on one line, each said once.
///
/// It leaves out kube's debug dump, the object that the server echoes when it refuses a patch, and
/// the value that failed to decode.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let root = chain(error).find_map(redacted);
    let mut parts: Vec<String> = Vec::new();
    let mut add = |text: &str| {
        if !text.is_empty() && !parts.last().is_some_and(|last| last.contains(text)) {
            parts.push(text.into());
        }
    };
    for cause in chain(error).take_while(|&cause| redacted(cause).is_none()) {
        // These only repeat their source, after a prefix that means nothing to a reader.
        if let Some(kube::Error::Api(_) | kube::Error::Service(_) | kube::Error::HyperError(_)) =
            cause.downcast_ref()
        {
            continue;
        }
        let text = cause.to_string();
        // An error may quote its source.
        let quote = root.as_ref().and_then(|(whole, _)| text.split_once(whole));
        add(quote.map_or(&text, |(own, _)| {
            own.trim_end_matches("ApiError: ").trim_end_matches(": ")
        }));
    }
    if let Some((_, safe)) = &root {
        add(safe);
    }
    parts.join(": ")
}

/// For an error that may hold values: its whole text, and what is safe to say.
fn redacted(error: &(dyn Error + 'static)) -> Option<(String, String)> {
    let safe = match error.downcast_ref::<Box<Status>>() {
        Some(status) => redact::without_echo(&status.message),
        None => redact::decoding(error.downcast_ref()?),
    };
    Some((error.to_string(), safe))
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for kube::Error {}
}

#[cfg(test)]
mod tests {
    use kube::runtime::watcher;

    use super::*;

    #[test]
    fn only_the_servers_own_validation_makes_a_request_invalid() {
        let field = serde_json::json!([{ "reason": "FieldValueInvalid", "field": "spec" }]);
        let (policy, none) = (
            serde_json::json!([{ "message": "no" }]),
            serde_json::json!([]),
        );
        let webhook = r#"admission webhook "w" denied the request"#;
        let quote = r#"spec: Invalid value: "admission webhook, ValidatingAdmissionPolicy""#;
        for (code, reason, causes, message, expected) in [
            (422, "Invalid", &field, quote, true),
            (400, "BadRequest", &none, "unknown field", true),
            (422, "Invalid", &policy, "no", false),
            (422, "Invalid", &field, webhook, false),
            (400, "BadRequest", &none, webhook, false),
            (403, "Forbidden", &none, "no", false),
        ] {
            let status = serde_json::json!({ "code": code, "reason": reason, "message": message, "details": { "causes": causes } });
            let error = kube::Error::Api(serde_json::from_value(status).unwrap());
            assert_eq!(error.is_invalid(), expected, "{error:?}");
        }
    }

    #[test]
    fn an_error_that_quotes_its_source_gives_no_value_away() {
        let message = r#" "" is invalid: patch: Invalid value: "{\"a\":\"tangerine\"}": no"#;
        let refusal = kube::Error::Api(Status::failure(message, "Invalid").boxed());
        assert_eq!(refusal.describe(), "the patched object is invalid: no");
        assert_eq!(
            describe(&watcher::Error::WatchFailed(refusal)),
            "watch stream failed: the patched object is invalid: no"
        );
        let undecodable = serde_json::from_str::<u8>(r#""tangerine""#).unwrap_err();
        assert_eq!(
            kube::Error::SerdeError(undecodable).describe(),
            "Error deserializing response: invalid type: string, expected u8"
        );
    }
}
