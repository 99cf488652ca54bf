//! What would happen if nodes were drained.

mod exposure;
mod plan;
mod planner;
mod simulation;

pub(crate) use plan::HeldDrain;
pub use plan::{Drain, DrainPlan, Fate, Move, NoSuchNode, Verdict};
pub use simulation::Simulation;
