//! Why a pod can't be replaced before it is evicted.

use std::fmt;

use k8s_openapi::api::{
    core::v1::{PersistentVolumeClaim, Pod, Volume},
    policy::v1::PodDisruptionBudget,
};
use kube::ResourceExt;
use windlass_health::pod::{claim_names, volumes};

use super::{
    budget::{forbids_all, is_zero},
    release::HASH,
    surroundings::{Surroundings, find},
    workload::Workload,
};
use crate::objects::inline_disk_id;

/// Why a pod isn't replaced before it is evicted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Veto {
    Disabled,
    NoDeployment,
    TiedToNode,
    /// Its affinity to its own kind leaves a second pod no other node.
    Affinity,
    Recreate,
    NoMaxSurge,
    ExclusiveVolume(String),
    BudgetForbids(String),
    /// A Service or a budget, with its kind, would lose the pod along with the label.
    SelectsOnHash(String),
}

impl Veto {
    /// What the workload's owner has said against two pods at once, or what would break.
    pub(super) fn of(
        pod: &Pod,
        workload: &Workload,
        budgets: &[&PodDisruptionBudget],
        around: &Surroundings,
    ) -> Option<Self> {
        let Some(deployment) = workload.deployment else {
            return Some(Self::NoDeployment);
        };
        let strategy = deployment.strategy.as_ref();
        let max_surge = strategy.and_then(|how| how.rolling_update.as_ref()?.max_surge.as_ref());
        if strategy.and_then(|how| how.type_.as_deref()) == Some("Recreate") {
            Some(Self::Recreate)
        } else if max_surge.is_some_and(is_zero) {
            Some(Self::NoMaxSurge)
        } else if let Some(budget) = budgets.iter().find(|budget| forbids_all(budget)) {
            Some(Self::BudgetForbids(budget.name_any()))
        } else {
            (exclusive_volume(pod, around).map(Self::ExclusiveVolume))
                .or_else(|| selector_on_hash(pod, budgets, around).map(Self::SelectsOnHash))
        }
    }
}

pub(super) fn exclusive_volume(pod: &Pod, around: &Surroundings) -> Option<String> {
    let is_shared = |claim: &PersistentVolumeClaim| {
        let mut modes = (claim.spec.iter()).flat_map(|spec| spec.access_modes.iter().flatten());
        modes.any(|mode| matches!(&**mode, "ReadWriteMany" | "ReadOnlyMany"))
    };
    let namespace = pod.metadata.namespace.as_deref();
    let claim =
        claim_names(pod).find(|name| !find(&around.claims, namespace, name).is_some_and(is_shared));
    let is_disk = |own: &&Volume| {
        // Several nodes can mount these at once, but only to read.
        let read_only = [
            own.iscsi.as_ref().map(|disk| disk.read_only),
            own.rbd.as_ref().map(|disk| disk.read_only),
            own.fc.as_ref().map(|disk| disk.read_only),
        ];
        inline_disk_id(own).is_some()
            || read_only
                .into_iter()
                .flatten()
                .any(|flag| flag != Some(true))
    };
    let disk = || volumes(pod).find(is_disk);
    (claim.map(|name| format!("claim {name}"))).or_else(|| Some(format!("disk {}", disk()?.name)))
}

fn selector_on_hash(
    pod: &Pod,
    budgets: &[&PodDisruptionBudget],
    around: &Surroundings,
) -> Option<String> {
    let service = around.services.iter().find(|service| {
        let selector = service
            .spec
            .as_ref()
            .and_then(|spec| spec.selector.as_ref());
        service.metadata.namespace == pod.metadata.namespace
            && selector.is_some_and(|wanted| {
                wanted.contains_key(HASH)
                    && (wanted.iter()).all(|(key, value)| pod.labels().get(key) == Some(value))
            })
    });
    let budget = budgets.iter().find(|budget| {
        let selector = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
        selector.is_some_and(|selector| {
            let labels = selector
                .match_labels
                .iter()
                .flat_map(|labels| labels.keys());
            let expressions = selector.match_expressions.iter().flatten();
            (labels.chain(expressions.map(|test| &test.key))).any(|key| key == HASH)
        })
    });
    (service.map(|service| format!("Service {}", service.name_any())))
        .or_else(|| Some(format!("budget {}", budget?.name_any())))
}

impl fmt::Display for Veto {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disabled => f.write_str("surging is turned off"),
            Self::NoDeployment => f.write_str("only a Deployment's pod can be replaced first"),
            Self::TiedToNode => f.write_str("it can run on no other node"),
            Self::Affinity => f.write_str("its pod affinity leaves a second pod no other node"),
            Self::Recreate => f.write_str("its strategy is Recreate"),
            Self::NoMaxSurge => f.write_str("its maxSurge is 0"),
            Self::ExclusiveVolume(volume) => write!(f, "its {volume} is ReadWriteOnce"),
            Self::BudgetForbids(name) => write!(f, "budget {name} forbids every disruption"),
            Self::SelectsOnHash(what) => write!(f, "{what} selects on {HASH}"),
        }
    }
}
