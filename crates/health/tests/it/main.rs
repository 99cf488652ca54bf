//! Tests of the public API.
#![cfg(test)]

mod allocation;
mod explanations;
mod judge;
mod outside;
mod readiness;
mod recorded;
mod stuck_pod;
mod volumes;
mod workloads;

use k8s_openapi::jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;

fn parse<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}
