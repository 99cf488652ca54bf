//! Why an object has its status.

use std::fmt;

use serde_json::Value;

use crate::{
    JobFailure, Problem,
    text::{Detail, quote},
};

/// Why an object has its status. It displays as a sentence for a status message, which leaves
/// naming the object to the caller.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The object exists, and reports nothing to wait for.
    Exists,
    /// The object meets the rules of its kind, or its `Ready` condition is true.
    Ready,
    /// The object has a deletion timestamp.
    Deleting,
    /// The status describes another spec than the present one.
    #[non_exhaustive]
    GenerationNotObserved {
        /// The object's generation.
        generation: i64,
    },
    /// The object's controller has written no status.
    NoStatus,
    /// The `Stalled` condition is true.
    Stalled(Reported),
    /// The `Reconciling` condition is true.
    Reconciling(Reported),
    /// The `Ready` condition has any status other than `True`.
    NotReady(Reported),
    /// Another condition than `Ready` speaks against the object.
    #[non_exhaustive]
    Condition {
        /// The condition's type.
        type_: String,
        /// What it says.
        reported: Reported,
    },
    /// A field of the status speaks against the object.
    #[non_exhaustive]
    Field {
        /// Such as `status.phase`.
        path: String,
        /// Its value, unless that is a list or a map.
        value: Option<String>,
        /// The message in the field or beside it.
        message: Option<String>,
    },
    /// The status lacks something that this kind reports once it is ready.
    Unreported(String),
    /// A part of the object is not ready, such as one of a Gateway's listeners.
    #[non_exhaustive]
    Part {
        /// The field of the status that holds the part.
        field: String,
        /// The part's name, if it has one.
        name: Option<String>,
        /// What is wrong with it.
        reason: Box<Reason>,
    },
    /// A workload has too few pods at some stage.
    #[non_exhaustive]
    TooFewPods {
        /// The stage.
        count: PodCount,
        /// How many have reached it.
        have: i32,
        /// How many must.
        want: i32,
    },
    /// A workload has more pods than it wants.
    #[non_exhaustive]
    ExtraPods {
        /// How many are still to go.
        extra: i32,
    },
    /// A workload's pods are refused, by a quota for example.
    ReplicaFailure(Reported),
    /// A workload's counts are right, but its controller hasn't declared the rollout finished.
    RolloutUnfinished,
    /// A Deployment's `Available` condition is not true.
    Unavailable,
    /// A Deployment made no progress for `progressDeadlineSeconds`.
    ProgressDeadlineExceeded(Reported),
    /// A `StatefulSet` updates its pods only when they are deleted.
    UpdatesOnDelete,
    /// A Pod is not running and ready.
    Pod(Problem),
    /// A Job has not started.
    JobNotStarted,
    /// A Job has started and not ended.
    JobRunning,
    /// A Job is suspended.
    JobSuspended,
    /// A Job has completed.
    JobComplete,
    /// A Job has failed.
    JobFailed(JobFailure),
    /// A claim has no volume yet.
    ClaimNotBound,
    /// A claim's volume is gone.
    ClaimLost,
    /// A claim will get its volume once a pod uses it.
    WaitingForFirstConsumer,
    /// A Service of type `LoadBalancer` has no cluster IP.
    NoClusterIp,
    /// A CRD is not being served yet.
    NotEstablished,
    /// A CRD was refused, most often because another has taken one of its names.
    DefinitionRefused(Reported),
}

/// A stage at which a workload counts its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodCount {
    /// The pod exists.
    Created,
    /// The pod has all the labels of the template.
    Labelled,
    /// The pod was made from the newest template.
    Updated,
    /// The pod is ready.
    Ready,
    /// The pod has been ready for `minReadySeconds`.
    Available,
}

/// What a condition of the object says. Its texts are on one line and of bounded length.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reported {
    /// The condition's status, which need not be `True`, `False` or `Unknown`.
    pub status: String,
    /// The condition's reason.
    pub reason: Option<String>,
    /// The condition's message.
    pub message: Option<String>,
}

impl Reported {
    fn detail(&self) -> Detail<'_> {
        Detail(self.reason.as_deref(), self.message.as_deref())
    }
}

impl Reason {
    pub(super) fn too_few(count: PodCount, have: i32, want: i32) -> Option<Self> {
        (have < want).then_some(Self::TooFewPods { count, have, want })
    }

