//! Lets a Pool or a Checkout that is restored from a backup find its claims again.
//!
//! A restore gives every object a new UID and drops owner references, but keeps annotations. So an
//! owner and its claims carry the same two: a lineage that no restore changes, and the UID that the
//! owner had when they were marked. A fresh manifest has neither, and is only a namesake.
//!
//! A forged lineage gains nothing. An admission policy lets only those set one on an owner who may
//! delete the namespace's claims, and whoever can mark a claim can also set its owner.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{Resource, ResourceExt};
use windlass_api::pvpool::LINEAGE;
use windlass_health::meta;
use windlass_runtime::{Cache, Cacheable, Key};

use crate::marks::{self, OWNER_UID, RESTORED};

/// A Pool or a Checkout.
pub(crate) trait Owner: Resource<DynamicType = ()> {}

impl<K: Resource<DynamicType = ()>> Owner for K {}

/// The kind, the name and the first UID, as in `Pool/cache/5c1e…`.
pub(crate) fn of<K: Owner>(owner: &K) -> String {
    inherited(owner).map_or_else(
        || format!("{}/{}/{}", K::kind(&()), owner.name_any(), meta::uid(owner)),
        Into::into,
    )
}

/// A copy under another name has the annotation too, and begins a lineage of its own.
fn inherited<K: Owner>(owner: &K) -> Option<&str> {
    let is_its_own = owner_name::<K>(owner) == owner.meta().name.as_deref();
    marks::get(owner, LINEAGE).filter(|_| is_its_own)
}

/// The name in the object's lineage, if that is of a `K`.
pub(crate) fn owner_name<K: Owner>(object: &impl Resource) -> Option<&str> {
    let (kind, rest) = marks::get(object, LINEAGE)?.split_once('/')?;
    Some(rest.split_once('/')?.0).filter(|_| kind == K::kind(&()))
}

pub(crate) fn has_one(owner: &impl Owner) -> bool {
    inherited(owner).is_some()
}

/// Whether the owner was marked under another UID.
pub(crate) fn is_restored(owner: &impl Owner) -> bool {
    has_one(owner) && marks::get(owner, OWNER_UID) != Some(meta::uid(owner))
}

/// Whether the object, which is the owner itself or one of its claims, has the present marks.
pub(crate) fn is_marked(object: &impl Resource, owner: &impl Owner) -> bool {
    marks::get(object, LINEAGE) == Some(&of(owner))
        && marks::get(object, OWNER_UID) == Some(meta::uid(owner))
}

pub(crate) fn mark(object: &mut impl Resource, owner: &impl Owner) {
    marks::set(object, LINEAGE, of(owner));
    marks::set(object, OWNER_UID, meta::uid(owner));
}

pub(crate) fn unmark(owner: &mut impl Owner) {
    let annotations = owner.annotations_mut();
    annotations.retain(|key, _| key != LINEAGE && key != OWNER_UID);
}

/// The lineage of a claim that a restore may have left without its owner.
pub(crate) fn of_ownerless(claim: &PersistentVolumeClaim) -> Option<&str> {
    let is_free = meta::controller(claim).is_none() && !meta::is_terminating(claim);
    marks::get(claim, LINEAGE).filter(|_| is_free)
}

/// Whether the claim was this owner's before a restore.
///
/// One that names the owner's present UID was set free on purpose, and stays free.
pub(crate) fn may_adopt(owner: &impl Owner, claim: &PersistentVolumeClaim) -> bool {
    of_ownerless(claim) == Some(&of(owner))
        && marks::get(claim, OWNER_UID) != Some(meta::uid(owner))
        && owner.meta().namespace == claim.metadata.namespace
        && !meta::is_terminating(owner)
}

pub(crate) fn adopt(claim: &mut PersistentVolumeClaim, owner: &impl Owner) {
    let references = claim.owner_references_mut();
    references.extend(marks::owned_by(owner).into_iter().flatten());
    mark(claim, owner);
    marks::set(claim, RESTORED, "true");
}

pub(crate) fn was_adopted(claim: &PersistentVolumeClaim) -> bool {
    marks::get(claim, RESTORED).is_some()
}

/// Asks the server, since the garbage collector would delete a claim adopted for an owner that is gone.
pub(crate) async fn is_alive<K: Cacheable>(owner: &K, owners: &Cache<K>) -> kube::Result<bool> {
    let live = owners.refresh(&Key::of(owner)).await?;
    Ok(live.is_some_and(|live| live.uid() == owner.uid() && !meta::is_terminating(&*live)))
}
