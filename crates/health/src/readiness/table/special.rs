//! The rules that compare one part of an object with another.

use serde_json::{Value, json};

use super::check::{
    Check::{self, FailsIf, Keeps, Needs, PassesIf, WaitsIf},
    Sign::{Because, False, True},
    answer_for_part, first_answer,
};
use crate::readiness::{
    answer::{Readiness, Status},
    object::Object,
    reason::Reason,
};
use crate::text::quote;

/// An autoscaler must reach its target and its metrics.
pub(super) fn autoscaler(object: Object<'_>) -> Option<Readiness> {
    const CHECKS: &[Check] = &[
        FailsIf(Because(
            "ScalingActive",
            &["AmbiguousSelector", "InvalidSelector"],
        )),
        // Its target was scaled to zero on purpose.
        PassesIf(Because("ScalingActive", &["ScalingDisabled"])),
        Keeps(True("ScalingActive")),
        // A backoff only spaces out the scaling.
        PassesIf(Because(
            "AbleToScale",
            &["BackoffBoth", "BackoffDownscale", "BackoffUpscale"],
        )),
        Needs(True("AbleToScale")),
    ];
    // autoscaling/v1 has no field for conditions.
    let annotated = (object.annotation("autoscaling.alpha.kubernetes.io/conditions"))
        .filter(|_| object.conditions().next().is_none())
        .and_then(|text| serde_json::from_str::<Value>(text).ok())
        .map(|conditions| json!({"status": {"conditions": conditions}}));
    first_answer(CHECKS, annotated.as_ref().map_or(object, Object::new))
}

/// What Gateway API asks of each parent of a route, and each ancestor of a policy.
pub(super) const ATTACHED: &[Check] = &[
    Needs(True("Accepted")),
    Keeps(True("ResolvedRefs")),
    Keeps(True("Programmed")),
];

/// Every parent in a route's spec must have accepted it. An entry for any other is a leftover.
pub(super) fn route(object: Object<'_>) -> Option<Readiness> {
    const REJECTED: &[Check] = &[
        WaitsIf(Because("Accepted", &["Pending"])),
        FailsIf(False("Accepted")),
    ];
    let entries = || object.parts().filter(|(list, _)| *list == "parents");
    let judge = |(list, entry)| {
        answer_for_part(REJECTED, list, entry).or_else(|| answer_for_part(ATTACHED, list, entry))
    };
    let Some(wanted) = object.field("spec.parentRefs").and_then(Value::as_array) else {
        return entries().find_map(judge);
    };
    wanted.iter().find_map(|parent| {
        let is_its_entry = |(_, entry): &(_, Object<'_>)| {
            (entry.field("parentRef")).is_some_and(|other| is_same_parent(parent, other, object))
        };
        if !entries().any(|entry| is_its_entry(&entry)) {
            let parent = quote(parent["name"].as_str()).unwrap_or_default();
            let reason = Reason::Unreported(format!("on the parent {parent}"));
            return Some(Status::InProgress.because(reason));
        }
        entries().filter(is_its_entry).find_map(judge)
    })
}

/// Controllers fill in or leave out the defaults of a reference, so a missing field matches any.
fn is_same_parent(one: &Value, other: &Value, route: Object<'_>) -> bool {
    let namespace = |parent| {
        Object::new(parent)
            .field("namespace")
            .or(route.field("metadata.namespace"))
    };
    let agree =
        |one: Option<&Value>, other: Option<&Value>| one.zip(other).is_none_or(|(a, b)| a == b);
    agree(namespace(one), namespace(other))
        && (["kind", "name", "port", "sectionName"].iter())
            .all(|key| agree(one.get(key), other.get(key)))
}

/// An Argo Rollout may take its pod template from a Deployment, which has a generation of its own.
pub(super) fn rollout_workload(object: Object<'_>) -> Option<Readiness> {
    let wanted = object.annotation("rollout.argoproj.io/workload-generation")?;
    let observed = object.field("status.workloadObservedGeneration")?;
    (observed != wanted).then(|| {
        Status::InProgress.because(Reason::Unreported(
            "on the latest change to its workloadRef".into(),
        ))
    })
}

/// A hibernated Postgres cluster has no pods, as asked.
pub(super) fn hibernation(object: Object<'_>) -> Option<Readiness> {
    const HIBERNATION: &str = "cnpg.io/hibernation";
    (object.annotation(HIBERNATION) == Some("on")).then(|| {
        first_answer(&[Needs(True(HIBERNATION))], object)
            .unwrap_or(Status::Current.because(Reason::Ready))
    })
}

/// Cluster API sums a cluster up in `Available` from v1beta2 on, and in `Ready` before.
pub(super) fn cluster_api_summary(object: Object<'_>) -> Option<Readiness> {
    let is_new = object.condition("Ready").is_none() && object.condition("Available").is_some();
    first_answer(
        &[Needs(True(if is_new { "Available" } else { "Ready" }))],
        object,
    )
}

/// A `ClusterExternalSecret` may keep its earlier conditions, and append the present one.
pub(super) fn latest_is_ready(object: Object<'_>) -> Option<Readiness> {
    match object.conditions().last() {
        Some(latest) if latest.type_() == "Ready" && latest.is_true() => None,
        Some(latest) => Some(Status::InProgress.because(latest.as_reason())),
        None => Some(Status::InProgress.because(Reason::NoStatus)),
    }
}

/// Windlass's kinds keep the conditions of the projects that defined them, but `Ready` decides.
pub(super) fn own_kind(object: Object<'_>) -> Option<Readiness> {
    object.condition("Ready")?;
    first_answer(&[Needs(True("Ready"))], object)
}
