//! The executor and the three resources, on a real control plane.
#![cfg(test)]

mod accessor;
mod admission;
mod crashes;
mod jobs;
mod lab;
mod library;
mod namespaces;
mod objects;
mod order;
mod outside;
mod pruning;
mod rights;
mod tasks;
mod teardown;
