//! Pools and checkouts on a real control plane, and their planners without one.
#![cfg(test)]

mod admission;
mod ageing;
mod checkouts;
mod crashes;
mod deadlines;
mod init_jobs;
mod lab;
mod migration;
mod nodes;
mod planners;
mod pools;
mod races;
mod read_only;
mod waiting;
