//! The binary, as its users run it.
#![cfg(test)]

mod command_line;
mod docs;
mod e2e;
mod endpoints;
mod install;
mod idle_cluster;
mod plan;
mod status;
mod validate;
