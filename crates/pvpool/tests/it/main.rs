//! Pools and checkouts on a real control plane, and their planners without one.
#![cfg(test)]

mod access;
mod admission;
mod ageing;
mod checkouts;
mod crashes;
mod deadlines;
mod draws;
mod init_jobs;
mod lab;
mod lineage;
mod migration;
mod nodes;
mod planners;
mod pools;
mod races;
mod read_only;
mod restore;
mod sizing;
mod steering;
mod waiting;
