//! What a drain does with a pod.

use std::fmt;

/// What a drain does with a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Treatment {
    /// Evicts it.
    Evict,
    /// Lets it finish, and evicts what is left.
    LetFinish,
    /// Leaves it on the node.
    Ignore(Exemption),
    /// Stops, and evicts no pod at all.
    Refuse(Objection),
}

/// Why a pod stays on a drained node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exemption {
    /// It stands for a static pod, which only the kubelet can stop.
    Mirror,
    /// Its `DaemonSet` would put it back.
    DaemonSet,
    /// It tolerates the cordon, and replaces a pod that was evicted.
    CameBack,
    /// [`Options::ignore`](super::Options::ignore) selects it.
    Selected,
    /// It has the label `cluster.x-k8s.io/drain: skip`.
    Marked,
    /// [`Options::only`](super::Options::only) doesn't select it.
    NotSelected,
    /// It is past [`Options::skip_wait_for_delete`](super::Options::skip_wait_for_delete).
    LongDeleted,
}

/// Why evicting a pod needs consent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Objection {
    /// Nothing would recreate it. See [`Options::force`](super::Options::force).
    NoController,
    /// Its data would be lost. See [`Options::delete_empty_dir_data`](super::Options::delete_empty_dir_data).
    EmptyDir,
    /// It would stay. See [`Options::ignore_daemon_sets`](super::Options::ignore_daemon_sets).
    DaemonSet,
}

impl fmt::Display for Exemption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Mirror => "it is a static pod",
            Self::DaemonSet => "it belongs to a DaemonSet",
            Self::CameBack => "it tolerates the cordon, and replaces a pod that was evicted",
            Self::Selected => "the ignore selector matches it",
            Self::Marked => "it is marked cluster.x-k8s.io/drain=skip",
            Self::NotSelected => "the pod selector doesn't match it",
            Self::LongDeleted => "it has been terminating for too long to wait for",
        })
    }
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoController => "it has no controller to recreate it, and force is off",
            Self::EmptyDir => "it would lose its emptyDir data, and deleteEmptyDirData is off",
            Self::DaemonSet => "it belongs to a DaemonSet, and ignoring those is off",
        })
    }
}
