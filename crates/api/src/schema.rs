//! Schema fragments that several kinds share.
//!
//! Every list and string has a limit: the server refuses a CEL rule whose worst case it can't bound.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

pub(crate) const DNS_LABEL: &str = r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$";
pub(crate) const DNS_SUBDOMAIN: &str =
    r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$";

/// The status of an object that nobody has reconciled. Without it, Helm takes that object for ready.
pub(crate) fn unobserved_status() -> Value {
    json!({ "observedGeneration": unobserved() })
}

pub(crate) fn unobserved() -> i64 {
    -1
}

pub(crate) fn labels(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "maxProperties": 128, "additionalProperties": { "type": "string", "maxLength": 63 } })
}

pub(crate) fn annotations(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "maxProperties": 128, "additionalProperties": { "type": "string", "maxLength": 262_144 } })
}

pub(crate) fn condition_status(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "string", "enum": ["True", "False", "Unknown"] })
}

pub(crate) fn label_selector(generator: &mut SchemaGenerator) -> Schema {
    let mut match_labels = labels(generator);
    match_labels.insert(
        "description".into(),
        "Labels that must all be present with these values.".into(),
    );
    json_schema!({
        "type": "object",
        "properties": {
            "matchLabels": match_labels,
            "matchExpressions": {
                "description": "Requirements that must all hold.",
                "type": "array",
                "maxItems": 32,
                "items": {
                    "type": "object",
                    "required": ["key", "operator"],
                    "properties": {
                        "key": { "description": "The label.", "type": "string", "minLength": 1, "maxLength": 317 },
                        "operator": {
                            "description": "How the label relates to the values.",
                            "type": "string",
                            "enum": ["In", "NotIn", "Exists", "DoesNotExist"],
                        },
                        "values": {
                            "description": "The values, for In and NotIn.",
                            "type": "array",
                            "maxItems": 256,
                            "items": { "type": "string", "maxLength": 63 },
                        },
                    },
                    "x-kubernetes-validations": [{
                        "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
                        "message": "In and NotIn need values, and Exists and DoesNotExist take none",
                        "fieldPath": ".values",
                    }],
                },
            },
        },
    })
}
