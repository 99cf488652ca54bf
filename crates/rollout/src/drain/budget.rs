//! Which disruption budgets stand over a pod.

use k8s_openapi::api::{core::v1::Pod, policy::v1::PodDisruptionBudget};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};

use crate::objects::optional;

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

/// How many ready pods the budget, as it stands, lets go.
pub(crate) fn disruptions_allowed(budget: &PodDisruptionBudget) -> usize {
    let status = budget
        .status
        .as_ref()
        .filter(|status| status.observed_generation >= budget.metadata.generation);
    status.map_or(0, |status| count(status.disruptions_allowed))
}

/// Whether a running pod that isn't ready may go without using up a disruption.
#[cfg(feature = "controller")]
pub(crate) fn lets_unready_go(budget: &PodDisruptionBudget) -> bool {
    let policy = budget
        .spec
        .as_ref()
        .and_then(|spec| spec.unhealthy_pod_eviction_policy.as_deref());
    policy == Some("AlwaysAllow")
        || budget.status.as_ref().is_some_and(|status| {
            (1..=count(status.current_healthy)).contains(&count(status.desired_healthy))
        })
}

fn count(value: impl Into<Option<i32>>) -> usize {
    optional::<i32>(value)
        .and_then(|count| count.try_into().ok())
        .unwrap_or_default()
}
