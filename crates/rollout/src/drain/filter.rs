//! Which pods go.

use std::time::Duration;

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use windlass_health::{
    meta::{controller, is_terminating},
    pod::has_finished,
};

use super::{
    mark::{Mark, asks_to_stay},
    progress::Wait,
    treatment::{Exemption, Objection, Treatment},
};

/// Which pods a drain evicts, and how. The defaults refuse to lose anything.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// How long the pods have to leave. The default is 15 minutes.
    pub timeout: Duration,
    /// How long each pod has to stop, in place of its own grace period.
    pub grace_period_seconds: Option<u32>,
    /// Evict pods with `emptyDir` volumes, whose data is lost.
    pub delete_empty_dir_data: bool,
    /// Evict pods without a controller, which nothing recreates.
    pub force: bool,
    /// Pods that are left to finish by themselves, within the timeout.
    pub wait_for: Option<Selector>,
    /// Pods that are left alone. This beats `wait_for`.
    pub ignore: Option<Selector>,
    /// Evict pods in spite of a [`Mark`], or of the label `cluster.x-k8s.io/drain: skip`.
    pub override_marks: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            timeout: Duration::from_mins(15),
            grace_period_seconds: None,
            delete_empty_dir_data: false,
            force: false,
            wait_for: None,
            ignore: None,
            override_marks: false,
        }
    }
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
        } else if is_terminating(pod) {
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
