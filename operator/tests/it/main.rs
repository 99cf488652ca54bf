//! The binary, as its users run it.
#![cfg(test)]

mod command_line;
mod e2e;
mod endpoints;
mod install;
mod plan;
