//! Checks a value against a schema, in the server's order: unknown fields and defaults, then types
//! and limits, then rules.

use std::collections::HashMap;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::{
    Problem, SchemaError, metadata,
    problem::join,
    schema::{Format, Schema, Type, visible},
};

/// Reports and drops unknown fields, drops the nulls that stand for an absence, and adds defaults.
pub(crate) fn complete(
    schema: &Schema,
    value: &mut Value,
    path: &str,
    problems: &mut Vec<Problem>,
) {
    match (value, &schema.items) {
        (Value::Object(fields), _) if schema.type_ == Some(Type::Object) => {
            fields.retain(|name, value| {
                let Some(field) = schema.field(name) else {
                    if !schema.is_open {
                        problems.push(Problem::new(join(path, name), unknown(schema, name)));
                    }
                    return schema.is_open;
                };
                field.nullable || !value.is_null()
            });
            for (name, field) in &schema.properties {
                if let Some(default) = &field.default {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
            for (name, value) in fields {
                if let Some(field) = schema.field(name) {
                    complete(field, value, &join(path, name), problems);
                }
            }
        }
        (Value::Array(items), Some(schema)) => {
            for (index, item) in items.iter_mut().enumerate() {
                complete(schema, item, &format!("{path}[{index}]"), problems);
            }
        }
        _ => {}
    }
}

fn unknown(schema: &Schema, name: &str) -> String {
    let name = name.to_lowercase();
    let distances = schema
        .properties
        .keys()
        .map(|known| (strsim::osa_distance(&known.to_lowercase(), &name), known));
    match distances.min().filter(|(distance, _)| *distance <= 2) {
        Some((_, known)) => format!("unknown field; did you mean {known}?"),
        None => "unknown field".into(),
    }
}

/// Returns whether the value is well enough formed for the rules above it to be asked.
pub(crate) fn check(
    schema: &Schema,
    value: &Value,
    path: &str,
    problems: &mut Vec<Problem>,
) -> Result<bool, SchemaError> {
    if value.is_null() && schema.nullable {
        return Ok(true);
    }
    if let Some(message) = wrong_type(schema, value) {
        problems.push(Problem::new(path, message));
        return Ok(false);
    }
    let mut is_sound = true;
    if let Some(message) = beyond_limits(schema, value)? {
        problems.push(Problem::new(path, message));
        is_sound = false;
    }
    match (value, &schema.items) {
        (Value::Object(fields), _) => {
            for name in schema
                .required
                .iter()
                .filter(|name| !fields.contains_key(*name))
            {
                problems.push(Problem::new(join(path, name), "is required"));
                is_sound = false;
            }
            for (name, value) in fields {
                if let Some(field) = schema.field(name) {
                    is_sound &= check(field, value, &join(path, name), problems)?;
                }
            }
        }
        (Value::Array(items), Some(item_schema)) => {
            for (index, item) in items.iter().enumerate() {
                is_sound &= check(item_schema, item, &format!("{path}[{index}]"), problems)?;
            }
            if is_sound && !schema.list_keys.is_empty() {
                duplicates(&schema.list_keys, items, path, problems);
            }
        }
        _ => {}
    }
    if schema.is_resource {
        metadata::check(value, path, problems);
    }
    if is_sound {
        for rule in &schema.rules {
            problems.extend(rule.check(|| visible(schema, value), path)?);
        }
    }
    Ok(is_sound)
}

fn wrong_type(schema: &Schema, value: &Value) -> Option<String> {
    let (fits, wanted) = match schema.type_ {
        _ if schema.is_int_or_string => (
            value.is_i64() || value.is_string(),
            "an integer or a string",
        ),
        Some(Type::Array) => (value.is_array(), "a list"),
        Some(Type::Boolean) => (value.is_boolean(), "true or false"),
        Some(Type::Integer) => (value.is_i64(), "an integer"),
        Some(Type::Object) => (value.is_object(), "an object"),
        Some(Type::String) => (value.is_string(), "a string"),
        None => return None,
    };
    let wants_text = schema.is_int_or_string || schema.type_ == Some(Type::String);
    let found = match value {
        Value::Bool(_) if wants_text => {
            "a boolean: quote it, as YAML takes y, n, yes, no, on and off for booleans too"
        }
        Value::Number(_) if wants_text => "a number: quote it",
        Value::Number(_) if schema.type_ == Some(Type::Integer) => {
            "a fraction or a number beyond 64 bits"
        }
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    };
    (!fits).then(|| format!("must be {wanted}, not {found}"))
}

fn beyond_limits(schema: &Schema, value: &Value) -> Result<Option<String>, SchemaError> {
    let size = match value {
        Value::String(text) => Some((text.chars().count(), "characters")),
        Value::Array(items) => Some((items.len(), "items")),
        Value::Object(fields) => Some((fields.len(), "entries")),
        _ => None,
    };
    let (number, text) = (value.as_f64(), value.as_str());
    let message = if !schema.choices.is_empty() && !schema.choices.contains(value) {
        let choices: Vec<_> = schema.choices.iter().filter_map(Value::as_str).collect();
        format!("must be one of {}", choices.join(", "))
    } else if let Some((_, least)) = number.zip(schema.minimum).filter(|(n, least)| n < least) {
        format!("must be at least {least}")
    } else if let Some((_, most)) = number.zip(schema.maximum).filter(|(n, most)| n > most) {
        format!("must be at most {most}")
    } else if let Some(((size, unit), least)) = size
        .zip(schema.min_size)
        .filter(|((size, _), least)| size < least)
    {
        format!("has {size} {unit}, and needs at least {least}")
    } else if let Some(((size, unit), most)) = size
        .zip(schema.max_size)
        .filter(|((size, _), most)| size > most)
    {
        format!("has {size} {unit}, and may have at most {most}")
    } else if let Some((_, pattern)) = text
        .zip(schema.pattern()?)
        .filter(|(text, pattern)| !pattern.is_match(text))
    {
        format!("must match {pattern}")
    } else if schema.format == Some(Format::DateTime) && text.is_some_and(|text| !is_time(text)) {
        "must be a time such as 2030-01-31T22:00:00Z".into()
    } else {
        return Ok(None);
    };
    Ok(Some(message))
}

/// jiff also reads a space for the `T`, and a time without seconds.
fn is_time(text: &str) -> bool {
    matches!(text.as_bytes().get(10..17), Some([b'T' | b't', .., b':']))
        && text.parse::<Timestamp>().is_ok()
}

fn duplicates(keys: &[String], items: &[Value], path: &str, problems: &mut Vec<Problem>) {
    let mut first = HashMap::new();
    for (index, item) in items.iter().enumerate() {
        let identity: Vec<_> = keys.iter().map(|key| &item[key]).collect();
        let earlier = *first.entry(identity).or_insert(index);
        if earlier != index {
            let message = format!("has the same {} as {path}[{earlier}]", keys.join(" and "));
            problems.push(Problem::new(format!("{path}[{index}]"), message));
        }
    }
}
