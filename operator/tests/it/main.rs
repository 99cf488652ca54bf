//! The binary, as its users run it.
#![cfg(test)]

mod bad_objects;
mod command_line;
mod docs;
mod e2e;
mod endpoints;
mod idle_cluster;
mod install;
mod outage;
mod plan;
mod requests;
mod site;
mod status;
mod stored;
mod validate;
mod work;
