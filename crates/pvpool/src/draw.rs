//! A claim that has a pool as its data source: observing it, planning its next step, and applying the plan.
//!
//! The claim is its user's. It never gets a `volumeName` from us, since that can't be taken back if
//! the spare is lost, and it is never deleted. So the swap itself is the only record of a draw.

mod apply;
mod plan;
mod state;

pub use plan::{DrawAction, DrawPlan};
pub use state::DrawState;
