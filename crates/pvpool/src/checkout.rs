//! A Checkout: observing it, planning its next step, and applying the plan.

mod apply;
mod expiry;
mod plan;
mod state;
mod status;

pub use plan::{CheckoutAction, CheckoutPlan};
pub use state::CheckoutState;
#[cfg(feature = "controller")]
pub(crate) use state::recorded_volume;
