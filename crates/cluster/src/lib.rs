//! A ledger of a Kubernetes cluster: what its nodes have, what its pods use, and whether they would
//! still fit after a drain.
//!
//! ```
//! use k8s_openapi::api::core::v1::{Node, Pod};
//! use serde_json::{from_value, json};
//! use windlass_cluster::{Drain, LeaseRequest, Ledger, Verdict};
//!
//! let mut ledger = Ledger::new();
//! for name in ["a", "b"] {
//!     ledger.set(&from_value::<Node>(json!({
//!         "metadata": {"name": name},
//!         "status": {
//!             "allocatable": {"cpu": "2", "pods": "110"},
//!             "conditions": [{"type": "Ready", "status": "True"}],
//!         },
//!     }))?)?;
//! }
//! ledger.set(&from_value::<Pod>(json!({
//!     "metadata": {
//!         "namespace": "shop", "name": "web",
//!         "ownerReferences": [{"kind": "ReplicaSet", "controller": true}],
//!     },
//!     "spec": {"nodeName": "a", "containers": [{"resources": {"requests": {"cpu": "1500m"}}}]},
//! }))?)?;
//! assert_eq!(ledger.plan_drain(&Drain::of(["a"]))?.verdict, Verdict::Fits);
//!
//! ledger.lease("batch", &LeaseRequest::pod().cpu("1".parse()?))?;
//! assert_eq!(
//!     ledger.plan_drain(&Drain::of(["a"]))?.verdict.to_string(),
//!     "pod shop/web fits on no node: 1 being drained, 1 short of cpu",
//! );
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Ledger`] and [`ipam::Ipam`] are synchronous and need no client. The default feature `client`
//! adds `SharedLedger`, which follows watches and lets callers wait for a lease, and
//! `ipam::IpamStore`, which keeps addresses in the cluster.
//!
//! Leases are advisory. They bind the users of one ledger; the scheduler doesn't see them.

mod drain;
mod intern;
pub mod ipam;
mod key;
mod lease;
mod leasing;
mod ledger;
mod placement;
mod quantity;
mod records;
mod resources;
#[cfg(feature = "client")]
mod shared;

pub use drain::{Drain, DrainPlan, Fate, Move, NoSuchNode, Simulation, Verdict};
pub use key::ObjectKey;
pub use lease::{Lease, LeaseError, LeaseRequest};
pub use ledger::{IngressClassSummary, InvalidObject, Kind, Ledger, Totals, Tracked, Usage};
pub use placement::{Objection, Placement, Refusal, Unmodelled};
pub use quantity::{Quantity, QuantityError};
pub use records::{Route, can_mount, selects_node, selects_replicas, tolerates, tolerates_cordon};
pub use resources::{Resource, Resources};
#[cfg(feature = "client")]
pub use shared::{LoadError, NotSynced, SharedLedger, WaitError};