    pub(super) fn too_many(have: i32, want: i32) -> Option<Self> {
        (have > want).then_some(Self::ExtraPods {
            extra: have.saturating_sub(want),
        })
    }

    /// Quotes a field of `holder`, with the message that goes with it.
    pub(super) fn field(path: &str, value: &Value, holder: &Value) -> Self {
        let beside = ["message", "phaseReason", "reason", "error"].map(|key| &holder[key]);
        let within = [
            &value["message"],
            &value[0]["message"],
            &value[0]["reason"],
            &value[0],
        ];
        let mut messages = within
            .into_iter()
            .chain(beside)
            .filter(|text| *text != value);
        Self::Field {
            path: quote(Some(path)).unwrap_or_default(),
            value: match value {
                Value::Bool(flag) => Some(flag.to_string()),
                other => quote(other.as_str()),
            },
            message: messages.find_map(|text| quote(text.as_str())),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exists => f.write_str("the object exists and reports nothing to wait for"),
            Self::Ready => f.write_str("the object is ready"),
            Self::Deleting => f.write_str("the object is being deleted"),
            Self::GenerationNotObserved { generation } => {
                write!(
                    f,
                    "its controller has not yet reported on generation {generation}"
                )
            }
            Self::NoStatus => f.write_str("its controller has not yet reported a status"),
            Self::Stalled(c) => write!(f, "the object is stalled{}", c.detail()),
            Self::Reconciling(c) => write!(f, "the object is being reconciled{}", c.detail()),
            Self::NotReady(c) => write!(f, "its Ready condition is {}{}", c.status, c.detail()),
            Self::Condition { type_, reported } => {
                write!(
                    f,
                    "its {type_} condition is {}{}",
                    reported.status,
                    reported.detail()
                )
            }
            Self::Field {
                path,
                value,
                message,
            } => {
                let value = value.as_deref().unwrap_or("set");
                write!(
                    f,
                    "its {path} is {value}{}",
                    Detail(None, message.as_deref())
                )
            }
            Self::Unreported(what) => write!(f, "its controller has not yet reported {what}"),
            Self::Part {
                field,
                name,
                reason,
            } => {
                write!(
                    f,
                    "in status.{field}{}, {reason}",
                    Detail(name.as_deref(), None)
                )
            }
            Self::TooFewPods { count, have, want } => {
                let stage = match count {
                    PodCount::Created => "created",
                    PodCount::Labelled => "fully labelled",
                    PodCount::Updated => "updated",
                    PodCount::Ready => "ready",
                    PodCount::Available => "available",
                };
                write!(f, "{have} of {want} pods are {stage}")
            }
            Self::ExtraPods { extra: 1 } => f.write_str("1 surplus pod has yet to terminate"),
            Self::ExtraPods { extra } => write!(f, "{extra} surplus pods have yet to terminate"),
            Self::ReplicaFailure(c) => {
                write!(f, "its pods cannot be created or deleted{}", c.detail())
            }
            Self::RolloutUnfinished => {
                f.write_str("its controller has not yet finished the rollout")
            }
            Self::Unavailable => f.write_str("the Deployment is not yet available"),
            Self::ProgressDeadlineExceeded(c) => write!(
                f,
                "the Deployment made no progress within its progressDeadlineSeconds{}",
                Detail(None, c.message.as_deref())
            ),
            Self::UpdatesOnDelete => {
                f.write_str("the StatefulSet updates its pods only when they are deleted")
            }
            Self::Pod(problem) => problem.fmt(f),
            Self::JobNotStarted => f.write_str("the Job has not started"),
            Self::JobRunning => f.write_str("the Job is running"),
            Self::JobSuspended => f.write_str("the Job is suspended"),
            Self::JobComplete => f.write_str("the Job has completed"),
            Self::JobFailed(failure) => failure.fmt(f),
            Self::ClaimNotBound => f.write_str("the claim is not bound to a volume"),
            Self::ClaimLost => f.write_str("the claim has lost its volume"),
            Self::WaitingForFirstConsumer => {
                f.write_str("the claim will be bound once a pod uses it")
            }
            Self::NoClusterIp => f.write_str("the Service has no cluster IP"),
            Self::NotEstablished => {
                f.write_str("the CustomResourceDefinition is not yet established")
            }
            Self::DefinitionRefused(c) => {
                write!(f, "the CustomResourceDefinition was refused{}", c.detail())
            }
        }
    }
}
