//! One status for all of a pod's containers.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{TaskPhase, TaskState};

/// The overall status of an allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ClientStatus {
    /// No task runs, and at least one is still to run.
    #[default]
    Pending,
    /// At least one task runs, and none has failed for good.
    Running,
    /// Every task has ended, and none failed.
    Complete,
    /// A task has failed for good.
    Failed,
    /// The node is unreachable, so the last report can't be trusted.
    Unknown,
    /// The pod vanished before it was seen to end.
    Lost,
}

impl ClientStatus {
    /// The status of a group of tasks, by first match: one dead and failed gives `Failed`, one
    /// running `Running`, one pending `Pending`, and anything else `Complete`.
    pub fn of_tasks<'a>(tasks: impl IntoIterator<Item = &'a TaskState>) -> Self {
        let mut status = Self::Complete;
        for task in tasks {
            match task.state {
                TaskPhase::Dead if task.failed => return Self::Failed,
                TaskPhase::Running => status = Self::Running,
                TaskPhase::Pending if status == Self::Complete => status = Self::Pending,
                _ => {}
            }
        }
        status
    }

    /// Whether the status is final: `Complete`, `Failed` or `Lost`.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Complete | Self::Failed | Self::Lost)
    }
}

impl fmt::Display for ClientStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Complete => "complete",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
            Self::Lost => "lost",
        })
    }
}
