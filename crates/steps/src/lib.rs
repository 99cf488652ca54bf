//! Applies objects and runs Jobs in order, prunes what left the spec, and tears down in reverse.
//!
//! Inside kube's `Controller`, use [`Steps`]: it is one call in your reconciler.
//!
//! Beneath it is the [`Executor`], which leaves the finalizer and the status to you. Give it the steps
//! and what it returned last time. It goes as far as it can without waiting, and says what it waits for.
//!
//! ```no_run
//! use windlass_api::steps::{Progress, Step};
//! use windlass_runtime::{Connection, Identity};
//! use windlass_steps::{Executor, Marks, Run, Stage, Verdict};
//!
//! # use k8s_openapi::api::core::v1::ConfigMap as App;
//! # async fn store(_: &App, _: &Progress) -> kube::Result<()> { Ok(()) }
//! # async fn example(connection: Connection, app: App, steps: Vec<Step>, stored: Progress) -> kube::Result<()> {
//! // Once for the controller.
//! let executor = Executor::new(connection, Marks::new("example.com", "app-controller"));
//! executor.on_change(|owner| println!("reconcile {} again", owner.key()));
//!
//! // In each reconcile.
//! let run = Run::new(&app)
//!     .stage(Stage::new("install", &steps))
//!     .acting_as(Identity::service_account("shop", "installer"));
//! let outcome = executor.advance(&run, &stored).await;
//! store(&app, &outcome.progress).await?;
//! if let Verdict::Waiting(why) | Verdict::Failed(why) = &outcome.verdict {
//!     println!("{why}; look again after {:?}", outcome.recheck_after);
//! }
//! # Ok(()) }
//! ```
//!
//! On a [`Manager`](windlass_runtime::Manager), [`Owners`] adds the queue, the finalizer, the
//! teardown and the status write.
//!
//! With the default `controller` feature, `mount` adds the reconcilers of Task, Tasklet and
//! Namespace to a [`Manager`](windlass_runtime::Manager).

mod accessor;
mod action;
mod align;
mod attached;
mod cached;
mod change;
mod cluster;
mod compile;
mod content;
#[cfg(feature = "controller")]
mod controller;
mod criterion;
mod executor;
mod expression;
mod failure;
mod inquiry;
mod inventory;
mod janitor;
mod job_status;
mod kinds;
mod lanes;
mod managers;
mod manifest;
mod marks;
mod memory;
mod meter;
mod observed;
mod outcome;
mod owners;
mod path;
mod perform;
mod plan;
mod preview;
mod reference;
mod resume;
mod run;
mod size;
mod source;
mod target;
mod waker;
mod wanted;
mod wire;
mod workload;

pub use accessor::{Accessor, AccessorError};
pub use attached::Steps;
pub use change::{Change, Effect};
pub use content::has_keep_mark;
#[cfg(feature = "controller")]
pub use controller::{Options, check_resource, mount, preview_tasklet, rights, rules};
pub use executor::Executor;
pub use marks::{Marks, Owner};
pub use outcome::{Outcome, Reason, StageOutcome, Verdict};
pub use owners::Owners;
pub use path::{FieldPath, PathError};
pub use preview::{check, preview};
pub use run::{Run, Stage, Teardown};
