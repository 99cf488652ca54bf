//! The crate's rules, through its public API.
#![cfg(test)]

mod check;
mod edit;
mod query;
mod stage;
mod summary;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition as Standard, jiff::Timestamp};
use windlass_conditions::{Update, set};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn list(updates: impl IntoIterator<Item = Update>) -> Vec<Standard> {
    let mut conditions = Vec::new();
    for update in updates {
        set(&mut conditions, update, at(1));
    }
    conditions
}
