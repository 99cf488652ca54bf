//! Replaces an object that can't be updated, once it is sure that nothing is lost by that.

use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::DynamicObject, core::SelectorExt};
use serde_json::Value;
use windlass_api::steps::StepStatus;
use windlass_runtime::Key;

use super::{
    context::Context,
    desired::{Carried, replacement},
};
use crate::{
    action::{Actor, Propagation, Request, Verb},
    cached::as_stored,
    failure::{Class, Failure},
    managers,
    observed::{Decided, catch},
    outcome::Verdict,
    path::FieldPath,
    reference::holds_data,
    target::Target,
    wanted::WantedObject,
    workload::{selector_of, workload_key},
};

/// The most that the status holds of values that the replacement takes over.
const MAX_CARRIED_BYTES: usize = 16 * 1024;

/// The pods and endpoints of these kinds are made again for the replacement. The dependents of any
/// other kind may be claims, or hold data in some other way, and so outlive it.
fn propagation(wanted: &WantedObject) -> Propagation {
    match (wanted.gvk.group.as_str(), wanted.gvk.kind.as_str()) {
        ("apps", "Deployment" | "DaemonSet" | "ReplicaSet")
        | ("batch", _)
        | ("", "Pod" | "ReplicationController" | "Service") => Propagation::Foreground,
        _ => Propagation::Orphan,
    }
}

/// The values that others have given the object: those of ignored fields, and a size that the
/// manifest leaves open. A StatefulSet that shrinks can delete claims.
fn carried(wanted: &WantedObject, live: &DynamicObject) -> Carried {
    let (live, replicas) = (as_stored(live), FieldPath::of(["spec", "replicas"]));
    let manifest = wanted.manifest();
    let size = Some(&replicas).filter(|path| path.get(&manifest.0).is_none());
    (wanted.ignored.iter().chain(size))
        .filter_map(|path| Some((path, path.get(&live.0)?)))
        .filter(|(path, value)| path.get(&manifest.0) != Some(value))
        .map(|(path, value)| (path.to_string(), value.to_string()))
        .collect()
}

/// Fails unless a dry run shows that the server would accept the object as a new one.
pub(super) fn try_creation(
    cx: &Context<'_>,
    target: &Target,
    wanted: &WantedObject,
    actor: Actor,
    carried: &Carried,
) -> Decided<()> {
    let manifest = replacement(cx, target, wanted, carried);
    let request = Request::new(target, actor, Verb::DryRunCreate, manifest);
    cx.observed
        .try_creation(request.with_secret(wanted.has_secret))
}

/// What the replacement of an object whose update got `refusal` takes over. It fails unless the
/// step asks for a replacement, and that is safe.
pub(super) fn check(
    cx: &Context<'_>,
    target: &Target,
    wanted: &WantedObject,
    actor: Actor,
    live: &DynamicObject,
    refusal: Failure,
) -> Decided<Carried> {
    let carried = carried(wanted, live);
    match catch(try_creation(cx, target, wanted, actor, &carried))? {
        Ok(()) => {}
        Err(failure) if wanted.policy.recreate => {
            let why = format!("{target} stays, since its replacement would be refused");
            return Err(failure.about(&why).into());
        }
        Err(_) => return Err(refusal.into()),
    }

    let manifest = replacement(cx, target, wanted, &carried);
    let mut lost = managers::foreign_keys(&live.metadata, &manifest, cx.marks);
    if wanted.has_secret || carried.values().map(String::len).sum::<usize>() > MAX_CARRIED_BYTES {
        lost.extend(carried.keys().cloned());
    }
    if wanted.policy.keep {
        return Err(refusal.about("it is kept, so it is never recreated").into());
    } else if holds_data(&wanted.gvk) {
        return Err(refusal
            .about("it holds data, so it is never recreated")
            .into());
    } else if !lost.is_empty() {
        let why = format!(
            "it isn't recreated, since that would lose {}",
            lost.join(", ")
        );
        return Err(Failure::new(Class::Refused, refusal.message)
            .about(&why)
            .into());
    } else if !wanted.policy.recreate {
        return Err(refusal.about("with recreate: true it is replaced").into());
    }
    Ok(carried)
}

/// Deletes an object that has passed [`check`].
pub(super) fn delete(
    cx: &mut Context<'_>,
    target: &Target,
    wanted: &WantedObject,
    actor: Actor,
    (live, carried): (&DynamicObject, Carried),
    status: &mut StepStatus,
) -> Decided<Verdict> {
    // What the replacement takes over is stored before the only other copy goes.
    if status.recreating.as_ref() == Some(&carried) {
        let delete = Request::new(
            target,
            actor,
            Verb::Delete(propagation(wanted)),
            Value::Null,
        );
        cx.observed
            .send(delete.on(live).with_secret(wanted.has_secret))?;
    }
    status.recreating = Some(carried);
    Ok(cx.store_first(&format!("{target} is recreated, since it can't be updated")))
}

/// Deletes the pods of a recreated StatefulSet that its new selector doesn't match, since they hold
/// the names that it needs. Their claims stay. Returns what is still waited for.
pub(super) fn clear_disowned_pods(
    cx: &Context<'_>,
    target: &Target,
    wanted: &WantedObject,
) -> Decided<Option<Verdict>> {
    let manifest = wanted.is("apps", "StatefulSet").then(|| wanted.manifest());
    let Some(selector) = manifest.and_then(|own| selector_of(own.0.get("spec")?)) else {
        return Ok(None);
    };
    let name = &target.key.name;
    let mut disowned = cx.observed.pods(workload_key(&target.key))?;
    disowned.retain(|pod| {
        let mut owners = pod.owner_references().iter();
        owners.all(|owner| owner.kind == "StatefulSet" && owner.name == *name)
            && !selector.matches(pod.labels())
    });
    for pod in disowned
        .iter()
        .filter(|pod| pod.metadata.deletion_timestamp.is_none())
    {
        let (pod_target, verb) = (
            Target::built_in::<Pod>(Key::of(&**pod)),
            Verb::Delete(Propagation::Background),
        );
        let delete = Request::new(&pod_target, Actor::Account, verb, Value::Null);
        cx.observed.send(delete.on(&**pod))?;
    }
    let stopping = disowned.first().map(|pod| pod.name_any());
    Ok(stopping
        .map(|pod| Verdict::Waiting(format!("pod {pod} of the earlier {target} is stopping"))))
}
