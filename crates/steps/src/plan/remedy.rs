//! What can be done about a refused apply.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry, jiff::SignedDuration};
use kube::api::DynamicObject;
use windlass_health::name::is_built_in_group;

use super::{
    context::Context,
    desired::Carried,
    recreate::{self, try_creation},
};
use crate::{
    action::Actor,
    cached::as_stored,
    failure::{Cause, Class, Failure},
    managers,
    observed::{Decided, catch, keeps_changing},
    path::FieldPath,
    target::{Object, Target},
    wanted::WantedObject,
};

/// How long the server may take to serve a CRD's new schema.
const SCHEMA_DELAY: SignedDuration = SignedDuration::from_secs(10);

/// How long one of our own writes may take to remove the cause of a refusal.
const CURE_DELAY: SignedDuration = SignedDuration::from_secs(3);

pub(super) enum Remedy {
    /// With these managed fields, the object takes the apply.
    Reassign(Object, Vec<ManagedFieldsEntry>),
    Recreate(Object, Carried),
    /// The manifest is valid, so the server's fault may pass.
    Resend(Failure),
}

/// Fails, with the refusal or a better one, if there is no remedy. It sends no write.
pub(super) fn find(
    cx: &Context<'_>,
    target: &Target,
    wanted: &WantedObject,
    actor: Actor,
    exists: bool,
    refusal: Failure,
) -> Decided<Remedy> {
    let live = || -> Decided<_> {
        Ok((cx.observed.live(target, actor)?).ok_or_else(|| keeps_changing(target))?)
    };
    match refusal.cause {
        Cause::Fields if exists => {
            let live = live()?;
            if let Some(entries) = claiming_leftovers(cx, wanted, &live, &refusal)
                && catch(try_creation(cx, target, wanted, actor, &Carried::new()))?.is_ok()
            {
                return Ok(Remedy::Reassign(live, entries));
            }
            let carried = recreate::check(cx, target, wanted, actor, &live, refusal)?;
            Ok(Remedy::Recreate(live, carried))
        }
        Cause::Unexplained => {
            if let Err(failure) = catch(try_creation(cx, target, wanted, actor, &Carried::new()))? {
                // The apply's own message names the field.
                return Err(Failure::new(failure.class, refusal.message).into());
            }
            let version = wanted.gvk.api_version();
            let reassigned = exists.then(live).transpose()?.and_then(|live| {
                let entries = managers::in_version(&live.metadata, &version)?;
                Some(Remedy::Reassign(live, entries))
            });
            Ok(reassigned.unwrap_or(Remedy::Resend(refusal)))
        }
        _ => Err(refusal.into()),
    }
}

/// Claims the refused fields, if all are left over from an earlier spec: the manifest has their
/// parent and not them. `rollingUpdate` is, once the strategy becomes `Recreate`.
fn claiming_leftovers(
    cx: &Context<'_>,
    wanted: &WantedObject,
    live: &DynamicObject,
    refusal: &Failure,
) -> Option<Vec<ManagedFieldsEntry>> {
    // A custom kind's rule may blame a field that holds a controller's or a user's data.
    if !is_built_in_group(&wanted.gvk.group) {
        return None;
    }
    let (manifest, stored) = (wanted.manifest(), as_stored(live));
    let leftovers = refusal.fields.iter().map(|field| {
        let keys: Vec<_> = field.split('.').collect();
        let path = FieldPath::of(keys.iter().copied());
        let parent = FieldPath::of(keys.split_last()?.1.iter().copied());
        let value = path.get(&stored.0)?;
        let is_ignored = |own: &FieldPath| {
            own.get(&stored.0)
                .is_some_and(|own| std::ptr::eq(own, value))
        };
        let is_left = parent.get(&manifest.0)?.is_object() && path.get(&manifest.0).is_none();
        (is_left && !wanted.ignored.iter().any(is_ignored)).then_some((keys, value))
    });
    let leftovers: Vec<_> = leftovers.collect::<Option<_>>()?;
    managers::claiming(
        &live.metadata,
        &wanted.gvk.api_version(),
        &leftovers,
        cx.marks,
    )
}

/// What a custom kind's schema refuses is tried again, since a CRD can change.
pub(super) fn reconsider(cx: &Context<'_>, wanted: &WantedObject, failure: Failure) -> Failure {
    let is_about_object = failure.class == Class::Invalid || failure.cause == Cause::Fields;
    if !is_about_object || is_built_in_group(&wanted.gvk.group) {
        return failure;
    }
    let may_lag = (cx.memory.defined).is_some_and(|defined| cx.now < defined + SCHEMA_DELAY);
    let class = if may_lag {
        Class::Transient
    } else {
        Class::Refused
    };
    Failure { class, ..failure }.because(Cause::Schema)
}

/// A new role or quota takes a moment to count, and one Service may give up the port that another takes.
pub(super) fn curable_causes<'a>(objects: impl Iterator<Item = &'a WantedObject>) -> Vec<Cause> {
    let (mut grants, mut services) = (false, 0);
    for object in objects {
        grants |= object.gvk.group == "rbac.authorization.k8s.io" || object.is("", "ResourceQuota");
        services += usize::from(object.is("", "Service"));
    }
    let causes = [(grants, Cause::Forbidden), (services > 1, Cause::Fields)];
    causes
        .into_iter()
        .filter_map(|(applies, cause)| applies.then_some(cause))
        .collect()
}

/// Such a refusal fails its step only once it has lasted, or a client would give up just before the cure.
pub(super) fn excuse(cx: &mut Context<'_>, wanted: &WantedObject, failure: Failure) -> Failure {
    if failure.class != Class::Refused || !cx.memory.curable.contains(&failure.cause) {
        return failure;
    }
    let first = *cx
        .memory
        .first_refused
        .entry(wanted.id.clone())
        .or_insert(cx.now);
    let class = if cx.now < first + CURE_DELAY {
        Class::Transient
    } else {
        Class::Refused
    };
    Failure { class, ..failure }
}
