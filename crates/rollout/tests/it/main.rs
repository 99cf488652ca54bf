//! Drains and rollouts on a real control plane, and the status merge without one.
#![cfg(test)]

// Tests start in the order of their names.
mod a_long_time;
mod admission;
mod after_drain;
mod capacity;
mod crashes;
mod drain;
mod endings;
mod gates;
mod gentle_crashes;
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
mod schedules;
mod steering;
mod surge;
mod workloads;
