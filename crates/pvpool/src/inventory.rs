use std::{fmt::Debug, pin::pin, sync::Arc};

use futures::{TryStreamExt, future::ready};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ObjectReference, PersistentVolume, PersistentVolumeClaim, Pod},
    storage::v1::{StorageClass, VolumeAttachment},
};
use kube::{Api, Client, ResourceExt, api::ListParams, core::object::HasStatus};
use serde::{Serialize, de::DeserializeOwned};
use windlass_api::pvpool::{Checkout, Pool};
use windlass_conditions::{StandardStatus, Summary};
use windlass_health::{
    meta,
    pod::{claim_names, has_finished},
};
use windlass_runtime::{
    Cache, Cacheable, Events, Index, Key, Manager, StatusWriter, View, Written, paged,
};

use crate::{handover, lineage, read_only, replica::PoolReplica, topology::Topology};

const PAGE: u32 = 500;

/// The caches that states are observed from and plans are applied through.
#[derive(Clone)]
pub struct Inventory {
    pub(crate) pools: Cache<Pool>,
    pub(crate) checkouts: Cache<Checkout>,
    pub(crate) claims: Cache<PersistentVolumeClaim>,
    pub(crate) volumes: Cache<PersistentVolume>,
    pub(crate) jobs: Cache<Job>,
    pub(crate) classes: Cache<StorageClass>,
    pub(crate) topology: Topology,
    /// The pods that use each claim.
    pub(crate) users: Index<Pod>,
    pub(crate) attachments_by_volume: Index<VolumeAttachment>,
    pub(crate) client: Client,
    /// Only our own reconcilers record Events.
    pub(crate) events: Option<Events>,
    ownerless_claims_by_lineage: Index<PersistentVolumeClaim>,
    claims_by_controller: Index<PersistentVolumeClaim>,
    claims_by_awaited_volume: Index<PersistentVolumeClaim>,
    pods_by_init_job: Index<Pod>,
    volumes_by_claim: Index<PersistentVolume>,
}

impl Inventory {
    /// Asks the manager for the caches, and indexes them.
    pub fn new(manager: &mut Manager) -> Self {
        let claims = manager.cache::<PersistentVolumeClaim>();
        Self {
            pools: manager.cache(),
            checkouts: manager.cache(),
            volumes: manager.cache(),
            jobs: manager.cache_of(View::jobs()),
            classes: manager.cache(),
            topology: Topology::new(manager.cache_of(View::nodes())),
            users: manager.cache_of(View::pods()).index(|pod| {
                claims_in_use(pod)
                    .map(|claim| claim.to_string())
                    .collect::<Vec<_>>()
            }),
            attachments_by_volume: (manager.cache::<VolumeAttachment>())
                .index(|attachment| attached_volume(attachment).cloned()),
            ownerless_claims_by_lineage: claims.index(|claim| {
                lineage::of_ownerless(claim).map(|lineage| Key::beside(claim, lineage).to_string())
            }),
            client: manager.connection().client(),
            events: None,
            // With the namespace, because an owner reference to another namespace's UID is a forgery.
            claims_by_controller: claims.index(|claim| {
                meta::controller(claim).map(|owner| Key::beside(claim, &owner.uid).to_string())
            }),
            claims_by_awaited_volume: claims
                .index(|claim| handover::awaited_volume(claim).map(Into::into)),
            pods_by_init_job: manager
                .cache_of(View::pods())
                .index(|pod| init_job_of(pod).map(|job| job.to_string())),
            volumes_by_claim: (manager.cache::<PersistentVolume>()).index(|volume| {
                claims_named_by(volume)
                    .map(|claim| claim.to_string())
                    .collect::<Vec<_>>()
            }),
            claims,
        }
    }

    /// Gives exactly this version of the object that status, in which `summary` is already written.
    pub(crate) async fn write_status<K>(
        &self,
        cache: &Cache<K>,
        object: &K,
        summary: &Summary,
        next: K::Status,
    ) -> kube::Result<Written<K>>
    where
        K: Cacheable<DynamicType = ()> + HasStatus,
        K::Status: Clone + Default + Serialize + StandardStatus,
    {
        let writer = StatusWriter::for_cache(cache);
        let replace = |status: &mut K::Status| *status = next;
        match &self.events {
            Some(events) => writer.report(object, summary, events, replace).await,
            None => writer.compare_and_swap(object, replace).await,
        }
    }

