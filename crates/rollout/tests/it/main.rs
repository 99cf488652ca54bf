//! Drains and rollouts on a real control plane, and the status merge without one.
#![cfg(test)]

mod admission;
mod after_drain;
// Tests start in the order of their names, and this one takes the longest.
mod big_fleet;
mod capacity;
mod crashes;
mod drain;
mod endings;
mod harm;
mod lab;
mod limits;
mod merge;
mod outside;
mod overnight;
mod preview;
mod recovery;
mod restore;
mod rollouts;
mod workloads;
