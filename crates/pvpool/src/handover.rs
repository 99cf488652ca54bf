//! Moves a volume from a spare to a new claim, without the volume ever being free.
//!
//! 1. Create the new claim with `volumeName`. It stays pending, and records the intent.
//! 2. Swap the volume's `claimRef` to it, if [`may_move`] holds for that very version.
//! 3. Touch the claim. The binder gave up on it in step 1, and would only return after 15 s.
//!
//! Swapping first, by name, would leak the volume if the claim were then refused.
//!
//! A claim that names a pool exists already, and needs only step 2: it has no `volumeName`, so the
//! binder looks at it as soon as a volume points to it.

use std::time::Duration;

use k8s_openapi::{
    api::core::v1::{
        ObjectReference, PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec,
        VolumeResourceRequirements,
    },
    jiff::Timestamp,
};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use windlass_api::pvpool::Checkout;
use windlass_health::meta;

use crate::{access, lineage, marks, read_only};

/// The binder watches claims and volumes apart, so it can see the first prompt before the swap.
pub(crate) const FIRST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClaimPhase {
    Pending,
    Bound,
    Lost,
}

pub(crate) fn phase(claim: &PersistentVolumeClaim) -> ClaimPhase {
    match claim
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
    {
        Some("Bound") => ClaimPhase::Bound,
        Some("Lost") => ClaimPhase::Lost,
        _ => ClaimPhase::Pending,
    }
}

pub(crate) fn volume_name(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim
        .spec
        .as_ref()?
        .volume_name
        .as_deref()
        .filter(|name| !name.is_empty())
}

/// The spare's volume that a Checkout's claim is waiting to get.
pub(crate) fn awaited_volume(claim: &PersistentVolumeClaim) -> Option<&str> {
    let waits = phase(claim) == ClaimPhase::Pending && !meta::is_terminating(claim);
    marks::get(claim, marks::SOURCE_VOLUME).filter(|_| waits)
}

pub(crate) fn claim_ref(volume: &PersistentVolume) -> Option<&ObjectReference> {
    volume.spec.as_ref()?.claim_ref.as_ref()
}

/// The UID in the volume's `claimRef`.
pub(crate) fn holder(volume: &PersistentVolume) -> Option<&str> {
    claim_ref(volume)?
        .uid
        .as_deref()
        .filter(|uid| !uid.is_empty())
}

/// Whether the volume has moved to the claim, directly or by way of a copy.
pub(crate) fn belongs_to(volume: &PersistentVolume, claim: &PersistentVolumeClaim) -> bool {
    let (claim, recipient) = (claim.object_ref(&()), read_only::recipient(volume));
    (claim_ref(volume).into_iter().chain(&recipient)).any(|reference| covers(reference, &claim))
}

/// Whether `reference` is to that claim. A restored volume has only the name until it is bound again.
pub(crate) fn covers(reference: &ObjectReference, claim: &ObjectReference) -> bool {
    match reference.uid.as_deref() {
        None | Some("") => {
            (&reference.namespace, &reference.name) == (&claim.namespace, &claim.name)
        }
        uid => uid == claim.uid.as_deref(),
    }
}

/// The guards of the swap. The write adds the fourth, this version's `resourceVersion`.
///
/// A deleted spare's volume keeps the UID while its disk is being deleted, so the UID alone would
/// bind a claim to a disk that is gone.
pub(crate) fn may_move(volume: &PersistentVolume, spare: &PersistentVolumeClaim) -> bool {
    volume
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
        == Some("Bound")
        && holder(volume) == Some(meta::uid(spare))
        && !meta::is_terminating(volume)
}

