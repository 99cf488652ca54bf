//! Finds the object that a step or a stored reference names, and whose rights reach it.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::GroupVersionKind;
use windlass_api::paralus::Tasklet;
use windlass_runtime::Key;

use super::context::Context;
use crate::{
    action::{Actor, Versions},
    content::Content,
    failure::{Cause, Class, Failure},
    observed::Decided,
    reference::{gvk_of, key_of},
    target::Target,
};

/// Also looks the object up, so that the kind is watched before anything is written.
pub(super) fn wanted(cx: &Context<'_>, wanted: &Content) -> Decided<Target> {
    let target = named(cx, &wanted.gvk, wanted.key())?;
    cx.observed.cached(&target)?;
    Ok(target)
}

pub(super) fn named(cx: &Context<'_>, gvk: &GroupVersionKind, key: Key) -> Decided<Target> {
    let kind = &gvk.kind;
    let Some(served) = cx.observed.kind(gvk, Versions::Exact)? else {
        let why = format!(
            "the cluster doesn't serve the kind {kind} in {}",
            gvk.api_version()
        );
        return Err(Failure::new(Class::Transient, why)
            .because(Cause::Unserved)
            .into());
    };
    if !served.is_watchable {
        let why = format!("the kind {kind} can't be watched, so no step can manage it");
        return Err(Failure::new(Class::Invalid, why).into());
    }
    let target = Target::new(served, key)
        .ok_or_else(|| Failure::new(Class::Invalid, "the object needs a namespace"))?;
    check_scope(cx, &target)?;
    Ok(target)
}

/// `None` if no such object can exist: its kind is gone, or its step was refused before any request.
pub(super) fn stored(cx: &Context<'_>, reference: &ObjectReference) -> Decided<Option<Target>> {
    let served = cx.observed.kind(&gvk_of(reference), Versions::Any)?;
    let served = served.filter(|served| served.is_watchable);
    let target = served.and_then(|served| Target::new(served, key_of(reference)));
    Ok(target.map_or(Ok(None), |target| in_scope(cx, target, reference))?)
}

/// The target of a stored reference, unless the object was refused for being out of scope.
pub(super) fn in_scope(
    cx: &Context<'_>,
    target: Target,
    reference: &ObjectReference,
) -> Result<Option<Target>, Failure> {
    match check_scope(cx, &target) {
        Err(_) if reference.uid.is_none() => Ok(None),
        checked => checked.map(|()| Some(target)),
    }
}

/// Refuses an object that no watch would report on, because the executor is confined.
pub(super) fn check_scope(cx: &Context<'_>, target: &Target) -> Result<(), Failure> {
    let problem = match &target.key.namespace {
        Some(name) if !cx.namespaces.contains(name) => format!("namespace {name} isn't watched"),
        None if !cx.namespaces.is_all() => "the kind is cluster-scoped".into(),
        _ => return Ok(()),
    };
    let message = format!("{problem}: the controller is confined to {}", cx.namespaces);
    Err(Failure::new(Class::Refused, message))
}

/// Who writes an object that is known to be ours. The controller writes a Task's Tasklet in the
/// same namespace. That lends no right, since its steps act as an account of that namespace too.
pub(super) fn actor_for(cx: &Context<'_>, target: &Target) -> Actor {
    let is_beside_owner = target.key.namespace == cx.run.owner.namespace;
    if is_beside_owner && target.is::<Tasklet>() && cx.run.tasklet_stage().is_some() {
        Actor::Controller
    } else {
        Actor::Account
    }
}
