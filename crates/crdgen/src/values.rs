//! Compares what two schemas say of one value, leaving out the values within it.

use std::{collections::BTreeSet, fmt::Display};

use serde_json::{Value, json};

use crate::{
    finding::Changes,
    schema::{Bound, Schema, bounds, field, fields, sizes},
};

/// Both have the same type.
pub(crate) fn compare(old: &Schema, new: &Schema, changes: &mut Changes) {
    choices(old, new, changes);
    limits(old, new, changes);
    text(old, new, changes);
    merging(old, new, changes);
    rules(old, new, changes);
    let [before, after] = [old, new].map(|schema| schema.default.as_ref().map(|json| &json.0));
    let comparable = after.map(|after| without_new_fields(after.clone(), old, new));
    if !same(
        before.unwrap_or(&Value::Null),
        &comparable.unwrap_or_default(),
    ) {
        changes.breaking(changed("the default", before, after));
    }
}

/// An object's default names the defaults of its fields, so it grows with each new one.
fn without_new_fields(mut default: Value, old: &Schema, new: &Schema) -> Value {
    if let Some(object) = default.as_object_mut() {
        for (name, after) in fields(new) {
            if let (Some(value), Some(before)) = (object.remove(name), field(old, name)) {
                object.insert(name.clone(), without_new_fields(value, before, after));
            }
        }
    }
    default
}

pub(crate) fn changed<T: Display>(what: &str, old: Option<T>, new: Option<T>) -> String {
    let [old, new] = [old, new].map(|value| value.map_or("none".into(), |value| value.to_string()));
    format!("{what} changed from {old} to {new}")
}

/// Generators differ on whether they write `1` or `1.0`.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter()
                    .all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

fn choices(old: &Schema, new: &Schema, changes: &mut Changes) {
    let [before, after] =
        [old, new].map(|schema| schema.enum_.as_ref().filter(|all| !all.is_empty()));
    let Some(after) = after else { return };
    let Some(before) = before else {
        return changes.breaking(format!("only {} are allowed now", json!(after)));
    };
    for value in before.iter().filter(|value| !value.0.is_null()) {
        if !after.iter().any(|kept| same(&kept.0, &value.0)) {
            changes.breaking(format!("{} is no longer allowed", value.0));
        }
    }
}

fn limits(old: &Schema, new: &Schema, changes: &mut Changes) {
    for ([min, max], [new_min, new_max]) in sizes(old).into_iter().zip(sizes(new)) {
        if new_min.1.unwrap_or(0) > min.1.unwrap_or(0) {
            changes.breaking(changed(min.0, min.1, new_min.1));
        }
        if new_max.1.unwrap_or(i64::MAX) < max.1.unwrap_or(i64::MAX) {
            changes.breaking(changed(max.0, max.1, new_max.1));
        }
    }
    let is_integer = new.type_.as_deref() == Some("integer");
    for ((before, after), inward) in bounds(old).into_iter().zip(bounds(new)).zip([1.0, -1.0]) {
        let strictness = |bound: Bound| match (bound.limit * inward, bound.is_exclusive) {
            (limit, true) if is_integer => (limit.floor() + 1.0, false),
            (limit, false) if is_integer => (limit.ceil(), false),
            exact => exact,
        };
        if let Some(after) = after
            && before.is_none_or(|before| strictness(after) > strictness(before))
        {
            changes.breaking(changed(after.keyword, before, Some(after)));
        }
    }
    if let Some(step) = new.multiple_of
        && old
            .multiple_of
            .is_none_or(|before| (before / step).fract() > 0.0)
    {
        changes.breaking(changed("multipleOf", old.multiple_of, Some(step)));
    }
}

fn text(old: &Schema, new: &Schema, changes: &mut Changes) {
    // A pattern that differs may be wider, but nothing here can show that.
    if new.pattern.is_some() && new.pattern != old.pattern {
        changes.breaking(changed(
            "the pattern",
            old.pattern.as_ref(),
            new.pattern.as_ref(),
        ));
    }
    let (before, after) = (old.format.as_deref(), new.format.as_deref());
    match (before, after) {
        (_, None) | (None, Some("int64" | "double")) => {}
        _ if before == after => {}
        // Every stored value fits, but a new one may not fit an old client.
        (Some("int32"), Some("int64")) | (Some("float"), Some("double")) => {
            changes.warning(changed("the format", before, after));
        }
        _ => changes.breaking(changed("the format", before, after)),
    }
}

/// How server-side apply merges the value.
fn merging(old: &Schema, new: &Schema, changes: &mut Changes) {
    let lists = [old, new].map(|s| s.x_kubernetes_list_type.as_deref().unwrap_or("atomic"));
    let maps = [old, new].map(|s| s.x_kubernetes_map_type.as_deref().unwrap_or("granular"));
    for (what, [before, after]) in [("the list type", lists), ("the map type", maps)] {
        if before != after {
            changes.breaking(changed(what, Some(before), Some(after)));
        }
    }
    let [before, after] = [old, new].map(|schema| {
        let keys = schema.x_kubernetes_list_map_keys.iter().flatten();
        json!(keys.collect::<BTreeSet<_>>())
    });
    if lists[0] == lists[1] && before != after {
        changes.breaking(changed("the list's keys", Some(before), Some(after)));
    }
}

fn rules(old: &Schema, new: &Schema, changes: &mut Changes) {
    let [before, after] = [old, new].map(|schema| {
        let rules = schema.x_kubernetes_validations.iter().flatten();
        let words = rules.map(|rule| rule.rule.split_whitespace().collect::<Vec<_>>());
        words.map(|words| words.join(" ")).collect::<BTreeSet<_>>()
    });
    for rule in after.difference(&before) {
        changes.warning(format!("a new validation rule: {rule}"));
    }
    // Some generators spell out what `x-kubernetes-int-or-string` means, and some don't.
    if new.x_kubernetes_int_or_string != Some(true) {
        for (keyword, before, after) in [
            ("allOf", &old.all_of, &new.all_of),
            ("anyOf", &old.any_of, &new.any_of),
            ("oneOf", &old.one_of, &new.one_of),
        ] {
            if after.is_some() && before != after {
                changes.warning(format!("{keyword} is new or has changed"));
            }
        }
    }
    if new.not.is_some() && old.not != new.not {
        changes.warning("not is new or has changed");
    }
    if new.x_kubernetes_embedded_resource == Some(true)
        && old.x_kubernetes_embedded_resource != Some(true)
    {
        changes.breaking("it must now be a resource, with apiVersion and kind");
    }
}
