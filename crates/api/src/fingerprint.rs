use std::fmt::Write;

use serde_json::Value;
use sha2::{Digest, Sha256};

/// The SHA-256 of a JSON value with its keys sorted, in hexadecimal.
///
/// Fingerprints are stored in clusters, so this function never changes.
pub fn fingerprint(mut value: Value) -> String {
    value.sort_all_objects();
    Sha256::digest(value.to_string())
        .iter()
        .fold(String::new(), |mut hex, byte| {
            // Writing to a string can't fail.
            let _ = write!(hex, "{byte:02x}");
            hex
        })
}

/// Drops the fields that are null, `{}` or `[]`, at any depth.
///
/// Go clients add such fields to a template when they update its object. Fingerprint a template in
/// this form, or that would count as a change.
pub fn without_empty_values(value: Value) -> Value {
    let is_empty = |value: &Value| match value {
        Value::Null => true,
        Value::Object(fields) => fields.is_empty(),
        Value::Array(items) => items.is_empty(),
        _ => false,
    };
    match value {
        Value::Object(fields) => {
            let fields = fields
                .into_iter()
                .map(|(key, value)| (key, without_empty_values(value)));
            fields.filter(|(_, value)| !is_empty(value)).collect()
        }
        Value::Array(items) => items.into_iter().map(without_empty_values).collect(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_fingerprint_is_the_sha256_of_sorted_compact_json() {
        assert_eq!(
            fingerprint(json!({ "b": [1, "é"], "a": { "d": null, "c": true } })),
            "db6c191e9f212a6b676c6da3e0d471bc6555c472bb165519f893de785c923a26"
        );
    }

    #[test]
    fn what_go_clients_add_is_dropped_and_nothing_else() {
        let typed = json!({ "metadata": { "creationTimestamp": null }, "list": [{ "resources": {}, "args": [""] }], "n": 0 });
        assert_eq!(
            without_empty_values(typed),
            json!({ "list": [{ "args": [""] }], "n": 0 })
        );
    }
}
