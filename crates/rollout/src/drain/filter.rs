//! Which pods go.

use std::fmt;

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};

use super::{Mark, Options, Wait, mark::asks_to_stay};
use crate::objects::{controller, has_finished, is_deleting};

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
    /// [`Options::ignore`] selects it.
    Selected,
    /// It has the label `cluster.x-k8s.io/drain: skip`.
    Marked,
}

/// Why evicting a pod needs consent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Objection {
    /// Nothing would recreate it. See [`Options::force`].
    NoController,
    /// Its data would be lost. See [`Options::delete_empty_dir_data`].
    EmptyDir,
}

impl Options {
    /// What a drain with these options does with a pod that it finds at its start.
    pub fn treatment(&self, pod: &Pod) -> Treatment {
        self.treatment_at(pod, Timestamp::now())
    }

    /// Why a pod is left to finish, given that it is.
    pub(crate) fn reason_to_wait(&self, pod: &Pod, now: Timestamp) -> Wait {
        self.mark(pod, now).map_or(Wait::Finishing, Wait::Marked)
    }

    fn mark(&self, pod: &Pod, now: Timestamp) -> Option<Mark> {
        Mark::of(pod, now).filter(|_| !self.override_marks)
    }

    pub(crate) fn treatment_at(&self, pod: &Pod, now: Timestamp) -> Treatment {
        let selects = |selector: &Option<Selector>| {
            selector
                .as_ref()
                .is_some_and(|selector| selector.matches(pod.labels()))
        };
        let mut volumes = pod
            .spec
            .iter()
            .flat_map(|spec| spec.volumes.iter().flatten());
        if pod
            .annotations()
            .contains_key("kubernetes.io/config.mirror")
        {
            Treatment::Ignore(Exemption::Mirror)
        } else if selects(&self.ignore) {
            Treatment::Ignore(Exemption::Selected)
        } else if asks_to_stay(pod) && !self.override_marks {
            Treatment::Ignore(Exemption::Marked)
        } else if has_finished(pod) {
            Treatment::Evict
        } else if controller(pod).is_some_and(|owner| owner.kind == "DaemonSet") {
            Treatment::Ignore(Exemption::DaemonSet)
        } else if is_deleting(pod) {
            // It is going whatever we do, so there is nothing to consent to.
            Treatment::Evict
        } else if selects(&self.wait_for) || self.mark(pod, now).is_some() {
            Treatment::LetFinish
        } else if controller(pod).is_none() && !self.force {
            Treatment::Refuse(Objection::NoController)
        } else if !self.delete_empty_dir_data && volumes.any(|volume| volume.empty_dir.is_some()) {
            Treatment::Refuse(Objection::EmptyDir)
        } else {
            Treatment::Evict
        }
    }
}

/// Whether the scheduler would put the pod on a cordoned node.
pub(super) fn tolerates_cordon(pod: &Pod) -> bool {
    let mut tolerations = pod
        .spec
        .iter()
        .flat_map(|spec| spec.tolerations.iter().flatten());
    tolerations.any(|toleration| {
        let [key, operator, value, effect] = [
            &toleration.key,
            &toleration.operator,
            &toleration.value,
            &toleration.effect,
        ]
        .map(|field| field.as_deref().unwrap_or_default());
        matches!(key, "" | "node.kubernetes.io/unschedulable")
            && matches!(effect, "" | "NoSchedule")
            && (operator == "Exists" || value.is_empty())
    })
}

impl fmt::Display for Exemption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Mirror => "it is a static pod",
            Self::DaemonSet => "it belongs to a DaemonSet",
            Self::CameBack => "it tolerates the cordon, and replaces a pod that was evicted",
            Self::Selected => "the ignore selector matches it",
            Self::Marked => "it is marked cluster.x-k8s.io/drain=skip",
        })
    }
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoController => "it has no controller to recreate it, and force is off",
            Self::EmptyDir => "it would lose its emptyDir data, and deleteEmptyDirData is off",
        })
    }
}
