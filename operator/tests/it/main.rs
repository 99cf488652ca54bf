//! The binary, as its users run it.
#![cfg(test)]

// Tests start in the order of their names, and this one takes the longest.
mod api_outage;
mod bad_objects;
mod command_line;
mod completions;
mod confined;
mod crd;
mod docs;
mod drain;
mod e2e;
mod endpoints;
mod health;
mod idle_cluster;
mod install;
mod plan;
mod reboots;
mod releases;
mod requests;
mod site;
mod status;
mod stored;
mod tenants;
mod validate;
mod work;
