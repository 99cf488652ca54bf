//! Makes a step's object match its manifest, without touching anyone else's.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::json;
use windlass_api::steps::{ObjectState, StepStatus};

use super::{
    context::Context,
    desired::{self, contains},
    locate, ownership, recreate,
    remedy::{self, Remedy},
};
use crate::{
    action::{Actor, Request, Verb},
    cached::{fields_hash, has_rivals},
    failure::{Class, Failure},
    managers,
    observed::{Decided, catch, keeps_changing},
    outcome::Verdict,
    run::Purpose,
    target::{Object, Target},
    wanted::WantedObject,
};

pub(super) enum Applied {
    Yes(Object),
    NotYet(Verdict),
}

/// The object, if this call has applied the manifest.
pub(super) fn just_applied(
    cx: &Context<'_>,
    target: &Target,
    wanted: &WantedObject,
) -> Option<Object> {
    let applied = cx.observed.of(target)?.applied.clone();
    applied.filter(|applied| cx.has_content(applied, wanted))
}

pub(super) fn apply(
    cx: &mut Context<'_>,
    target: &Target,
    wanted: &WantedObject,
    status: &mut StepStatus,
) -> Decided<Applied> {
    let actor = match wanted.purpose {
        Purpose::Tasklet => locate::actor_for(cx, target),
        Purpose::Plain | Purpose::Shared => Actor::Account,
    };
    if let Some(applied) = just_applied(cx, target, wanted) {
        // If this fails, it is done before the next apply.
        if has_rivals(&applied)
            && let Ok(Some(live)) = catch(cx.observed.live(target, actor))?
        {
            let _ = catch(release_rivals(cx, target, wanted, actor, &live))?;
        }
        if wanted.is("apiextensions.k8s.io", "CustomResourceDefinition") {
            cx.memory.defined = Some(cx.now);
        }
        return Ok(Applied::Yes(applied));
    }
    let applied = catch(write(cx, target, wanted, actor, status))?;
    let applied = applied.map_err(|failure| remedy::reconsider(cx, wanted, failure));
    Ok(applied.map_err(|failure| remedy::excuse(cx, wanted, failure))?)
}

fn reassign(
    cx: &Context<'_>,
    target: &Target,
    wanted: &WantedObject,
    actor: Actor,
    (live, entries): (&DynamicObject, &[ManagedFieldsEntry]),
) -> Decided<()> {
    let patch = json!({ "metadata": { "managedFields": entries } });
    let request = Request::new(target, actor, Verb::Patch, patch);
    cx.observed
        .send(request.on(live).with_secret(wanted.has_secret))
}

fn release_rivals(
    cx: &Context<'_>,
    target: &Target,
    wanted: &WantedObject,
    actor: Actor,
    live: &DynamicObject,
) -> Decided<()> {
    let entries = managers::without_rival_claims(&live.metadata, cx.marks);
    entries.map_or(Ok(()), |entries| {
        reassign(cx, target, wanted, actor, (live, &entries))
    })
}

/// The apply or its dry run. It holds only for `live`, or only if there is no object.
pub(super) fn request(
    cx: &Context<'_>,
    target: &Target,
    wanted: &WantedObject,
    (actor, verb): (Actor, Verb),
    live: Option<&DynamicObject>,
) -> Request {
    let manifest = desired::manifest(cx, target, wanted, live);
    let request = Request::new(target, actor, verb, manifest).with_secret(wanted.has_secret);
    live.into_iter().fold(request, Request::on)
}

