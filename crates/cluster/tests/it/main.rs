//! Tests of the public API. Those under `live` start a real control plane.
#![cfg(test)]

mod drain;
mod exposure;
mod ipam;
mod leases;
mod ledger;
#[cfg(feature = "client")]
mod live;
mod objects;
mod placement;
mod properties;
mod quantity;
mod random;
#[cfg(feature = "client")]
mod waiting;
