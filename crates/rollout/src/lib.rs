//! Drain a Kubernetes node, or roll a drain across a cluster.
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::Node;
//! use windlass_rollout::drain::{Drain, Options};
//! use windlass_runtime::Connection;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let connection = Connection::new(kube::Config::infer().await?)?;
//! let node = kube::Api::<Node>::all(connection.client()).get("node-1").await?;
//! Drain::new(&connection, &node, Options::default())
//!     // waiting for shop/db-0 (budget db allows no disruption)
//!     .run(|progress| println!("{progress}"))
//!     .await?;
//! # Ok(()) }
//! ```
//!
//! [`drain`] works alone. The default feature `controller` adds what needs our custom resources:
//! the `status` merge, a rollout's `preview`, the `direct` drain of several nodes with a recovery gate, and
//! `mount`, which adds the reconcilers of rollouts to a [`Manager`](windlass_runtime::Manager).

#[cfg(feature = "controller")]
mod controller;
#[cfg(feature = "controller")]
pub mod direct;
pub mod drain;
#[cfg(feature = "controller")]
mod hold;
#[cfg(feature = "controller")]
pub mod marks;
mod objects;
#[cfg(feature = "controller")]
mod order;
#[cfg(feature = "controller")]
pub mod preview;
#[cfg(feature = "controller")]
mod recovery;
#[cfg(feature = "controller")]
mod selection;
#[cfg(feature = "controller")]
pub mod status;
#[cfg(feature = "controller")]
mod taint;
mod text;
#[cfg(feature = "controller")]
mod window;
#[cfg(feature = "controller")]
mod workloads;

#[cfg(feature = "controller")]
pub use controller::{Options, mount, rights, rules};
