//! Tries one write by dry run.

use serde_json::Value;
use windlass_health::name::is_built_in_group;

use super::{
    apply,
    context::Context,
    desired::Carried,
    job_template, locate, ownership,
    recreate::try_creation,
    remedy::{self, Remedy},
    writes::{ObjectWrite, What, Write},
};
use crate::{
    action::{Actor, Request, Verb},
    content::Content,
    failure::{Cause, Class},
    managers,
    observed::{Decided, catch},
    reference::name_of,
    target::Object,
};

/// How a write would succeed. It has the object that exists, if any does.
pub(super) enum Trial {
    Create,
    /// [`Known::tried`](crate::observed::Known) has the result.
    Update(Object),
    /// It needs another write first, so the server can't show the result.
    Unknown(Object),
    Recreate(Object),
}

pub(super) fn attempt(cx: &Context<'_>, write: &Write<'_>) -> Decided<Trial> {
    let (tried, subject) = match &write.what {
        What::Object(own) => {
            let tried = catch(of_object(cx, own))?;
            let tried = tried.map_err(|failure| remedy::reconsider(cx, own.wanted, failure));
            (tried, own.name())
        }
        What::Job(job) => {
            let tried = catch(job_template::try_start(cx, write.step, job))?;
            (tried.map(|()| Trial::Create), "can't create the Job".into())
        }
        What::Nested(content) => (catch(of_nested(cx, content))?, name_of(&content.intent())),
        What::Unreadable(_, failure) => return Err((*failure).clone().into()),
        What::Wait => return Ok(Trial::Create),
    };
    Ok(tried.map_err(|failure| {
        if failure.message.contains(&subject) {
            failure
        } else {
            failure.about(&subject)
        }
    })?)
}

fn of_object(cx: &Context<'_>, write: &ObjectWrite<'_>) -> Decided<Trial> {
    let (wanted, target, actor) = (write.wanted, &write.target.clone()?, Actor::Account);
    let as_new = || try_creation(cx, target, wanted, actor, &Carried::new());
    // The earlier run of a Job is deleted first.
    if wanted.is_job() && write.known_uid.is_some() {
        return as_new().map(|()| Trial::Create);
    }
    let live = apply::existing(cx, target, wanted, actor, write.known_uid.is_some())?;
    if let Some(live) = &live {
        if live.metadata.deletion_timestamp.is_some() {
            return as_new().map(|()| Trial::Create);
        }
        ownership::check(cx, target, wanted, live, write.known_uid.as_deref())?;
    }
    let request = apply::request(
        cx,
        target,
        wanted,
        (actor, Verb::DryRunApply),
        live.as_deref(),
    );
    let Err(refusal) = catch(cx.observed.send(request))? else {
        return Ok(live.map_or(Trial::Create, Trial::Update));
    };
    // The real apply comes after installers have lost their claims, and removes more.
    if let Some(live) = &live
        && refusal.cause == Cause::Fields
        && managers::without_rival_claims(&live.metadata, cx.marks).is_some()
    {
        return as_new().map(|()| Trial::Unknown(live.clone()));
    }
    Ok(
        match remedy::find(cx, target, wanted, actor, live.is_some(), refusal)? {
            Remedy::Reassign(live, _) => Trial::Unknown(live),
            Remedy::Recreate(live, _) => Trial::Recreate(live),
            Remedy::Resend(_) => live.map_or(Trial::Create, Trial::Unknown),
        },
    )
}

/// The Tasklet has its own account and its own objects, so only a manifest that doesn't fit a
/// built-in schema is sure to be refused.
fn of_nested(cx: &Context<'_>, content: &Content) -> Decided<Trial> {
    let tried = locate::named(cx, &content.gvk, content.key()).and_then(|target| {
        let manifest = Value::Object(content.manifest().0);
        let request = Request::new(&target, Actor::Account, Verb::DryRunCreate, manifest);
        cx.observed
            .try_creation(request.with_secret(content.has_secret))
    });
    match catch(tried)? {
        Err(failure)
            if (failure.class, failure.cause) == (Class::Invalid, Cause::Other)
                && is_built_in_group(&content.gvk.group) =>
        {
            Err(failure.into())
        }
        _ => Ok(Trial::Create),
    }
}
