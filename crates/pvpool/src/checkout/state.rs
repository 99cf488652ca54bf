use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod},
    storage::v1::VolumeAttachment,
};
use kube::ResourceExt;
use windlass_api::pvpool::{AccessMode, Checkout, Pool};
use windlass_health::meta;
use windlass_runtime::Key;

use crate::{
    access, handover,
    inventory::{self, Inventory},
    lineage,
    refusal::Refusal,
    replica::PoolReplica,
    topology,
    waiter::Waiter,
};

/// A Checkout with its pool, claim and volume, as observed.
///
/// ```
/// use k8s_openapi::jiff::Timestamp;
/// use windlass_api::pvpool::Checkout;
/// use windlass_pvpool::CheckoutState;
///
/// let checkout: Checkout = serde_json::from_value(serde_json::json!({
///     "metadata": { "name": "build-17", "namespace": "ci" },
///     "spec": { "poolRef": { "name": "cache" } },
/// }))?;
/// let plan = CheckoutState::new(checkout).plan(Timestamp::now());
/// assert_eq!(plan.status().unwrap().conditions[0].message, "pool ci/cache doesn't exist");
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct CheckoutState {
    /// The Checkout.
    pub checkout: Arc<Checkout>,
    /// The pool that it names.
    pub pool: Option<Arc<Pool>>,
    /// The claim that has the name asked for, whoever controls it.
    pub claim: Option<Arc<PersistentVolumeClaim>>,
    /// The volume that this claim names.
    pub volume: Option<Arc<PersistentVolume>>,
    /// The volume that this claim is taking. It is `volume` too, unless that is a read-only copy.
    pub source: Option<Arc<PersistentVolume>>,
    /// The attachments of `source`, which its read-only copy waits for.
    pub attachments: Vec<Arc<VolumeAttachment>>,
    /// The spare that holds `source`. Without a claim, the spare that this Checkout may take, if any.
    pub spare: Option<PoolReplica>,
    /// Claims that the Checkout controls under other names, from before its spec was edited.
    pub other_claims: Vec<Arc<PersistentVolumeClaim>>,
    /// The nodes. Only those that the `nodeSelector` selects matter, and only until the claim is bound.
    pub nodes: Vec<Arc<Node>>,
    /// The pods. Only those that use the claim matter, and only with a `ttlSeconds`.
    pub pods: Vec<Arc<Pod>>,
    /// What the server refused when an earlier plan was applied.
    pub refusal: Option<Refusal>,
}

impl CheckoutState {
    /// A Checkout of which nothing else is known. Set the other fields from what you observe.
    pub fn new(checkout: impl Into<Arc<Checkout>>) -> Self {
        Self {
            checkout: checkout.into(),
            pool: None,
            claim: None,
            volume: None,
            source: None,
            attachments: Vec::new(),
            spare: None,
            other_claims: Vec::new(),
            nodes: Vec::new(),
            pods: Vec::new(),
            refusal: None,
        }
    }

    /// Reads the caches. It offers no spare: if [`needs_spare`](Self::needs_spare), set one of
    /// [`PoolState::available`](crate::PoolState::available) that it [`can_use`](Self::can_use).
    pub fn observe(checkout: &Arc<Checkout>, inventory: &Inventory) -> Self {
        let pool = inventory.pools.get(&inventory::pool_key(checkout));
        let claim_key = Key::beside(&**checkout, checkout.claim_name());
        let claim = inventory.claims.get(&claim_key);
        let source = inventory.volume(claim.as_deref().and_then(handover::awaited_volume));
        let holder = source
            .as_deref()
            .and_then(inventory::claim_key)
            .and_then(|key| inventory.claims.get(&key));
        let mut other_claims = inventory.claims_of(&**checkout);
        other_claims.retain(|claim| claim.name_any() != checkout.claim_name());
        Self {
            volume: inventory.volume(claim.as_deref().and_then(handover::volume_name)),
            spare: pool
                .as_ref()
                .zip(holder)
                .map(|(pool, holder)| inventory.replica(pool, holder)),
            attachments: (source.iter())
                .flat_map(|source| inventory.attachments_by_volume.get(&source.name_any()))
                .collect(),
            pool,
            claim,
            source,
            other_claims,
            nodes: inventory.topology.selected_by(&checkout.spec.node_selector),
            pods: inventory.users.get(&claim_key.to_string()),
            ..Self::new(checkout.clone())
        }
    }

    /// Whether a spare is all that the Checkout lacks.
    pub fn needs_spare(&self) -> bool {
        !meta::is_terminating(&*self.checkout)
            && self.claim.is_none()
            && recorded_volume(&self.checkout).is_none()
            && !lineage::is_restored(&*self.checkout)
            && self.live_pool().is_some()
            && self.excess_mode().is_none()
            && self.refusal.as_ref().is_none_or(|refusal| !refusal.holds)
            && self.leftovers().next().is_none()
    }

    /// Whether the spare was provisioned for as many writers as the `accessModes` allow, and a node
    /// that the `nodeSelector` selects, if there is one, can mount it.
    pub fn can_use(&self, spare: &PoolReplica) -> bool {
        Waiter::checkout(&self.checkout, &self.nodes).can_use(spare)
    }

    /// The Checkout as a waiter, if it [needs a spare](Self::needs_spare).
    pub fn waiter(&self) -> Option<Waiter> {
        (self.needs_spare()).then(|| Waiter::checkout(&self.checkout, &self.nodes))
    }

    /// An access mode that the pool's template doesn't provision for.
    pub(super) fn excess_mode(&self) -> Option<AccessMode> {
        let template = &self.live_pool()?.spec.template.spec;
        access::excess(
            self.checkout.access_modes(),
            template.access_modes.as_deref(),
        )
    }

    pub(super) fn selected_nodes(&self) -> impl Iterator<Item = &Node> {
        let nodes = self.nodes.iter().map(|node| &**node);
        nodes.filter(|node| topology::selects(&self.checkout.spec.node_selector, node))
    }

    pub(super) fn live_pool(&self) -> Option<&Pool> {
        let is_named = |pool: &&Pool| Key::of(*pool) == inventory::pool_key(&self.checkout);
        self.pool
            .as_deref()
            .filter(is_named)
            .filter(|pool| !meta::is_terminating(*pool))
    }

    pub(super) fn leftovers(&self) -> impl Iterator<Item = &Arc<PersistentVolumeClaim>> {
        let is_leftover = |claim: &&Arc<PersistentVolumeClaim>| {
            meta::controls(&*self.checkout, &***claim)
                && handover::awaited_volume(claim).is_some()
                && !lineage::was_adopted(claim)
        };
        self.other_claims.iter().filter(is_leftover)
    }
}

pub(crate) fn recorded_volume(checkout: &Checkout) -> Option<&str> {
    checkout
        .status
        .as_ref()?
        .volume_name
        .as_deref()
        .filter(|name| !name.is_empty())
}
