//! The parts of a controller that sit between kube-rs and your logic.
//!
//! [`Connection`], [`StatusWriter`], [`Backoff`] and [`Cache`] each work alone, also inside kube's
//! own `Controller`. A [`Manager`] runs several reconcilers on shared watches.
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use windlass_runtime::{Connection, Key, Manager, Next, Queue};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let connection = Connection::new(kube::Config::infer().await?)?;
//! let mut manager = Manager::new(connection, "example.com/stamper");
//!
//! let maps = manager.cache::<ConfigMap>();
//! let queue = Queue::new();
//! queue.follow(&maps, |map| Some(Key::of(map)));
//! manager.add_controller("stamper", &queue, move |key: Key| {
//!     let maps = maps.clone();
//!     async move {
//!         if let Some(map) = maps.get(&key) {
//!             // Sends nothing if the label is there, and never touches a newer object.
//!             maps.patch(&map, |map| {
//!                 map.metadata.labels.get_or_insert_default().insert("seen".into(), "yes".into());
//!             })
//!             .await?;
//!         }
//!         Ok::<_, kube::Error>(Next::OnChange)
//!     }
//! });
//! manager.run(std::future::pending()).await?;
//! # Ok(()) }
//! ```

mod access;
mod apply;
mod attempt;
mod backoff;
mod bulk;
mod cache;
mod connection;
mod errors;
mod events;
mod key;
mod leader;
mod lull;
mod manager;
pub mod metrics;
mod namespaces;
mod pulse;
mod queue;
mod redact;
mod refusals;
mod request;
mod request_metrics;
mod rest;
mod slots;
mod status;
pub mod time;
mod transport;
mod turns;
mod view;

pub use access::{AccessError, Rights, check_access, is_allowed, rule};
pub use apply::{apply_request, create_request};
pub use attempt::Next;
pub use backoff::{Backoff, Delays};
pub use bulk::{paged, run_all};
pub use cache::{Cache, Cacheable, Index, WatchError};
pub use connection::{ConnectError, Connection, Identity};
pub use errors::{ErrorExt, describe};
pub use events::Events;
pub use key::Key;
pub use leader::{Election, ElectionError, Leadership};
pub use lull::Lulls;
pub use manager::Manager;
pub use namespaces::{Namespaces, NamespacesError};
pub use queue::Queue;
pub use refusals::{Refusals, Refused};
pub use request::{api_in, send_unlogged};
pub use rest::Rest;
pub use status::{StatusWriter, Written};
pub use turns::Turns;
pub use view::View;
