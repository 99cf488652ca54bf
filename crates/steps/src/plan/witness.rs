//! Tells whether an owner was deleted with `--cascade=orphan`, even if nobody saw it happen.
//!
//! The garbage collector takes the finalizer `orphan` off at once, but first it takes the owner
//! reference off every dependent. So each owner has one dependent, its witness: an empty
//! ControllerRevision, which nothing else acts on and which the role `edit` can't change.

use k8s_openapi::{
    api::apps::v1::ControllerRevision, apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    ResourceExt,
    api::{DynamicObject, ObjectMeta},
};
use serde_json::{Value, json};
use windlass_api::{child_name, fingerprint};
use windlass_runtime::Key;

use super::{
    context::{Context, Planned},
    desired::contains,
};
use crate::{
    action::{Actor, Propagation, Request, Verb},
    failure::{Cause, Class, Failure},
    memory::Work,
    observed::{Decided, catch},
    outcome::Verdict,
    target::Target,
};

/// The name has no UID in it, so a witness that is restored from a backup is used again.
fn target(cx: &Context<'_>) -> Option<Target> {
    let (owner, default_namespace) = (&cx.run.owner, cx.witness_namespace?);
    let id = fingerprint(json!([cx.run.owner_resource.group, owner.kind, owner.name]));
    let namespace = owner.namespace.as_deref().unwrap_or(default_namespace);
    let key = Key::namespaced(namespace, child_name(&owner.name, &id[..10]));
    Some(Target::built_in::<ControllerRevision>(key))
}

fn has_lost_its_owner(cx: &Context<'_>, witness: &DynamicObject) -> bool {
    let mut references = witness.owner_references().iter();
    cx.is_marked(witness) && references.all(|reference| reference.uid != cx.run.owner.uid)
}

/// Steps wait for the witness while an error may pass. A refusal only gives a warning.
pub(super) fn ensure(cx: &mut Context<'_>) -> Planned<Verdict> {
    let Some(target) = target(cx) else {
        return Ok(Verdict::Done);
    };
    Ok(
        match cx.paced(Work::Witness, "make", |cx| make(cx, &target))? {
            Ok(()) => Verdict::Done,
            Err(failure) if failure.class == Class::Transient => failure.verdict(),
            Err(failure) => {
                let warning = failure.about("--cascade=orphan can go unnoticed");
                cx.notes.warnings.push(warning.message);
                Verdict::Done
            }
        },
    )
}

fn make(cx: &Context<'_>, target: &Target) -> Decided<()> {
    let owner = &cx.run.owner;
    let mut metadata = ObjectMeta {
        name: Some(target.key.name.clone()),
        owner_references: Some(vec![OwnerReference {
            api_version: owner.api_version.clone(),
            kind: owner.kind.clone(),
            name: owner.name.clone(),
            uid: owner.uid.clone(),
            controller: Some(true),
            block_owner_deletion: None,
        }]),
        ..ObjectMeta::default()
    };
    cx.marks.stamp(&mut metadata, owner);
    let request = |verb, body| Request::new(target, Actor::Controller, verb, body);

    let cached = catch(cx.observed.cached(target))?;
    let cached = cached.map_err(|failure| Failure::new(Class::Refused, failure.message))?;
    let witness = if let Some(cached) = cached {
        cached
    } else {
        let manifest = json!({ "apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": metadata, "data": {}, "revision": 0 });
        cx.observed
            .create_or_read(request(Verb::Create, manifest))?
    };
    if has_lost_its_owner(cx, &witness) {
        // The owner may be deleted without our cache showing it. Then this is the evidence.
        cx.observed.confirm_owner()?;
    }
    if contains(&json!(witness.metadata), &json!(metadata)) {
        return Ok(());
    }
    cx.observed
        .send(request(Verb::Patch, json!({ "metadata": metadata })).on(&*witness))
}

/// Whether the deleted owner's objects are to stay. It asks the server, since a cache may lag.
pub(super) fn shows_orphaning(cx: &mut Context<'_>) -> Planned<Result<bool, Failure>> {
    let Some(target) = target(cx) else {
        return Ok(Ok(false));
    };
    cx.paced(Work::Witness, "read", |cx| {
        match catch(cx.observed.live(&target, Actor::Controller))? {
            // A controller without the right has never made one.
            Err(failure) if failure.cause == Cause::Forbidden => Ok(false),
            read => Ok(read?.is_some_and(|witness| has_lost_its_owner(cx, &witness))),
        }
    })
}

/// Deletes the witness, which the garbage collector no longer would. `is_stored` says that the
/// stored progress lists no object any more, so that nothing depends on the witness.
pub(super) fn dismiss(cx: &mut Context<'_>, is_stored: bool) -> Planned<Verdict> {
    let Some(target) = target(cx) else {
        return Ok(Verdict::Done);
    };
    if !is_stored {
        return Ok(cx.store_first("leaving the objects in place"));
    }
    let deleted = cx.paced(Work::Witness, "delete", |cx| {
        let witness = cx.observed.live(&target, Actor::Controller)?;
        let Some(witness) = witness
            .filter(|witness| cx.owns(witness) && witness.metadata.deletion_timestamp.is_none())
        else {
            return Ok(());
        };
        let delete = Request::new(
            &target,
            Actor::Controller,
            Verb::Delete(Propagation::Background),
            Value::Null,
        );
        cx.observed.send(delete.on(&*witness))
    })?;
    Ok(match deleted {
        Err(failure) if failure.class == Class::Transient => failure.verdict(),
        _ => Verdict::Done,
    })
}
