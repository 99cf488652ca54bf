//! What keeps a pod from running or being ready.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::Detail;

/// How one run of a container ended.
///
/// The termination message is left out on purpose: it can hold the container's log, and with it
/// the value of a Secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Exit {
    /// The process's exit code.
    pub code: i32,
    /// The kubelet's reason, such as `OOMKilled`, where it says more than the code does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "exit code {}{}",
            self.code,
            Detail(self.reason.as_deref(), None)
        )
    }
}

/// What keeps a pod from being healthy.
///
/// It holds no age, restart count or back-off time, so it stays equal while the trouble lasts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type")]
#[non_exhaustive]
pub enum Problem {
    /// A container failed and won't run again.
    #[non_exhaustive]
    ContainerFailed {
        /// The container's name.
        container: String,
        /// How it ended.
        exit: Exit,
    },
    /// The pod as a whole was stopped: evicted, refused by its node, or past its own deadline.
    #[non_exhaustive]
    PodFailed {
        /// The reason in the pod's status.
        reason: Option<String>,
        /// The message in the pod's status.
        message: Option<String>,
    },
    /// A container exits and is restarted without becoming ready.
    #[non_exhaustive]
    CrashLoop {
        /// The container's name.
        container: String,
        /// How its last run ended.
        exit: Option<Exit>,
    },
    /// A container's image can't be pulled.
    #[non_exhaustive]
    ImagePull {
        /// The container's name.
        container: String,
        /// The image, as the pod's spec names it.
        image: String,
    },
    /// A container can't be created as specified, most often for want of a `Secret` or `ConfigMap`.
    #[non_exhaustive]
    Config {
        /// The container's name.
        container: String,
        /// What the kubelet objects to.
        message: Option<String>,
    },
    /// The scheduler found no node.
    #[non_exhaustive]
    Unschedulable {
        /// The scheduler's account of the nodes.
        message: Option<String>,
    },
    /// The pod has no node yet, and the scheduler has not refused it.
    NotScheduled,
    /// The pod has a node, and not all of its containers have started.
    Starting,
    /// The pod runs and is not ready.
    #[non_exhaustive]
    NotReady {
        /// A container that isn't ready. Without one, the node or a readiness gate is the cause.
        container: Option<String>,
    },
    /// The pod is being deleted.
    Terminating,
    /// The pod ran to its end and won't serve again.
    Finished,
    /// The pod's node has stopped reporting.
    NodeUnreachable,
    /// The pod vanished before it was seen to end.
    Lost,
}

impl Problem {
    /// Whether something has gone wrong, as opposed to a stage that healthy pods pass through.
    pub fn is_fault(&self) -> bool {
        !matches!(
            self,
            Self::NotScheduled
                | Self::Starting
                | Self::NotReady { .. }
                | Self::Terminating
                | Self::Finished
        )
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ContainerFailed { container, exit } => {
                write!(f, "container {container} failed with {exit}")
            }
            Self::PodFailed { reason, message } => {
                write!(
                    f,
                    "the pod failed{}",
                    Detail(reason.as_deref(), message.as_deref())
                )
            }
            Self::CrashLoop { container, exit } => {
                write!(f, "container {container} is in a crash loop")?;
                exit.as_ref()
                    .map_or(Ok(()), |exit| write!(f, ", with {exit}"))
            }
            Self::ImagePull { container, image } => {
                write!(f, "container {container} cannot pull image {image}")
            }
            Self::Config { container, message } => {
                write!(
                    f,
                    "container {container} cannot be created{}",
                    Detail(None, message.as_deref())
                )
            }
            Self::Unschedulable { message } => {
                write!(
                    f,
                    "the pod is unschedulable{}",
                    Detail(None, message.as_deref())
                )
            }
            Self::NotScheduled => f.write_str("the pod has not been scheduled yet"),
            Self::Starting => f.write_str("the pod's containers have not all started"),
            Self::NotReady {
                container: Some(container),
            } => {
                write!(f, "container {container} is running but not ready")
            }
            Self::NotReady { container: None } => f.write_str("the pod is running but not ready"),
            Self::Terminating => f.write_str("the pod is being deleted"),
            Self::Finished => f.write_str("the pod has run to completion"),
            Self::NodeUnreachable => f.write_str("the pod's node is unreachable"),
            Self::Lost => f.write_str("the pod no longer exists"),
        }
    }
}
