//! Which disruption budgets stand over a pod.

use k8s_openapi::api::{core::v1::Pod, policy::v1::PodDisruptionBudget};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};

/// The budgets that select the pod, by name.
pub(crate) fn covering<'a>(
    pod: &Pod,
    budgets: &[&'a PodDisruptionBudget],
) -> Vec<&'a PodDisruptionBudget> {
    let covers = |budget: &&PodDisruptionBudget| {
        // An absent selector selects nothing, and an empty one everything.
        budget.metadata.namespace == pod.metadata.namespace
            && (budget.spec.as_ref().and_then(|spec| spec.selector.clone()))
                .and_then(|selector| Selector::try_from(selector).ok())
                .is_some_and(|selector| selector.matches(pod.labels()))
    };
    let mut found: Vec<_> = budgets.iter().copied().filter(covers).collect();
    found.sort_by_key(|budget| &budget.metadata.name);
    found
}

/// Whether the budget, as it stands, lets a ready pod go.
pub(super) fn allows_disruption(budget: &PodDisruptionBudget) -> bool {
    budget.status.as_ref().is_some_and(|status| {
        // The conversion serves the k8s-openapi versions in which this is optional, and the others.
        let allowed: Option<i32> = status.disruptions_allowed.into();
        allowed > Some(0) && status.observed_generation >= budget.metadata.generation
    })
}
