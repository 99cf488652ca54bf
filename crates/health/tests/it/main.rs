//! Tests of the public API.
#![cfg(test)]

mod allocation;
mod explanations;
mod general;
mod judge;
mod outside;
mod readiness;
mod recorded;
mod stuck_pod;
mod table;
mod volumes;
mod workloads;

use k8s_openapi::jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn parse<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// A status with conditions that are written as `Ready=False/Reason Synced=True`.
fn conditions(list: &str) -> Value {
    let condition = |text: &str| {
        let (type_, rest) = text.split_once('=').unwrap();
        let (status, reason) = rest.split_once('/').unwrap_or((rest, ""));
        json!({"type": type_, "status": status, "reason": reason})
    };
    json!({"conditions": list.split_whitespace().map(condition).collect::<Vec<_>>()})
}

/// The fields of both maps.
fn and(mut one: Value, other: Value) -> Value {
    (one.as_object_mut().unwrap()).extend(parse::<serde_json::Map<_, _>>(other));
    one
}
