use std::{collections::HashMap, sync::Arc};

use k8s_openapi::{api::storage::v1::StorageClass, jiff::Timestamp};
use kube::ResourceExt;
use windlass_api::pvpool::Pool;
use windlass_health::meta;

use crate::{
    demand::Demand,
    inventory::Inventory,
    lineage,
    refusal::Refusal,
    replica::PoolReplica,
    template::{self, DEFAULT_INIT_IMAGE},
    waiter::Waiter,
};

/// A pool and its spares, as observed.
#[derive(Clone, Debug)]
#[must_use]
pub struct PoolState {
    pub(super) pool: Arc<Pool>,
    /// From the oldest.
    pub(super) replicas: Vec<PoolReplica>,
    /// Its spares from before a restore from backup, which it has yet to adopt.
    pub(super) restored: Vec<PoolReplica>,
    pub(super) revision: String,
    pub(super) classes: HashMap<String, Arc<StorageClass>>,
    pub(super) refusal: Option<Refusal>,
    pub(super) default_init_image: String,
    pub(super) waiters: Vec<Waiter>,
    pub(super) demand: Demand,
    pub(super) pending_claims: Vec<Timestamp>,
}

impl PoolState {
    /// A pool and these spares. A claim that the pool doesn't control is left out, unless it was
    /// the pool's before a restore from backup.
    pub fn new(
        pool: impl Into<Arc<Pool>>,
        replicas: impl IntoIterator<Item = PoolReplica>,
    ) -> Self {
        let pool = pool.into();
        let (mut replicas, mut restored): (Vec<_>, Vec<_>) = replicas
            .into_iter()
            .partition(|spare| meta::controls(&*pool, &*spare.claim));
        restored.retain(|spare| lineage::may_adopt(&*pool, &spare.claim));
        replicas.sort_by(|a, b| a.age_order().cmp(&b.age_order()));
        Self {
            revision: template::revision(&pool),
            pool,
            replicas,
            restored,
            classes: HashMap::new(),
            refusal: None,
            default_init_image: DEFAULT_INIT_IMAGE.into(),
            waiters: Vec::new(),
            demand: Demand::default(),
            pending_claims: Vec::new(),
        }
    }

    /// Reads the pool's spares and the storage classes from the caches.
    pub fn observe(pool: &Arc<Pool>, inventory: &Inventory) -> Self {
        let replicas = inventory
            .claims_of(&**pool)
            .into_iter()
            .chain(inventory.former_claims_of(pool))
            .map(|claim| inventory.replica(pool, claim));
        Self::new(pool.clone(), replicas).with_classes(inventory.classes.all())
    }

    /// Adds the storage classes. They tell whether a spare needs a Job in order to be provisioned.
    pub fn with_classes(mut self, classes: impl IntoIterator<Item = Arc<StorageClass>>) -> Self {
        self.classes
            .extend(classes.into_iter().map(|class| (class.name_any(), class)));
        self
    }

    /// Adds what the server refused when an earlier plan was applied.
    pub fn with_refusal(mut self, refusal: Option<Refusal>) -> Self {
        self.refusal = refusal;
        self
    }

    /// Sets who waits for a spare, from the first in line. They steer where new spares are made, and
    /// grow a pool with `maxReplicas`.
    pub fn with_waiters(mut self, waiters: impl IntoIterator<Item = Waiter>) -> Self {
        self.waiters = waiters.into_iter().collect();
        self
    }

    /// Sets the history that sizes a pool with `maxReplicas`.
    pub fn with_demand(mut self, demand: Demand) -> Self {
        self.demand = demand;
        self
    }

    /// Sets when the claims of its Checkouts were made that are yet to be bound. While there are many,
    /// and every waiter has a spare, the pool creates none.
    pub fn with_pending_claims(mut self, made: impl IntoIterator<Item = Timestamp>) -> Self {
        self.pending_claims = made.into_iter().collect();
        self
    }

    /// Sets the image of the Job that a pool without an `initJob` may need.
    pub fn with_default_init_image(mut self, image: impl Into<String>) -> Self {
        self.default_init_image = image.into();
        self
    }

    /// Every spare, from the oldest.
    pub fn replicas(&self) -> &[PoolReplica] {
        &self.replicas
    }

    /// The spares that can be checked out, from the oldest. A pool that is being deleted has none.
    pub fn available(&self) -> impl Iterator<Item = &PoolReplica> {
        self.replicas
            .iter()
            .filter(|spare| !meta::is_terminating(&*self.pool) && spare.is_available())
    }

    pub(super) fn class_name(spare: &PoolReplica) -> Option<&str> {
        spare.claim.spec.as_ref()?.storage_class_name.as_deref()
    }

    pub(super) fn class_of(&self, spare: &PoolReplica) -> Option<&StorageClass> {
        self.classes
            .get(Self::class_name(spare)?)
            .map(|class| &**class)
    }
}
