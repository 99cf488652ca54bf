//! The crate, as its users call it.
#![cfg(test)]

mod compare;
mod task;
mod widget;
