//! Test a Kubernetes controller on a real control plane.
//!
//! A [`Cluster`] is a real etcd, API server, controller manager and scheduler on loopback. Only
//! the kubelets and one CSI driver are simulated, so it needs no containers and no root.
//!
//! ```no_run
//! use k8s_openapi::api::batch::v1::Job;
//! use windlass_testkit::{Cluster, wait_for};
//!
//! # async fn example() -> windlass_testkit::Result<()> {
//! let cluster = Cluster::builder().nodes(3).start().await?;
//! let namespace = cluster.namespace("jobs").await;
//! namespace
//!     .apply(
//!         "
//! apiVersion: batch/v1
//! kind: Job
//! metadata: {name: migrate}
//! spec:
//!   backoffLimit: 0
//!   template:
//!     metadata: {annotations: {windlass.dev/sim.exit-code: '3'}}
//!     spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}
//! ",
//!     )
//!     .await?;
//! wait_for(&namespace.api::<Job>(), "migrate", |job| {
//!     job.status.as_ref().is_some_and(|status| status.failed == Some(1))
//! })
//! .await?;
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | share one cluster between tests | [`SharedCluster`], [`TestNamespace`] |
//! | give each test a cluster to itself | [`ClusterPool`] |
//! | start from what an earlier version stored | [`ClusterBuilder::restore`] |
//! | wait for an outcome | [`wait_for`], [`wait_gone`], [`wait_for_list`], [`eventually`], [`Wait`] |
//! | make pods and nodes misbehave | [`PodBehavior`], [`SimulatedNode`] |
//! | check what happened to a disk | [`SimulatedCsi`], [`storage_class`] |
//! | record requests and inject faults | [`Faults`] |
//! | crash a controller at every write | [`Sweep`], [`Scenario`] |
//! | do so with a program in any language | [`Program`] |
//! | test controllers that run on Windlass's runtime | [`lab`] |
//! | find or install the binaries | [`Installer`] |

mod apply;
mod background;
mod builder;
mod cluster;
mod crypto;
mod error;
mod faults;
mod install;
pub mod lab;
mod namespace;
mod plane;
mod pool;
mod report;
mod restore;
mod shared;
mod sim;
pub mod storage_class;
mod sweep;
mod view;
mod wait;

pub use builder::ClusterBuilder;
pub use cluster::Cluster;
pub use error::{Error, Result};
pub use faults::{
    CrashPoint, Fault, FaultService, Faults, Injection, Match, Outcome, RecordedRequest, Verb,
};
pub use install::{Binaries, Installer};
pub use namespace::TestNamespace;
pub use plane::Process;
pub use pool::{ClusterPool, Turn};
pub use shared::SharedCluster;
pub use sim::{DetachHold, DiskState, NodeOptions, PodBehavior, SimulatedCsi, SimulatedNode};
pub use sweep::{
    Invariant, Launch, Program, Scenario, Sweep, SweepFailure, SweepReport, Trial, Until, Verdict,
    Violation,
};
pub use tower::BoxError;
pub use wait::{Wait, eventually, wait_for, wait_for_list, wait_gone};
