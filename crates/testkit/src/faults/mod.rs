//! A tower layer that records a controller's requests, and makes them go wrong.

mod handle;
mod reply;
mod request;
mod rule;
mod service;
mod state;
mod watch;

pub use self::{
    handle::Faults,
    request::{Outcome, RecordedRequest, Verb},
    rule::{CrashPoint, Fault, Injection, Match},
    service::FaultService,
};
