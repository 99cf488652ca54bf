//! The planner, driven against a small model of a cluster.

mod hooks;
mod jobs;
mod model;
mod objects;
mod order;
mod preflight;
mod properties;
mod sets;
mod teardown;
mod waiting;
mod world;
