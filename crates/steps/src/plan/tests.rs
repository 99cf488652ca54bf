//! The planner, driven against a small model of a cluster.

mod jobs;
mod model;
mod objects;
mod order;
mod properties;
mod teardown;
mod world;