/// The claim that takes `source` for this Checkout.
pub(crate) fn claim(checkout: &Checkout, source: &PersistentVolume) -> PersistentVolumeClaim {
    let volume = source.spec.clone().unwrap_or_default();
    let is_copied = read_only::is_needed(checkout.access_modes(), source);
    let mut capacity = volume.capacity.unwrap_or_default();
    capacity.retain(|resource, _| resource == "storage");
    let mut claim = PersistentVolumeClaim {
        metadata: ObjectMeta {
            name: Some(checkout.claim_name().into()),
            namespace: checkout.metadata.namespace.clone(),
            owner_references: marks::owned_by(checkout),
            ..ObjectMeta::default()
        },
        spec: Some(PersistentVolumeClaimSpec {
            access_modes: Some(
                checkout
                    .access_modes()
                    .iter()
                    .map(|mode| mode.as_str().into())
                    .collect(),
            ),
            resources: Some(VolumeResourceRequirements {
                requests: Some(capacity),
                limits: None,
            }),
            // Empty rather than absent, or the default class would be filled in and not match.
            storage_class_name: Some(volume.storage_class_name.unwrap_or_default()),
            volume_attributes_class_name: volume.volume_attributes_class_name,
            volume_mode: volume.volume_mode,
            volume_name: Some(if is_copied {
                read_only::copy_name(source)
            } else {
                source.name_any()
            }),
            ..PersistentVolumeClaimSpec::default()
        }),
        status: None,
    };
    marks::set(&mut claim, marks::SOURCE_VOLUME, source.name_any());
    lineage::mark(&mut claim, checkout);
    claim
}

/// The first field that the hand-over rests on in which `existing` isn't as intended.
pub(crate) fn deviation(
    existing: &PersistentVolumeClaim,
    intended: &PersistentVolumeClaim,
) -> Option<&'static str> {
    let modes = |claim: &PersistentVolumeClaim| {
        claim
            .spec
            .as_ref()
            .and_then(|spec| spec.access_modes.clone())
    };
    if volume_name(existing) != volume_name(intended) {
        Some("volumeName")
    } else if modes(existing) != modes(intended) {
        Some("accessModes")
    } else if awaited_volume(existing) != awaited_volume(intended) {
        Some("annotations")
    } else {
        None
    }
}

/// Gives the volume to the claim, or reserves it for a copy if the claim needs one.
pub(crate) fn swap(volume: &mut PersistentVolume, claim: &PersistentVolumeClaim) {
    let is_copied = match volume_name(claim) {
        Some(name) => Some(name) != volume.metadata.name.as_deref(),
        None => read_only::is_needed(&access::modes_of(claim), volume),
    };
    if is_copied {
        return read_only::reserve(volume, claim);
    }
    let spec = volume.spec.get_or_insert_default();
    spec.claim_ref = Some(claim.object_ref(&()));
    spec.access_modes = claim
        .spec
        .as_ref()
        .and_then(|spec| spec.access_modes.clone());
}

/// How long until the binder should be prompted: at once, after [`FIRST_PAUSE`], then after 1 s,
/// doubling up to a minute.
///
/// Each touch makes the binder's own write of the claim conflict, so touching often livelocks it.
pub(crate) fn until_next_prompt(claim: &PersistentVolumeClaim, now: Timestamp) -> Duration {
    let Some((count, last)) = prompts(claim) else {
        return Duration::ZERO;
    };
    let pause = count.checked_sub(2).map_or(FIRST_PAUSE, |doublings| {
        Duration::from_secs(2_u64.saturating_pow(doublings).min(60))
    });
    // A time in the future comes from another clock, and would put the prompt off for ever.
    Duration::try_from(now.duration_since(last))
        .map_or(Duration::ZERO, |elapsed| pause.saturating_sub(elapsed))
}

pub(crate) fn prompt(claim: &mut PersistentVolumeClaim, now: Timestamp) {
    let count = prompts(claim)
        .map_or(0, |(count, _)| count)
        .saturating_add(1);
    marks::set(claim, marks::PROMPTED, format!("{count}@{now}"));
}

#[cfg(feature = "controller")]
pub(crate) fn last_prompt(claim: &PersistentVolumeClaim) -> Option<Timestamp> {
    Some(prompts(claim)?.1)
}

fn prompts(claim: &PersistentVolumeClaim) -> Option<(u32, Timestamp)> {
    let (count, time) = marks::get(claim, marks::PROMPTED)?.split_once('@')?;
    Some((count.parse().ok()?, time.parse().ok()?))
}
