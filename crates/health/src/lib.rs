//! Tell whether a Kubernetes object is ready, and why a pod or a Job is not.

pub mod allocation;
mod explain;
mod job;
mod problem;
mod text;

pub use explain::{Explanation, explain_job, explain_pods};
pub use job::{JobFailure, JobFailureCause, JobOutcome};
pub use problem::{Exit, Problem};
