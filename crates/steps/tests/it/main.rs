//! The executor and the three resources, on a real control plane.
#![cfg(test)]

mod accessor;
mod admission;
mod adoption;
mod crashes;
mod job_objects;
mod jobs;
mod lab;
mod library;
mod namespaces;
mod objects;
mod order;
mod orphaning;
mod outside;
mod pruning;
mod recreating;
mod restore;
mod rights;
mod secrets;
mod sets;
mod sticking;
mod tasks;
mod teardown;
mod waiting;
