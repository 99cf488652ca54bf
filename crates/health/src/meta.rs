//! Simple questions about any object's metadata.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};

/// The object's UID, which is empty until the server has stored it.
pub fn uid(object: &impl Resource) -> &str {
    object.meta().uid.as_deref().unwrap_or_default()
}

/// Whether the object has a `deletionTimestamp`.
pub fn is_terminating(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

/// Whether the object has that finalizer.
pub fn has_finalizer(object: &impl Resource, finalizer: &str) -> bool {
    object.finalizers().iter().any(|other| other == finalizer)
}

/// The owner reference that is marked as the controller.
pub fn controller(object: &impl Resource) -> Option<&OwnerReference> {
    let mut owners = object.owner_references().iter();
    owners.find(|owner| owner.controller == Some(true))
}

/// The object's controller, if that is a `K`.
pub fn controller_of_kind<K: Resource<DynamicType = ()>>(
    object: &impl Resource,
) -> Option<&OwnerReference> {
    controller(object)
        .filter(|owner| owner.kind == K::kind(&()) && owner.api_version == K::api_version(&()))
}

/// Whether `owner` is the controller of `object`.
pub fn controls(owner: &impl Resource, object: &impl Resource) -> bool {
    controller(object).is_some_and(|reference| reference.uid == uid(owner))
}

/// Puts the finalizer on a copy of an object, or takes it off.
pub fn set_finalizer(object: &mut impl Resource, finalizer: &str, is_wanted: bool) {
    if has_finalizer(object, finalizer) != is_wanted {
        let finalizers = object.finalizers_mut();
        finalizers.retain(|other| other != finalizer);
        finalizers.extend(is_wanted.then(|| finalizer.into()));
    }
}

/// Whether the write that returned this object deleted it, by removing its last finalizer.
pub fn is_finalized(object: &impl Resource) -> bool {
    object.meta().deletion_grace_period_seconds == Some(0) && object.finalizers().is_empty()
}
