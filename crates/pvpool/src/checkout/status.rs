use k8s_openapi::{
    api::{
        core::v1::{PersistentVolume, PersistentVolumeClaim, Pod},
        storage::v1::VolumeAttachment,
    },
    jiff::Timestamp,
};
use kube::ResourceExt;
use windlass_api::pvpool::{AccessMode, Checkout, CheckoutStatus, ClaimRef, LINEAGE};
use windlass_conditions as conditions;
use windlass_conditions::{Status, Summary};
use windlass_health::meta;

use crate::{handover, inventory, refusal::Refusal, topology};

/// Where a Checkout stands.
#[derive(Clone, Copy)]
pub(super) enum Situation<'a> {
    NoPool {
        is_being_deleted: bool,
    },
    NoSpare {
        has_node: bool,
    },
    /// The pool doesn't provision for this mode.
    TooManyWriters(AccessMode),
    Conflict(&'a PersistentVolumeClaim),
    Refused(&'a Refusal, Option<&'a PersistentVolumeClaim>),
    Binding(&'a PersistentVolumeClaim),
    Detaching(&'a PersistentVolumeClaim, &'a VolumeAttachment),
    CopyBlocked(&'a PersistentVolumeClaim, &'a str),
    Acquired(&'a PersistentVolumeClaim),
    /// Acquired for longer than its `ttlSeconds`, and kept for this pod.
    Overdue(&'a PersistentVolumeClaim, &'a Pod),
    Lost(&'a PersistentVolumeClaim),
    ClaimTerminating(&'a PersistentVolumeClaim),
    ClaimGone,
    ClaimNotRestored,
    /// With the volume that the claim names, if that exists.
    VolumeNotRestored(&'a PersistentVolumeClaim, Option<&'a PersistentVolume>),
}

impl<'a> Situation<'a> {
    pub(super) fn report(self, checkout: &Checkout, now: Timestamp) -> (CheckoutStatus, Summary) {
        let mut status = checkout.status.clone().unwrap_or_default();
        let is_acquired = matches!(self, Self::Acquired(_) | Self::Overdue(..));

        status.volume_name = self
            .own_claim()
            .and_then(handover::volume_name)
            .map(Into::into);
        status.volume_claim_ref = is_acquired.then(|| ClaimRef::new(checkout.claim_name()));

        let summary = self.summary(checkout);

        // The transition time is the place in the queue, and the wait began with the Checkout.
        let is_first_wait =
            !is_acquired && conditions::get(&status.conditions, Checkout::ACQUIRED).is_none();
        let since = checkout
            .creation_timestamp()
            .filter(|_| is_first_wait)
            .map_or(now, |created| created.0);
        summary.write_status(&mut status, checkout.metadata.generation, since);
        (status, summary)
    }

    fn own_claim(self) -> Option<&'a PersistentVolumeClaim> {
        match self {
            Self::Binding(claim)
            | Self::Detaching(claim, _)
            | Self::CopyBlocked(claim, _)
            | Self::VolumeNotRestored(claim, _)
            | Self::Acquired(claim)
            | Self::Overdue(claim, _)
            | Self::Lost(claim)
            | Self::ClaimTerminating(claim) => Some(claim),
            Self::Refused(_, claim) => claim,
            Self::NoPool { .. }
            | Self::NoSpare { .. }
            | Self::TooManyWriters(_)
            | Self::Conflict(_)
            | Self::ClaimGone
            | Self::ClaimNotRestored => None,
        }
    }

    fn summary(self, checkout: &Checkout) -> Summary {
        let (pool, claim) = (inventory::pool_key(checkout), checkout.claim_name());
        let volume = self
            .own_claim()
            .and_then(handover::volume_name)
            .unwrap_or_default();
        let waiting = |reason, message: String| {
            Summary::of(Checkout::ACQUIRED, Status::Unknown, reason, message)
        };
        let invalid = |message: String| {
            Summary::of(Checkout::ACQUIRED, false, "Invalid", message).stalled_if(true)
        };
        let acquired = |more: &str| {
            let message = format!("claim {claim} is bound to volume {volume}{more}");
            Summary::of(Checkout::ACQUIRED, true, "CheckedOut", message)
        };
        match self {
            Self::NoPool { is_being_deleted } => {
                let state = if is_being_deleted {
                    "is being deleted"
                } else {
                    "doesn't exist"
                };
                waiting("PoolDoesNotExist", format!("pool {pool} {state}")).warning_if(true)
            }
            Self::NoSpare { has_node } => waiting("NotAvailable", lack(checkout, has_node)),
            Self::TooManyWriters(mode) => invalid(format!(
                "spec.accessModes: {} would allow more writers than pool {pool} provisions for; \
                 ask for the pool's modes, or for ReadOnlyMany alone",
                mode.as_str()
            )),
            Self::Conflict(foreign) => conflict(checkout, foreign),
            Self::ClaimNotRestored => waiting(
                "Restoring",
                format!(
                    "waiting for claim {claim} to be restored too; to take a fresh volume \
                     instead, remove the annotation {LINEAGE}"
                ),
            )
            .warning_if(true),
            Self::VolumeNotRestored(own, named) => waiting("Restoring", unbound(own, named)),
            Self::Detaching(_, attachment) => waiting(
                "Binding",
                format!(
                    "the read-only volume {volume} is created once its disk is detached from node {}",
                    attachment.spec.node_name
                ),
            ),
            Self::Refused(refusal, _) if refusal.is_invalid => invalid(refusal.message.clone()),
            Self::Refused(refusal, _) => {
                waiting("ClaimRefused", refusal.message.clone()).warning_if(true)
            }
            Self::Binding(_) => waiting(
                "Binding",
                format!("waiting for claim {claim} to be bound to volume {volume}"),
            ),
            Self::CopyBlocked(_, why) => waiting(
                "Binding",
                format!("can't create the read-only volume {volume}: {why}"),
            )
            .warning_if(true),
            Self::Acquired(_) => acquired(""),
            Self::Overdue(_, pod) => acquired(&format!(
                "; spec.ttlSeconds is over, but pod {} uses the claim",
                pod.name_any()
            )),
            Self::Lost(_) => invalid(format!(
                "claim {claim} lost volume {volume}; restore that volume or, if it is gone for good, \
                 delete the claim to get a fresh one"
            )),
            Self::ClaimTerminating(_) => waiting(
                "ClaimDeleted",
                format!(
                    "claim {claim} is being deleted; a fresh volume follows once no pod uses it"
                ),
            ),
            Self::ClaimGone => waiting(
                "ClaimDeleted",
                format!("claim {claim} is gone; a fresh volume follows"),
            ),
        }
    }
}

fn conflict(checkout: &Checkout, foreign: &PersistentVolumeClaim) -> Summary {
    let of_namesake = meta::controller_of_kind::<Checkout>(foreign)
        .is_some_and(|owner| owner.name == checkout.name_any());
    let goes_by_itself = of_namesake || meta::is_terminating(foreign);
    let remedy = if goes_by_itself {
        "waiting for it to be deleted"
    } else {
        "set spec.claimName to another name"
    };
    let message = format!(
        "claim {} exists and isn't this Checkout's; {remedy}",
        foreign.name_any()
    );
    Summary::of(Checkout::ACQUIRED, Status::Unknown, "Conflict", message)
        .warning_if(true)
        .stalled_if(!goes_by_itself)
}

/// What a restored claim waits for.
fn unbound(claim: &PersistentVolumeClaim, named: Option<&PersistentVolume>) -> String {
    let name = claim.name_any();
    match (
        handover::volume_name(claim),
        named.map(inventory::claim_key),
    ) {
        (None, _) => format!("waiting for restored claim {name} to be provisioned"),
        (Some(volume), None) => format!("waiting for volume {volume} to be restored too"),
        (Some(volume), Some(None)) => {
            format!("waiting for restored claim {name} to be bound to volume {volume}")
        }
        (Some(volume), Some(Some(holder))) => format!(
            "restored claim {name} can't be bound while the claimRef of volume {volume} is to an earlier or other claim, {holder}"
        ),
    }
}

/// What a Checkout without a spare waits for.
fn lack(checkout: &Checkout, has_node: bool) -> String {
    let pool = inventory::pool_key(checkout);
    let labels: Vec<_> = topology::as_text(&checkout.spec.node_selector).collect();
    let labels = labels.join(",");
    if labels.is_empty() {
        format!("waiting for a spare of pool {pool}")
    } else if has_node {
        format!("waiting for a spare of pool {pool} that a node with {labels} can mount")
    } else {
        format!("no node has the labels of spec.nodeSelector, {labels}")
    }
}
