//! Makes a step's object match its manifest, without touching anyone else's.

use kube::{ResourceExt, api::DynamicObject};
use serde_json::json;
use windlass_api::steps::{ObjectState, StepStatus};

use super::{
    context::Context,
    desired::{self, Carried, contains},
    locate, ownership, recreate,
};
use crate::{
    action::{Actor, Request, Verb},
    cached::{fields_hash, has_rivals},
    failure::{Cause, Class, Failure},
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
    if let Some(applied) = just_applied(cx, target, wanted) {
        return Ok(Applied::Yes(applied));
    }
    let actor = match wanted.purpose {
        Purpose::Tasklet => locate::actor_for(cx, target),
        Purpose::Plain | Purpose::Shared => Actor::Account,
    };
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

    let request =
        |verb, body| Request::new(target, actor, verb, body).with_secret(wanted.has_secret);
    if let (None, Some(carried)) = (&live, &status.recreating) {
        if let Some(waiting) = recreate::clear_disowned_pods(cx, target, wanted)? {
            return Ok(Applied::NotYet(waiting));
        }
        let replacement = desired::replacement(cx, target, wanted, carried);
        cx.observed.send(request(Verb::Create, replacement))?;
    }
    if let Some(live) = &live
        && let Some(entries) = managers::without_rival_claims(&live.metadata, cx.marks)
    {
        let patch = json!({ "metadata": { "managedFields": entries } });
        cx.observed.send(request(Verb::Patch, patch).on(&**live))?;
    }
    let apply = || {
        let apply = request(
            Verb::Apply,
            desired::manifest(cx, target, wanted, live.as_deref()),
        );
        match &live {
            Some(live) => apply.on(&**live),
            None => apply,
        }
    };
    let refusal = match catch(cx.observed.send(apply()))? {
        // The reply lacks our marks, so something rewrites them.
        Ok(()) => keeps_changing(target),
        Err(refusal) => refusal,
    };
    match refusal.cause {
        Cause::Fields if live.is_some() => {
            recreate::recreate(cx, target, wanted, actor, refusal, status).map(Applied::NotYet)
        }
        Cause::Unexplained => {
            let trial = recreate::try_creation(cx, target, wanted, actor, &Carried::new());
            if let Err(failure) = catch(trial)? {
                // The apply's own message names the field.
                return Err(Failure::new(failure.class, refusal.message).into());
            }
            if cx.observed.count(target, Verb::Apply) == 1 {
                cx.observed.send_again(apply())?;
            }
            // The server works, and fails on this apply each time, as it does for a repeated list key.
            Err(Failure::new(Class::Refused, refusal.message).into())
        }
        _ => Err(refusal.into()),
    }
}

/// The object that the apply is for, read from the server only if it must be.
fn existing(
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
