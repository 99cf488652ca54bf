//! Which disruption budgets stand over a pod.

use k8s_openapi::{
    api::{core::v1::Pod, policy::v1::PodDisruptionBudget},
    apimachinery::pkg::util::intstr::IntOrString,
};

use crate::objects::{optional, selects};

/// The budgets that select the pod, by name.
pub(crate) fn covering<'a>(
    pod: &Pod,
    budgets: &[&'a PodDisruptionBudget],
) -> Vec<&'a PodDisruptionBudget> {
    let covers = |budget: &&PodDisruptionBudget| {
        let selector = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
        budget.metadata.namespace == pod.metadata.namespace && selects(selector, pod)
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

/// Whether its author has said that no pod may go. A surge would get an eviction past that.
pub(super) fn forbids_all(budget: &PodDisruptionBudget) -> bool {
    budget.spec.as_ref().is_some_and(|spec| {
        let is_all =
            |amount: &IntOrString| matches!(amount, IntOrString::String(share) if share == "100%");
        spec.max_unavailable.as_ref().is_some_and(is_zero)
            || spec.min_available.as_ref().is_some_and(is_all)
    })
}

pub(super) fn is_zero(amount: &IntOrString) -> bool {
    match amount {
        IntOrString::Int(count) => *count == 0,
        IntOrString::String(share) => share.trim_end_matches('%').parse() == Ok(0),
    }
}

/// Whether it needs every pod that a workload of that size has, so that only one more lets one go.
pub(super) fn needs_one_more(budget: &PodDisruptionBudget, replicas: usize) -> bool {
    let has_minimum = (budget.spec.as_ref()).is_some_and(|spec| spec.min_available.is_some());
    budget.status.as_ref().is_some_and(|status| {
        let needed = count(status.desired_healthy);
        // `expectedPods` may count pods that are terminating or have failed.
        has_minimum
            && disruptions_allowed(budget) == 0
            && count(status.current_healthy) >= needed.max(1)
            && (needed >= count(status.expected_pods) || needed == replicas)
    })
}

/// Whether it needs more pods than other workloads could supply, and so keeps one of these ready.
pub(super) fn keeps_one_of(budget: &PodDisruptionBudget, replicas: usize) -> bool {
    budget.status.as_ref().is_some_and(|status| {
        count(status.desired_healthy) > count(status.expected_pods).saturating_sub(replicas)
    })
}

fn count(value: impl Into<Option<i32>>) -> usize {
    optional::<i32>(value)
        .and_then(|count| count.try_into().ok())
        .unwrap_or_default()
}
