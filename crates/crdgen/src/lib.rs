//! Writes CRDs and their API reference, and finds changes that break stored objects or clients.
//! Nothing here needs a cluster.
//!
//! This is a whole `cargo xtask crdgen`, with `--check` for CI:
//!
//! ```no_run
//! # use windlass_api::pvpool::Pool as Widget;
//! use kube::CustomResourceExt;
//! use windlass_crdgen::Crdgen;
//!
//! fn main() -> std::process::ExitCode {
//!     let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
//!     Crdgen::new(root.join("deploy/crds"), [Widget::crd()])
//!         .reference(root.join("docs/api.md"))
//!         .released(root.join("deploy/released"))
//!         .main()
//! }
//! ```
//!
//! [`compare()`], [`read()`] and [`reference()`] work on CRDs from any source.

mod compare;
mod error;
mod files;
mod finding;
mod read;
mod reference;
mod schema;
mod task;
mod values;

pub use compare::compare;
pub use error::Error;
pub use finding::{Finding, Report, Severity};
pub use read::read;
pub use reference::reference;
pub use task::{Crdgen, Mode};
