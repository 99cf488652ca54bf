//! Choosing nodes for pods.

mod board;
mod outcome;
mod seat;

pub(crate) use board::Board;
pub use outcome::{Objection, Placement, Refusal, Unmodelled};
