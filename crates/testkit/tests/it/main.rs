//! The testkit, tested on the control plane that it starts.

// The allowance for tests in clippy.toml doesn't reach the functions that tests share.
#![allow(clippy::unwrap_used, clippy::panic)]

mod access;
mod apply;
mod cleanup;
mod fixture;
mod install;
mod nodes;
mod pods;
mod storage;
mod waits;
