//! What a pod takes from its node, by the scheduler's arithmetic.

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, ResourceRequirements};
use windlass_health::pod::is_sidecar;

use crate::{Quantity, QuantityError, Resource, Resources};

pub(super) fn of_pod(pod: &Pod, spec: &PodSpec) -> Result<Resources, QuantityError> {
    // An init container runs alone, but for the sidecars that started before it.
    let mut total = Resources::default();
    let mut init_peak = Resources::default();
    for container in spec.init_containers.iter().flatten() {
        if is_sidecar(container) {
            total += &of_resizable(pod, container)?;
        } else {
            let mut during = declared(container.resources.as_ref())?;
            during += &total;
            init_peak.raise_to(&during);
        }
    }
    for container in &spec.containers {
        total += &of_resizable(pod, container)?;
    }
    total.raise_to(&init_peak);

    if let Some(whole_pod) = &spec.resources {
        for (resource, limit) in Resources::parse(whole_pod.limits.as_ref())?.iter() {
            if total.get(resource) == Quantity::ZERO && whole_pod.requests.is_none() {
                total.set(resource, limit);
            }
        }
        for (name, request) in whole_pod.requests.iter().flatten() {
            total.set(&name.as_str().into(), Quantity::amount(request)?);
        }
    }
    total += &Resources::parse(spec.overhead.as_ref())?;
    total.set(&Resource::Pods, Quantity::from_units(1));
    Ok(total.rounded())
}

/// A limit stands in for a missing request, as it will once the API server has seen the pod.
fn declared(requirements: Option<&ResourceRequirements>) -> Result<Resources, QuantityError> {
    let mut resources = Resources::parse(requirements.and_then(|r| r.limits.as_ref()))?;
    for (name, request) in requirements
        .iter()
        .flat_map(|r| r.requests.iter().flatten())
    {
        resources.set(&name.as_str().into(), Quantity::amount(request)?);
    }
    Ok(resources)
}

/// During an in-place resize a container holds the larger of its old and new requests.
fn of_resizable(pod: &Pod, container: &Container) -> Result<Resources, QuantityError> {
    let wanted = declared(container.resources.as_ref())?;
    let Some(status) = &pod.status else {
        return Ok(wanted);
    };
    let statuses = status
        .container_statuses
        .iter()
        .chain(&status.init_container_statuses);
    let reported = statuses
        .flatten()
        .find(|reported| reported.name == container.name);
    let Some((reported, actual)) =
        reported.and_then(|reported| Some((reported, reported.resources.as_ref()?)))
    else {
        return Ok(wanted);
    };
    let mut held = Resources::parse(actual.requests.as_ref())?;
    held.raise_to(&Resources::parse(reported.allocated_resources.as_ref())?);
    let refused = (status.conditions.iter().flatten())
        .any(|c| c.type_ == "PodResizePending" && c.reason.as_deref() == Some("Infeasible"));
    if !refused {
        held.raise_to(&wanted);
    }
    Ok(held)
}
