//! Which pods go.

use std::time::Duration;

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use windlass_health::{
    meta::{controller, is_terminating},
    pod::{has_finished, volumes},
};

use super::{
    mark::{Mark, asks_to_stay},
    progress::Wait,
    release::{controller_uid, labels_in_its_set},
    treatment::{Exemption, Objection, Treatment},
};

/// Which pods a drain evicts, and how. The defaults refuse to lose anything.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is one of kubectl's flags or ours"
)]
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
    /// Replace a Deployment's pod before evicting it, where the eviction would leave no ready pod or
    /// its budget would never allow it. The default is true.
    pub surge: bool,
    /// Drain only these pods, as with kubectl's `--pod-selector`.
    pub only: Option<Selector>,
    /// Stop waiting for a pod once its `deletionTimestamp` is this far in the past.
    pub skip_wait_for_delete: Option<Duration>,
    /// Delete pods in place of evicting them, which **bypasses their disruption budgets**. It needs
    /// the right to delete pods.
    pub disable_eviction: bool,
    /// Leave the pods of `DaemonSet` objects alone. If false, one is refused. The default is true.
    pub ignore_daemon_sets: bool,
    /// The `NodeReplacement` that the drain works for.
    pub(crate) on_behalf_of: Option<String>,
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
            surge: true,
            only: None,
            skip_wait_for_delete: None,
            disable_eviction: false,
            ignore_daemon_sets: true,
            on_behalf_of: None,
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

    /// When the wait for a terminating pod ends, whether or not it is gone.
    pub(super) fn given_up_at(&self, pod: &Pod) -> Option<Timestamp> {
        let deletion = pod.metadata.deletion_timestamp.as_ref()?;
        deletion.0.checked_add(self.skip_wait_for_delete?).ok()
    }

    fn mark(&self, pod: &Pod, now: Timestamp) -> Option<Mark> {
        Mark::of(pod, now).filter(|_| !self.override_marks)
    }

    pub(crate) fn treatment_at(&self, pod: &Pod, now: Timestamp) -> Treatment {
        let selects = |selector: &Option<Selector>| {
            selector
                .as_ref()
                .is_some_and(|selector| selector.matches(&labels_in_its_set(pod)))
        };
        if pod
            .annotations()
            .contains_key("kubernetes.io/config.mirror")
        {
            Treatment::Ignore(Exemption::Mirror)
        } else if selects(&self.ignore) {
            Treatment::Ignore(Exemption::Selected)
        } else if self.only.is_some() && !selects(&self.only) {
            Treatment::Ignore(Exemption::NotSelected)
        } else if self.given_up_at(pod).is_some_and(|at| at <= now) {
            Treatment::Ignore(Exemption::LongDeleted)
        } else if asks_to_stay(pod) && !self.override_marks {
            Treatment::Ignore(Exemption::Marked)
        } else if has_finished(pod) {
            Treatment::Evict
        } else if controller(pod).is_some_and(|owner| owner.kind == "DaemonSet") {
            if self.ignore_daemon_sets {
                Treatment::Ignore(Exemption::DaemonSet)
            } else {
                Treatment::Refuse(Objection::DaemonSet)
            }
        } else if is_terminating(pod) {
            // It is going whatever we do, so there is nothing to consent to.
            Treatment::Evict
        } else if selects(&self.wait_for) || self.mark(pod, now).is_some() {
            Treatment::LetFinish
        } else if controller_uid(pod).is_none() && !self.force {
            Treatment::Refuse(Objection::NoController)
        } else if !self.delete_empty_dir_data
            && volumes(pod).any(|volume| volume.empty_dir.is_some())
        {
            Treatment::Refuse(Objection::EmptyDir)
        } else {
            Treatment::Evict
        }
    }
}

/// Whether the pod is one that others may need until they have stopped, such as DNS.
pub(super) fn is_critical(pod: &Pod) -> bool {
    /// That of `system-cluster-critical`. No other class may be as high, but `system-node-critical`.
    const CRITICAL: i32 = 2_000_000_000;
    let priority = pod.spec.as_ref().and_then(|spec| spec.priority);
    priority >= Some(CRITICAL) && !has_finished(pod)
}
