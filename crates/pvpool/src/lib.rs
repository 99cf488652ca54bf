//! Pools of pre-provisioned, pre-filled volumes, and their hand-over to a claim in milliseconds.
//!
//! A volume goes to a Checkout, or to any claim that has the pool as its data source: a *draw*.
//!
//! Each reconcile has three parts. [`PoolState`], [`CheckoutState`] and [`DrawState`] hold what was
//! observed. Their `plan` decides, without I/O or a clock. The plan's `apply` writes, with preconditions.
//!
//! ```
//! use k8s_openapi::jiff::Timestamp;
//! use serde_json::{from_value, json};
//! use windlass_api::pvpool::Pool;
//! use windlass_pvpool::{PoolAction, PoolState};
//!
//! let labels = json!({ "app": "cache" });
//! let pool: Pool = from_value(json!({
//!     "metadata": { "name": "cache", "namespace": "ci", "finalizers": [Pool::FINALIZER] },
//!     "spec": {
//!         "replicas": 3,
//!         "selector": { "matchLabels": labels },
//!         "template": {
//!             "metadata": { "labels": labels },
//!             "spec": { "resources": { "requests": { "storage": "1Gi" } } },
//!         },
//!     },
//! }))?;
//!
//! let plan = PoolState::new(pool, []).plan(Timestamp::now(), &mut rand::rng());
//! assert!(matches!(plan.actions(), [PoolAction::CreateSpare { .. }, _, _]));
//! # Ok::<(), serde_json::Error>(())
//! ```
//!
//! With the default `controller` feature, `mount` adds the finished reconcilers to a
//! [`Manager`](windlass_runtime::Manager).

mod access;
mod checkout;
#[cfg(feature = "controller")]
mod controller;
mod copy;
mod deadline;
mod demand;
mod draw;
mod error;
mod handover;
mod inventory;
mod lineage;
pub mod marks;
mod pool;
mod read_only;
mod recorded;
mod refusal;
mod replica;
mod shape;
mod source;
mod template;
mod topology;
mod waiter;

pub use checkout::{CheckoutAction, CheckoutPlan, CheckoutState};
#[cfg(feature = "controller")]
pub use controller::{Options, mount, rights, rules};
pub use demand::Demand;
pub use draw::{DrawAction, DrawPlan, DrawState};
pub use error::Error;
pub use inventory::Inventory;
pub use pool::{PoolAction, PoolPlan, PoolState};
pub use refusal::{Refusal, Request};
pub use replica::{PoolReplica, ReplicaState, Staleness};
pub use template::DEFAULT_INIT_IMAGE;
pub use waiter::Waiter;