    pub(crate) fn claims_of(&self, owner: &impl kube::Resource) -> Vec<Arc<PersistentVolumeClaim>> {
        self.claims_by_controller
            .get(&Key::beside(owner, meta::uid(owner)).to_string())
    }

    /// The claims without a controller that have the pool's lineage.
    pub(crate) fn former_claims_of(&self, pool: &Pool) -> Vec<Arc<PersistentVolumeClaim>> {
        self.ownerless_claims_by_lineage
            .get(&Key::beside(pool, lineage::of(pool)).to_string())
    }

    pub(crate) fn volume(&self, name: Option<&str>) -> Option<Arc<PersistentVolume>> {
        self.volumes.get(&Key::cluster(name?))
    }

    /// The volumes that name the claim, or a namesake of it.
    pub(crate) fn volumes_for(&self, claim: &PersistentVolumeClaim) -> Vec<Arc<PersistentVolume>> {
        self.volumes_by_claim.get(&Key::of(claim).to_string())
    }

    pub(crate) fn replica(&self, pool: &Pool, claim: Arc<PersistentVolumeClaim>) -> PoolReplica {
        let (key, volume_name) = (Key::of(&*claim), handover::volume_name(&claim));
        let takers = volume_name
            .map(|name| self.claims_by_awaited_volume.get(name))
            .unwrap_or_default();
        // Anyone can write such a claim. Only one of a live Checkout of this pool counts.
        let is_promised = takers
            .iter()
            .filter_map(|taker| self.checkout_of(taker))
            .any(|checkout| {
                pool_key(&checkout) == Key::of(pool) && !meta::is_terminating(&*checkout)
            });
        let volume = self.volume(volume_name);
        PoolReplica {
            is_stranded: volume
                .as_ref()
                .is_some_and(|volume| self.topology.strands(volume)),
            volume,
            init_job: self.jobs.get(&key),
            init_pods: self.pods_by_init_job.get(&key.to_string()),
            is_promised,
            claim,
        }
    }

    pub(crate) fn checkout_of(&self, claim: &PersistentVolumeClaim) -> Option<Arc<Checkout>> {
        let owner = meta::controller_of_kind::<Checkout>(claim)?;
        self.checkouts
            .get(&Key::beside(claim, &owner.name))
            .filter(|checkout| meta::controls(&**checkout, claim))
    }
}

/// Looks through the server's objects page by page, for when a cache's silence isn't enough.
pub(crate) async fn find<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    params: ListParams,
    is_wanted: impl Fn(&K) -> bool,
) -> kube::Result<Option<K>> {
    let objects = paged(api, params.limit(PAGE));
    pin!(objects.try_filter(|object| ready(is_wanted(object))))
        .try_next()
        .await
}

pub(crate) fn attached_volume(attachment: &VolumeAttachment) -> Option<&String> {
    attachment.spec.source.persistent_volume_name.as_ref()
}

pub(crate) fn pool_key(checkout: &Checkout) -> Key {
    Key::namespaced(checkout.pool_namespace(), &checkout.spec.pool_ref.name)
}

/// The claim that a volume's `claimRef` names.
pub(crate) fn claim_key(volume: &PersistentVolume) -> Option<Key> {
    key_of(handover::claim_ref(volume)?)
}

/// That claim, and the one that the volume's read-only copy is for.
pub(crate) fn claims_named_by(volume: &PersistentVolume) -> impl Iterator<Item = Key> {
    let recipient = read_only::recipient(volume).and_then(|claim| key_of(&claim));
    claim_key(volume).into_iter().chain(recipient)
}

fn key_of(reference: &ObjectReference) -> Option<Key> {
    Some(Key {
        namespace: reference.namespace.clone(),
        name: reference.name.clone()?,
    })
}

/// The pod's Job, if the pod uses a claim of the same name, as the pods of an init Job do.
pub(crate) fn init_job_of(pod: &Pod) -> Option<Key> {
    // The label still tells once the pod is orphaned.
    let owner = meta::controller_of_kind::<Job>(pod).map(|owner| &owner.name);
    let job = owner.or_else(|| pod.labels().get("job-name"))?;
    claim_names(pod)
        .any(|claim| claim == job)
        .then(|| Key::beside(pod, job))
}

/// The claims of a pod that hasn't finished. One that has yet to start counts too.
pub(crate) fn claims_in_use(pod: &Pod) -> impl Iterator<Item = Key> {
    claim_names(pod)
        .filter(move |_| !has_finished(pod))
        .map(|claim| Key::beside(pod, claim))
}
