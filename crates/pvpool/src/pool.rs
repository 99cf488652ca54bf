//! A pool: observing it, planning its writes, and applying the plan.

mod ageing;
mod apply;
mod backoff;
mod census;
mod coverage;
mod plan;
mod restore;
mod rush;
mod sizing;
mod state;
mod status;

pub use plan::{PoolAction, PoolPlan};
pub use state::PoolState;
