use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim},
    storage::v1::StorageClass,
};
use kube::ResourceExt;
use windlass_api::pvpool::Pool;
use windlass_health::meta;
use windlass_runtime::Key;

use crate::{
    access, handover,
    inventory::Inventory,
    refusal::Refusal,
    replica::PoolReplica,
    shape::{self, Shape},
    source,
    waiter::Waiter,
};

/// A claim that has a pool as its data source, with that pool, as observed.
///
/// ```
/// use k8s_openapi::api::core::v1::PersistentVolumeClaim;
/// use windlass_pvpool::{DrawAction, DrawState};
///
/// let claim: PersistentVolumeClaim = serde_json::from_value(serde_json::json!({
///     "metadata": { "name": "build-17", "namespace": "ci" },
///     "spec": { "dataSourceRef": { "apiGroup": "pvpool.puppet.com", "kind": "Pool", "name": "cache" } },
/// }))?;
/// let plan = DrawState::new(claim).plan();
/// assert!(matches!(
///     plan.action(),
///     Some(DrawAction::Warn { message, .. }) if message == "pool ci/cache doesn't exist"
/// ));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct DrawState {
    /// The claim.
    pub claim: Arc<PersistentVolumeClaim>,
    /// The pool that it names.
    pub pool: Option<Arc<Pool>>,
    /// The storage classes. Only the claim's and the default one matter.
    pub classes: Vec<Arc<StorageClass>>,
    /// The node that the scheduler has selected for it.
    pub node: Option<Arc<Node>>,
    /// The volumes that name the claim, in their `claimRef` or as the recipient of their read-only copy.
    pub volumes: Vec<Arc<PersistentVolume>>,
    /// The spare that it may take, if any.
    pub spare: Option<PoolReplica>,
    /// What the server refused when an earlier plan was applied.
    pub refusal: Option<Refusal>,
}

/// Where a draw stands.
pub(super) enum Stage<'a> {
    /// There is nothing for us to do, or nothing yet.
    Idle,
    /// The pool can't serve the claim: the reason in a word, and for people.
    Blocked(&'static str, String),
    NodeIsGone,
    Waiting(Waiter),
    /// A volume points to the claim, and the rest is up to the binder.
    Binding(&'a PersistentVolume),
    Bound(&'a PersistentVolume),
}

impl DrawState {
    /// A claim of which nothing else is known. Set the other fields from what you observe.
    pub fn new(claim: impl Into<Arc<PersistentVolumeClaim>>) -> Self {
        Self {
            claim: claim.into(),
            pool: None,
            classes: Vec::new(),
            node: None,
            volumes: Vec::new(),
            spare: None,
            refusal: None,
        }
    }

    /// Reads the caches. It offers no spare: if there is a [`waiter`](Self::waiter), set one of
    /// [`PoolState::available`](crate::PoolState::available) that it can use.
    pub fn observe(claim: &Arc<PersistentVolumeClaim>, inventory: &Inventory) -> Self {
        let node = source::selected_node(claim).map(Key::cluster);
        Self {
            pool: source::pool(claim).and_then(|key| inventory.pools.get(&key)),
            classes: inventory.classes.all(),
            node: node.and_then(|key| inventory.topology.nodes.get(&key)),
            volumes: inventory.volumes_for(claim),
            ..Self::new(claim.clone())
        }
    }

    /// The claim as a waiter, if a spare is all that it lacks.
    pub fn waiter(&self) -> Option<Waiter> {
        match self.stage() {
            Stage::Waiting(waiter) if self.refusal.as_ref().is_none_or(|r| !r.holds) => {
                Some(waiter)
            }
            _ => None,
        }
    }

    pub(super) fn stage(&self) -> Stage<'_> {
        let claim = &*self.claim;
        let Some(key) = source::pool(claim).filter(|_| !meta::is_terminating(claim)) else {
            return Stage::Idle;
        };
        let mut own = (self.volumes.iter()).filter(|volume| handover::belongs_to(volume, claim));
        if let Some(name) = handover::volume_name(claim) {
            let bound = own.find(|volume| volume.name_any() == name);
            return bound.map_or(Stage::Idle, |volume| Stage::Bound(volume));
        }
        if let Some(volume) = own.next() {
            return Stage::Binding(volume);
        }
        let pool = match self.pool.as_deref().filter(|pool| Key::of(*pool) == key) {
            Some(pool) if !meta::is_terminating(pool) => pool,
            Some(_) => {
                return Stage::Blocked("PoolDoesNotExist", format!("pool {key} is being deleted"));
            }
            None => return Stage::Blocked("PoolDoesNotExist", format!("pool {key} doesn't exist")),
        };
        let mismatch = |why| {
            Stage::Blocked(
                "PoolMismatch",
                format!("pool {key} can't serve this claim: {why}"),
            )
        };
        let shape = Shape::of_claim(claim);
        if let Some(why) = self.mismatch(pool, &shape) {
            return mismatch(why);
        }
        let Some(class) = self
            .classes
            .iter()
            .find(|class| class.name_any() == shape.class)
        else {
            return mismatch(format!("storage class {:?} doesn't exist", shape.class));
        };
        match (source::selected_node(claim), &self.node) {
            (None, _) if shape::binds_at_first_use(class) => Stage::Idle,
            (None, _) => Stage::Waiting(Waiter::claim(&self.claim, None)),
            (Some(name), Some(node)) if node.name_any() == name => {
                Stage::Waiting(Waiter::claim(&self.claim, Some(node)))
            }
            (Some(_), _) => Stage::NodeIsGone,
        }
    }

    fn mismatch(&self, pool: &Pool, shape: &Shape) -> Option<String> {
        let claim = &*self.claim;
        let namespace = source::reference(claim)?.namespace.as_deref();
        let provisioned = pool.spec.template.spec.access_modes.as_deref();
        if namespace.is_some_and(|name| {
            !name.is_empty() && Some(name) != claim.metadata.namespace.as_deref()
        }) {
            Some("a claim draws only from its own namespace; use a Checkout for another".into())
        } else if meta::controls(pool, claim) {
            Some("it is one of that pool's own spares".into())
        } else if claim.spec.as_ref()?.selector.is_some() {
            Some("it has a spec.selector".into())
        } else if let Some(mode) = access::excess(&access::modes_of(claim), provisioned) {
            Some(format!(
                "spec.accessModes: {} would allow more writers than the pool provisions for",
                mode.as_str()
            ))
        } else {
            shape.mismatch(&Shape::of_pool(pool, &self.classes))
        }
    }
}
