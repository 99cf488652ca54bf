//! Runs a Job exactly once, across restarts, TTLs and deletions.
//!
//! 1. Choose the Job's [`name`], and store it in your status.
//! 2. [`OneOff::start`] the Job, and store its UID. Starting it again finds the same Job.
//! 3. Read its [`progress`] until it has ended, and store that result.
//! 4. Only then [`release`] it. Until then, a finalizer keeps it from vanishing unseen.
//!
//! Never start a Job whose UID or result you have stored: if it is gone, it has failed. A
//! [janitor](mount_janitor) releases the Jobs of owners that were deleted before step 4.
//!
//! ```no_run
//! use windlass_jobs::{JobProgress, OneOff};
//! use windlass_runtime::Key;
//!
//! # use k8s_openapi::api::batch::v1::Job;
//! # async fn store(_: impl Sized) -> kube::Result<()> { Ok(()) }
//! # async fn example(jobs: windlass_runtime::Cache<Job>, template: windlass_api::JobTemplate, owner_uid: &str) -> kube::Result<()> {
//! const FINALIZER: &str = "example.com/result";
//!
//! let key = Key::namespaced("shop", windlass_jobs::name("migrate", &[owner_uid, "v2"]));
//! store(&key).await?;
//! let job = OneOff::new(key, &template, FINALIZER).start(&jobs).await?;
//! store(&job.metadata.uid).await?;
//!
//! // In a later reconcile.
//! let result = windlass_jobs::progress(&job, []);
//! if !matches!(result, JobProgress::Running(_)) {
//!     store(&result).await?;
//!     windlass_jobs::release(&jobs, &job, FINALIZER).await?;
//! }
//! # Ok(()) }
//! ```

mod finalizer;
mod janitor;
mod one_off;
mod progress;

pub use finalizer::{is_held, release, remove};
pub use janitor::{Custodian, Custody, mount_janitor};
pub use one_off::{OneOff, name, protect_from_drains};
pub use progress::{JobProgress, progress};
