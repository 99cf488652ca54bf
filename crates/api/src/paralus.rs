//! `cluster.paralus.dev/v2`: resources that are made of ordered steps.

mod condition;
mod namespace;
mod policies;
mod stages;
mod task;
mod tasklet;

pub use condition::StageCondition;
use kube::CustomResourceExt;
pub use namespace::{Namespace, NamespaceSpec, NamespaceStage, NamespaceStatus};
pub use task::{Task, TaskSpec, TaskStage, TaskStatus, TaskletTemplate};
pub use tasklet::{Tasklet, TaskletSpec, TaskletStage, TaskletStatus};

use crate::bundle::Bundle;

/// Holds a deleted resource until its teardown has run.
pub const FINALIZER: &str = "cluster.paralus.dev.v2.predelete";
/// On a step's object or Job: the resource that owns it, as JSON.
pub const OWNER_REF: &str = "paralus.dev/ownerRef";
/// On a resource: the names of the steps that were pruned last, as JSON. It is never read.
pub const PRUNED: &str = "paralus.dev/pruned";
/// Paralus's copy of the last applied manifest. Managed fields replace it, and it is dropped.
pub const ORIGINAL: &str = "paralus.dev/original";
/// On a resource: each new value retries its failed steps.
pub const RETRY: &str = "windlass.dev/retry";
/// On a resource: what it resumes from when it is restored from a backup, which has no status.
pub const RESUME: &str = "windlass.dev/resume";
/// On a resource: `skip-pre-delete` or `orphan`, the ways out of a teardown that is stuck.
pub const TEARDOWN: &str = "windlass.dev/teardown";

/// The definitions and policies of [`Task`], [`Tasklet`] and [`Namespace`].
pub fn bundle() -> Bundle {
    Bundle {
        crds: vec![Task::crd(), Tasklet::crd(), Namespace::crd()],
        policies: policies::all(),
    }
}
