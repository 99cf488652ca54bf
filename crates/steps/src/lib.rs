//! Ordered steps.

pub mod job;