fn write(
    cx: &mut Context<'_>,
    target: &Target,
    wanted: &WantedObject,
    actor: Actor,
    status: &mut StepStatus,
) -> Decided<Applied> {
    // A status can be forged, so it vouches for nothing that is done with our own rights.
    let known = status
        .object_ref
        .as_ref()
        .filter(|_| actor == Actor::Account);
    let known_uid = known.and_then(|reference| reference.uid.clone());
    let live = existing(cx, target, wanted, actor, known_uid.is_some())?;
    if let Some(live) = &live
        && let Some(settled) = check_existing(cx, target, wanted, live, known_uid.as_deref())?
    {
        return Ok(settled);
    }
    // No fingerprint of the Job shows a Secret's change, so the Job is marked as due first.
    if !status.job_spec_hash.is_empty() && is_secret_changed(cx, wanted, live.as_deref(), status) {
        status.job_spec_hash.clear();
        return Ok(Applied::NotYet(
            cx.store_first("recording that the Job is due"),
        ));
    }

    if let (None, Some(carried)) = (&live, &status.recreating) {
        if let Some(waiting) = recreate::clear_disowned_pods(cx, target, wanted)? {
            return Ok(Applied::NotYet(waiting));
        }
        let replacement = desired::replacement(cx, target, wanted, carried);
        let create = Request::new(target, actor, Verb::Create, replacement);
        cx.observed.send(create.with_secret(wanted.has_secret))?;
    }
    if let Some(live) = &live {
        release_rivals(cx, target, wanted, actor, live)?;
    }
    let apply = || request(cx, target, wanted, (actor, Verb::Apply), live.as_deref());
    let Err(refusal) = catch(cx.observed.send(apply()))? else {
        // The reply lacks our marks, so something rewrites them.
        return Err(keeps_changing(target).into());
    };
    match remedy::find(cx, target, wanted, actor, live.is_some(), refusal)? {
        Remedy::Reassign(live, entries) => {
            // Its reply is a new version, for which the apply is sent again.
            reassign(cx, target, wanted, actor, (&live, &entries))?;
            Err(keeps_changing(target).into())
        }
        Remedy::Recreate(live, carried) => {
            recreate::delete(cx, target, wanted, actor, (&live, carried), status)
                .map(Applied::NotYet)
        }
        Remedy::Resend(refusal) => {
            if cx.observed.count(target, Verb::Apply) == 1 {
                cx.observed.send_again(apply())?;
            }
            // The server works, and fails on this apply each time, as it does for a repeated list key.
            Err(Failure::new(Class::Refused, refusal.message).into())
        }
    }
}

/// The object that the apply is for, read from the server only if it must be.
pub(super) fn existing(
    cx: &Context<'_>,
    target: &Target,
    wanted: &WantedObject,
    actor: Actor,
    was_applied: bool,
) -> Decided<Option<Object>> {
    // Our cache may only speak of what is ours. Anything else the account must be allowed to read.
    let is_enough = |cached: &DynamicObject| {
        cx.owns(cached)
            && !has_rivals(cached)
            && !wanted.has_blanks
            && (wanted.ignored.is_empty() || target.is_cached_whole())
    };
    match cx.observed.cached(target)? {
        _ if cx.observed.has_newer(target, actor) => cx.observed.live(target, actor),
        Some(cached) if is_enough(&cached) => Ok(Some(cached)),
        // A new object is created unseen, in one request. The precondition makes that safe.
        None if !was_applied => Ok(None),
        _ => cx.observed.live(target, actor),
    }
}

/// Says why an existing object isn't to be written now, if there is a reason.
fn check_existing(
    cx: &Context<'_>,
    target: &Target,
    wanted: &WantedObject,
    live: &DynamicObject,
    known_uid: Option<&str>,
) -> Decided<Option<Applied>> {
    let cached = cx.observed.cached(target)?;
    if live.metadata.deletion_timestamp.is_some() {
        let why = format!("{target} is being deleted, and is created again once it is gone");
        // Only the end of an object that names us wakes us.
        if cached.is_some_and(|cached| cx.owns(&cached)) {
            return Ok(Some(Applied::NotYet(Verdict::Waiting(why))));
        }
        return Err(Failure::new(Class::Transient, why).into());
    }
    ownership::check(cx, target, wanted, live, known_uid)?;

    // Someone took over an ignored field, as they may. That is no reason to write.
    let is_settled = |cached: &Object| {
        !wanted.ignored.is_empty()
            && cx.has_content(live, wanted)
            && fields_hash(cached).is_some()
            && contains(
                &json!(live),
                &desired::manifest(cx, target, wanted, Some(live)),
            )
    };
    Ok(cached.filter(is_settled).map(Applied::Yes))
}

/// Whether the step has a Secret whose values aren't those that were last applied.
fn is_secret_changed(
    cx: &Context<'_>,
    wanted: &WantedObject,
    live: Option<&DynamicObject>,
    status: &StepStatus,
) -> bool {
    match live {
        _ if !wanted.has_secret => false,
        _ if !wanted.secret_hash.is_empty() && !status.object_secret_hash.is_empty() => {
            wanted.secret_hash != status.object_secret_hash
        }
        Some(live) => {
            let was_applied = live
                .annotations()
                .contains_key(&cx.marks.content_annotation);
            was_applied && !cx.has_content(live, wanted)
        }
        // With nothing to compare, a new generation counts as a change.
        None => status.object_state == ObjectState::Created,
    }
}
