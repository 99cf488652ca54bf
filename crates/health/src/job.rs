//! How a Job ended.

use std::fmt;

use k8s_openapi::api::batch::v1::Job;

use crate::text::{Detail, quote};

/// Whether a Job has ended, and how.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobOutcome {
    /// The Job has not ended. It may be suspended, or still waiting for its first pod.
    Running,
    /// The Job has the condition `Complete`.
    Succeeded,
    /// The Job has the condition `Failed`.
    Failed(JobFailure),
}

impl JobOutcome {
    /// Reads the outcome from the `Complete` and `Failed` conditions.
    ///
    /// Pod counts, `FailureTarget` and `SuccessCriteriaMet` end nothing: while only they are set,
    /// the Job's pods may still be running.
    pub fn of(job: &Job) -> Self {
        let holds = |type_: &str| {
            let conditions = job.status.as_ref()?.conditions.as_ref()?;
            conditions
                .iter()
                .find(|c| c.type_ == type_ && c.status == "True")
        };
        if let Some(failed) = holds("Failed") {
            let spec = job.spec.as_ref();
            Self::Failed(JobFailure::new(
                failed.reason.as_deref(),
                failed.message.as_deref(),
                spec.and_then(|spec| spec.active_deadline_seconds),
                spec.and_then(|spec| spec.backoff_limit),
            ))
        } else if holds("Complete").is_some() {
            Self::Succeeded
        } else {
            Self::Running
        }
    }

    /// Whether the outcome is final.
    pub fn is_terminal(&self) -> bool {
        !matches!(self, Self::Running)
    }
}

/// Why the Job controller gave up. [`explain_job`](crate::explain_job) adds what the pods say.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobFailure {
    /// The limit or rule that ended the Job.
    pub cause: JobFailureCause,
    /// The message of the `Failed` condition.
    pub message: Option<String>,
}

/// The limit or rule that ended a Job.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobFailureCause {
    /// The Job was active for longer than `spec.activeDeadlineSeconds`.
    DeadlineExceeded {
        /// The deadline.
        seconds: Option<i64>,
    },
    /// Pods failed more often than `spec.backoffLimit` allows.
    BackoffLimitExceeded {
        /// The limit.
        limit: Option<i32>,
    },
    /// A pod's failure matched a `FailJob` rule of `spec.podFailurePolicy`.
    PodFailurePolicy,
    /// Indexes of an indexed Job ran out of retries.
    FailedIndexes,
    /// Anything else.
    Other {
        /// The reason of the `Failed` condition.
        reason: Option<String>,
    },
}

impl JobFailure {
    pub(crate) fn new(
        reason: Option<&str>,
        message: Option<&str>,
        seconds: Option<i64>,
        limit: Option<i32>,
    ) -> Self {
        let cause = match reason {
            Some("DeadlineExceeded") => JobFailureCause::DeadlineExceeded { seconds },
            Some("BackoffLimitExceeded") => JobFailureCause::BackoffLimitExceeded { limit },
            Some("PodFailurePolicy") => JobFailureCause::PodFailurePolicy,
            Some("FailedIndexes" | "MaxFailedIndexesExceeded") => JobFailureCause::FailedIndexes,
            other => JobFailureCause::Other {
                reason: quote(other),
            },
        };
        Self {
            cause,
            message: quote(message),
        }
    }
}

impl fmt::Display for JobFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self.message.as_deref();
        match &self.cause {
            JobFailureCause::DeadlineExceeded { seconds } => {
                f.write_str("the Job ran longer than its activeDeadlineSeconds")?;
                seconds.map_or(Ok(()), |seconds| write!(f, " of {seconds}"))
            }
            JobFailureCause::BackoffLimitExceeded { limit } => {
                f.write_str("the Job failed and reached its backoffLimit")?;
                limit.map_or(Ok(()), |limit| write!(f, " of {limit}"))
            }
            JobFailureCause::PodFailurePolicy => {
                write!(
                    f,
                    "the Job's podFailurePolicy failed it{}",
                    Detail(None, message)
                )
            }
            JobFailureCause::FailedIndexes => f.write_str("the Job has failed indexes"),
            JobFailureCause::Other { reason } => {
                write!(f, "the Job failed{}", Detail(reason.as_deref(), message))
            }
        }
    }
}

impl std::error::Error for JobFailure {}
