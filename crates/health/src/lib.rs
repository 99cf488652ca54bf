//! Tell whether a Kubernetes object is ready, and why a pod or a Job is not.
//!
//! Everything here is a plain function of objects that you already hold: no client, no clock.
//!
//! ```
//! use k8s_openapi::{api::apps::v1::Deployment, jiff::Timestamp};
//! use windlass_health::{Options, Status, readiness};
//!
//! let deployment: Deployment = serde_json::from_value(serde_json::json!({
//!     "metadata": {"name": "web", "generation": 2},
//!     "spec": {"replicas": 3},
//!     "status": {"observedGeneration": 2, "replicas": 3, "updatedReplicas": 1},
//! }))?;
//!
//! let answer = readiness(&deployment, &Options::strict(Timestamp::now()))?;
//! assert_eq!(answer.status, Status::InProgress);
//! assert_eq!(answer.reason.to_string(), "1 of 3 pods are updated");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Question | Ask |
//! |---|---|
//! | Is this object ready? | [`readiness`] |
//! | Is a metadata watch enough to know? | [`needs_more_than_metadata`] |
//! | Will a status ever come? | [`never_gets_status`] |
//! | Has this pod finished? | [`pod::has_finished`] |
//! | How did this Job end? | [`JobOutcome::of`] |
//! | Why does it wait, or why did it fail? | [`explain_job`], [`explain_pods`], [`explain_creation`], [`stuck_pod`] |
//! | Has this pod been healthy for long enough? | [`allocation::Judge`] |

pub mod allocation;
mod creation;
mod explain;
mod job;
pub mod meta;
pub mod name;
pub mod node;
pub mod pod;
mod problem;
mod readiness;
mod stuck_pod;
mod text;

pub use creation::{FAILED_CREATE, explain_creation};
pub use explain::{Explanation, explain_job, explain_pods};
pub use job::{JobFailure, JobFailureCause, JobOutcome};
pub use problem::{Exit, Problem};
pub use readiness::{
    Basis, Error, Options, PodCount, Readiness, Reason, Reported, Status, is_outdated,
    needs_more_than_metadata, never_gets_status, readiness,
};
pub use stuck_pod::{StuckPod, stuck_pod};
