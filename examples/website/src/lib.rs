//! A Website, and the steps that it is made of. `docs/steps-in-kube.md` walks through it.

mod plan;
mod resource;

pub use plan::plan;
pub use resource::{Website, WebsiteSpec};
