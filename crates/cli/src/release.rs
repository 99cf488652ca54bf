//! `windlass apply`, `diff`, `history` and `rollback`: a Tasklet that is made from rendered manifests.
//!
//! ```no_run
//! use windlass_cli::release::{Manifests, Release, Settings};
//!
//! # async fn run(connection: windlass_runtime::Connection) -> anyhow::Result<()> {
//! let rendered = Manifests::read(["deploy"], true)?.render("web", Some("shop"), &Settings::default())?;
//! let release = Release::open(&connection, "shop", "web").await?;
//! print!("{}", release.diff(&rendered).await?);
//! let ending = release.apply(&rendered, &mut std::io::stdout()).await?;
//! # Ok(()) }
//! ```

mod commands;
mod diff;
mod helm;
mod history;
mod input;
mod placement;
mod render;
mod setup;
mod store;

pub use commands::Release;
pub use diff::Diff;
pub use history::History;
pub use input::Manifests;
pub use render::{Rendered, Settings};
