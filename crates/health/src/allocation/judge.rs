//! Decides whether an allocation has become healthy in time.

use std::{fmt, time::Duration};

use k8s_openapi::jiff::Timestamp;

use super::{ClientStatus, State};
use crate::Problem;

/// The terms on which an allocation counts as healthy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Judge {
    min_healthy: Duration,
    deadline: Timestamp,
}

/// A [`Judge`]'s answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The pod has been running and ready for the minimum time, without a restart.
    Healthy,
    /// The pod has failed or is lost, or the deadline came while it waited for this.
    Unhealthy(Wait),
    /// It is too early to tell.
    Pending {
        /// What is missing.
        why: Wait,
        /// When the verdict will change if the pod doesn't.
        look_again: Timestamp,
    },
}

/// What stands between an allocation and health.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// The pod is not running and ready.
    Problem(Problem),
    /// The pod is ready, but not yet for the minimum time.
    MinHealthyTime,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Problem(problem) => problem.fmt(f),
            Self::MinHealthyTime => f.write_str("the pod has not been ready for long enough"),
        }
    }
}

impl Judge {
    /// A judge that wants `min_healthy` of unbroken readiness, completed by `deadline`.
    pub fn new(min_healthy: Duration, deadline: Timestamp) -> Self {
        Self {
            min_healthy,
            deadline,
        }
    }

    /// Judges the allocation as it stands at `now`.
    ///
    /// The pod's own timestamps decide, not the moment of asking: a pod that was healthy by the
    /// deadline is healthy however late one looks, and one that made it only afterwards is not.
    pub fn verdict(&self, state: &State, now: Timestamp) -> Verdict {
        let why = match &state.problem {
            Some(problem) => Wait::Problem(problem.clone()),
            None => Wait::MinHealthyTime,
        };
        if matches!(
            state.client_status,
            ClientStatus::Failed | ClientStatus::Lost
        ) {
            return Verdict::Unhealthy(why);
        }
        let healthy_at = state
            .ready_since
            .and_then(|since| since.checked_add(self.min_healthy).ok())
            .filter(|at| *at <= self.deadline);
        if healthy_at.is_some_and(|at| at <= now) {
            Verdict::Healthy
        } else if now >= self.deadline {
            Verdict::Unhealthy(why)
        } else {
            Verdict::Pending {
                why,
                look_again: healthy_at.unwrap_or(self.deadline),
            }
        }
    }
}
