//! A controller for preview environments. Each takes a filled volume from a pool, migrates it, and
//! starts an app on it. `docs/writing-a-controller.md` walks through it.

mod reconcile;
mod resource;
mod steps;

pub use reconcile::mount;
pub use resource::{Preview, PreviewSpec};
