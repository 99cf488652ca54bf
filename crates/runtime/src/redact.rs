//! Takes values out of error messages. Any of them could be a Secret's.

use kube::core::Status;
use serde_json::Value;

/// Precedes the whole patched object in the refusal of a patch that doesn't decode.
const ECHO: &str = "patch: Invalid value: \"";

/// These follow the name of a policy or a webhook, and precede its own words.
const DENIALS: [&str; 2] = ["' denied request", "\" denied the request"];

const LEFT_OUT: &str = "the rest is left out, since it may quote a Secret";

/// Whether the object is a Secret, or has one inline.
pub(crate) fn holds_secret(object: &Value) -> bool {
    match object {
        Value::Object(fields) => object["kind"] == "Secret" || fields.values().any(holds_secret),
        Value::Array(items) => items.iter().any(holds_secret),
        _ => false,
    }
}

/// The server's message, without the object that it echoes when it refuses a patch.
pub(crate) fn without_echo(message: &str) -> String {
    match message.split_once(ECHO) {
        Some((_, echo)) => format!("the patched object is invalid{}", split_quoted(echo).1),
        None => message.into(),
    }
}

/// Leaves of a refusal only who refused, and which fields are at fault.
pub(crate) fn refusal(status: &mut Status) {
    let denier = DENIALS.iter().find_map(|words| {
        let (who, _) = status.message.split_once(words)?;
        // Otherwise the words are part of a quoted value.
        (!who.contains("value: ")).then(|| format!("{who}{words}"))
    });
    let summary = match denier {
        Some(denier) => denier,
        None if matches!(status.code, 400 | 422) => faults(status),
        // The other answers are made from the request's URL and its user.
        None => return,
    };
    status.message = format!("{summary}; {LEFT_OUT}");
    for cause in status.details.iter_mut().flat_map(|d| &mut d.causes) {
        cause.message.clear();
    }
}

fn faults(status: &Status) -> String {
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let invalid = causes
        .filter(|cause| !matches!(&*cause.field, "" | "patch" | "<nil>"))
        .map(|cause| {
            // The kind of fault comes first, as in `Unsupported value: "x": …`.
            let fault = cause.message.split(':').next().unwrap_or_default();
            format!("{}: {fault}", cause.field)
        });
    // Within a quoted value the quotation mark would be escaped.
    let unknown = status.message.split("unknown field \"").skip(1);
    let unknown = unknown.map(|rest| format!("unknown field \"{}\"", split_quoted(rest).0));
    let faults: Vec<_> = invalid.chain(unknown).collect();
    if faults.is_empty() {
        "the object is invalid".into()
    } else {
        format!("the object is invalid: {}", faults.join(", "))
    }
}

/// Why JSON didn't decode, without the offending value or its position in the text.
pub(crate) fn decoding(error: &serde_json::Error) -> String {
    let position = format!(" at line {} column {}", error.line(), error.column());
    let text = error.to_string();
    let text = text.trim_end_matches(&position);
    // A number that is only out of range is in a numeric field, and a Secret has none.
    let harmless = [
        "missing field",
        "unknown field",
        "duplicate field",
        "invalid value: integer",
    ];
    if !error.is_data() || harmless.iter().any(|start| text.starts_with(start)) {
        return text.into();
    }
    let serdes_own = ["invalid type", "invalid value", "unknown variant"];
    let parts = text.rsplit_once(", expected ");
    match parts.filter(|_| serdes_own.iter().any(|start| text.starts_with(start))) {
        Some((found, expected)) => {
            let found = found.split(['"', '`']).next().unwrap_or_default();
            format!("{}, expected {expected}", found.trim_end())
        }
        // A type's own message can quote the value in any way.
        None => "invalid value".into(),
    }
}

/// Splits what follows an opening quotation mark into the quoted text and the rest.
fn split_quoted(text: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let is_end = |c| {
        let ends = c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        ends
    };
    text.split_once(is_end).unwrap_or((text, ""))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
    use proptest::prelude::*;
    use serde::{Deserialize, de::DeserializeOwned};
    use serde_json::json;

    use super::*;

    #[derive(Debug, Deserialize)]
    enum Colour {
        Red,
    }

    fn complaint<T: DeserializeOwned + std::fmt::Debug>(value: &Value) -> String {
        decoding(&serde_json::from_str::<T>(&value.to_string()).unwrap_err())
    }

    fn redacted(code: u16, message: &str, causes: &Value) -> Status {
        let status = json!({ "code": code, "message": message, "details": { "causes": causes } });
        let mut status = serde_json::from_value(status).unwrap();
        refusal(&mut status);
        status
    }

    fn secret() -> impl Strategy<Value = String> {
        let traps = r#"(["`\\ ]|, expected |' denied request|unknown field "|\PC){0,6}"#;
        (traps, traps).prop_map(|(before, after)| format!("{before}tangerine{after}"))
    }

    proptest! {
        #[test]
        fn a_decoding_error_gives_the_types_and_no_value(secret in secret()) {
            let secret = json!(secret);
            prop_assert_eq!(complaint::<u8>(&secret), "invalid type: string, expected u8");
            prop_assert_eq!(complaint::<Colour>(&secret), "unknown variant, expected `Red`");
            prop_assert_eq!(complaint::<Time>(&secret), "invalid value");
        }

        #[test]
        fn a_refused_patch_names_the_unknown_field_and_no_value(secret in secret()) {
            let echo = json!(json!({ "password": secret }).to_string());
            let detail = r#"strict decoding error: unknown field "status.new""#;
            let cause = format!("Invalid value: {echo}: {detail}");
            let message = format!(r#" "" is invalid: patch: {cause}"#);
            prop_assert_eq!(without_echo(&message), format!("the patched object is invalid: {detail}"));

            let status = redacted(422, &message, &json!([{ "field": "patch", "message": cause }]));
            prop_assert_eq!(&status.message, &format!(r#"the object is invalid: unknown field "status.new"; {LEFT_OUT}"#));
            let dump = format!("{status:?}");
            prop_assert!(!dump.contains("tangerine"));
        }
    }

    #[test]
    fn a_denial_keeps_its_author_and_a_missing_right_all_its_words() {
        for denier in [
            r#"secrets "a" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request"#,
            r#"admission webhook "w.example" denied the request"#,
        ] {
            let status = redacted(403, &format!("{denier}: tangerine is weak"), &json!([]));
            assert_eq!(status.message, format!("{denier}; {LEFT_OUT}"));
        }
        let right = r#"secrets "a" is forbidden: User "u" cannot patch resource "secrets""#;
        assert_eq!(redacted(403, right, &json!([])).message, right);
    }

    #[test]
    fn a_number_in_place_of_a_string_is_left_out_too() {
        assert_eq!(
            complaint::<String>(&json!(1234)),
            "invalid type: integer, expected a string"
        );
    }
}
