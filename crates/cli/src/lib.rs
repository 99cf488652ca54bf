//! What the commands of `windlass` do and show. The binary adds only their flags.
//!
//! The errors are for people: print them with [`windlass_runtime::describe`].
//!
//! ```no_run
//! use std::io;
//!
//! use windlass_cli::{Format, kubeconfig, status};
//!
//! # async fn run() -> anyhow::Result<()> {
//! let client = kube::Client::try_from(kubeconfig::load(None, None).await?)?;
//! let query = status::Query::parse(Some("pool/cache"), None)?.within(Some("ci".into()))?;
//! let (mut out, mut warnings) = (io::stdout(), io::stderr());
//! let mut printer = status::Printer::new(Format::Text, &mut out, &mut warnings);
//! status::show(&client, &query, &mut printer).await?;
//! # Ok(()) }
//! ```

pub mod conventions;
pub mod drain;
pub mod fit;
pub mod health;
pub mod kubeconfig;
mod names;
mod output;
pub mod plan;
pub mod release;
pub mod rollout;
pub mod status;
pub mod validate;
pub mod wait;

pub use output::{Format, one_line};
