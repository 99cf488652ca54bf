//! Replaces a CSI volume by a read-only copy of its PersistentVolume. `csi.readOnly` is immutable.
//!
//! 1. [`reserve`]: one guarded write retains the original, saves its policy, and names the claim.
//!    Its `claimRef` keeps naming the spare: the binder would unbind one that named a claim of
//!    another volume.
//! 2. Wait until the original is detached. An attachment is named after the disk and the node, so a
//!    reader on the init Job's node would inherit the writable one.
//! 3. Create the copy, bound to that claim, with the saved policy.
//! 4. Delete the original, which being retained leaves the disk alone.
//!
//! After step 1 the original alone says what is left to do. So the rest happens even if the
//! Checkout is deleted, and the copy is then reclaimed like any volume whose claim is gone.

use k8s_openapi::api::core::v1::{ObjectReference, PersistentVolume, PersistentVolumeClaim};
use kube::{Resource, ResourceExt};
use serde_json::json;
use windlass_api::{child_name, pvpool::AccessMode};
use windlass_health::meta;

use crate::{access, marks};

pub(crate) const RETAIN: &str = "Retain";

pub(crate) fn is_needed(modes: &[AccessMode], volume: &PersistentVolume) -> bool {
    let csi = volume.spec.as_ref().and_then(|spec| spec.csi.as_ref());
    access::is_read_only(modes) && csi.is_some_and(|csi| csi.read_only != Some(true))
}

pub(crate) fn copy_name(original: &PersistentVolume) -> String {
    let id: String = reserved_as(original)
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .take(12)
        .collect();
    child_name(&original.name_any(), &format!("ro-{id}"))
}

/// The volume's UID, or after a restore from backup the one that it was reserved under.
fn reserved_as(volume: &PersistentVolume) -> &str {
    marks::get(volume, marks::RESERVED_AS).unwrap_or(meta::uid(volume))
}

/// The claim that the volume is reserved for.
pub(crate) fn recipient(volume: &PersistentVolume) -> Option<ObjectReference> {
    let mut claim: ObjectReference =
        serde_json::from_str(marks::get(volume, marks::COPY_FOR)?).ok()?;
    // A copy for the UID from before a restore would count as released, and its disk be deleted.
    claim
        .uid
        .take_if(|_| reserved_as(volume) != meta::uid(volume));
    Some(claim)
}

pub(crate) fn reserve(volume: &mut PersistentVolume, claim: &PersistentVolumeClaim) {
    let policy = volume
        .spec
        .get_or_insert_default()
        .persistent_volume_reclaim_policy
        .replace(RETAIN.into());
    // Saved once: a second save would record our own Retain.
    volume
        .annotations_mut()
        .entry(marks::RECLAIM_POLICY.into())
        .or_insert(policy.unwrap_or_else(|| RETAIN.into()));
    marks::set(volume, marks::RESERVED_AS, meta::uid(volume).to_owned());
    marks::set(
        volume,
        marks::COPY_FOR,
        json!(claim.object_ref(&())).to_string(),
    );
}
