//! Drains and rollouts on a real control plane, and the status merge without one.
#![cfg(test)]

mod admission;
mod after_drain;
mod capacity;
mod crashes;
mod drain;
mod endings;
mod fleet;
mod lab;
mod limits;
mod merge;
mod outside;
mod overnight;
mod preview;
mod recovery;
mod rollouts;
mod workloads;
