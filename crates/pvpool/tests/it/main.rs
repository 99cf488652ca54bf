//! Pools and checkouts on a real control plane, and their planners without one.
#![cfg(test)]

mod admission;
mod checkouts;
mod crashes;
mod init_jobs;
mod lab;
mod migration;
mod planners;
mod pools;
mod races;
mod read_only;
mod waiting;
