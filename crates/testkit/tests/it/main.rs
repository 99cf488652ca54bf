//! The testkit, tested on the control plane that it starts.

// The allowance for tests in clippy.toml doesn't reach the functions that tests share.
#![allow(clippy::unwrap_used, clippy::panic)]

mod access;
mod apply;
mod cleanup;
mod faults;
mod fixture;
mod install;
mod nodes;
mod planted;
mod pods;
mod storage;
mod sweep;
mod waits;
