//! What our caches keep of an object's managed fields, which they drop. No I/O.

use kube::{
    ResourceExt,
    api::{DynamicObject, ObjectMeta},
};
use windlass_api::steps::StepObject;

use crate::{managers, marks::Marks};

/// These annotations exist only in our caches. Their keys would be invalid on the server.
const FIELDS_HASH: &str = "fields hash";
const HAS_RIVALS: &str = "has rivals";

pub(crate) fn note_fields(metadata: &mut ObjectMeta, marks: &Marks) {
    let hash = managers::hash_of_ours(metadata, marks).map(|hash| (FIELDS_HASH.into(), hash));
    let rivals = managers::without_rival_claims(metadata, marks);
    let rivals = rivals.map(|_| (HAS_RIVALS.into(), String::new()));
    let annotations = metadata.annotations.get_or_insert_default();
    annotations.extend(hash.into_iter().chain(rivals));
}

/// The fingerprint of the fields that we manage, unless we have never applied the object.
pub(crate) fn fields_hash(cached: &DynamicObject) -> Option<&str> {
    cached.annotations().get(FIELDS_HASH).map(String::as_str)
}

/// Whether an installer still claims fields that we applied.
pub(crate) fn has_rivals(cached: &DynamicObject) -> bool {
    cached.annotations().contains_key(HAS_RIVALS)
}

/// The object as the server has it, without the notes of our caches.
pub(crate) fn as_stored(object: &DynamicObject) -> StepObject {
    let mut object = object.clone();
    if let Some(annotations) = &mut object.metadata.annotations {
        annotations.retain(|key, _| key != FIELDS_HASH && key != HAS_RIVALS);
    }
    StepObject::of(&object).unwrap_or_default()
}
