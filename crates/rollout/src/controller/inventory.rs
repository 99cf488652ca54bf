//! The caches that the reconcilers share, and the ways to be sure of them.

use std::{
    any::TypeId,
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::{
    ClusterResourceScope,
    api::{
        apps::v1::DaemonSet,
        batch::v1::Job,
        core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod},
        policy::v1::PodDisruptionBudget,
        storage::v1::VolumeAttachment,
    },
};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use windlass_api::navarchos::{NodeReplacement, NodeRollout, Phase, Stage};
use windlass_health::{
    meta::{controller_of_kind, has_finalizer, set_finalizer, uid},
    pod::node_name,
};
use windlass_runtime::{
    Cache, Cacheable, Connection, Events, Index, Key, Manager, Namespaces, View,
};

use super::versions;
use crate::{
    drain::{self, caches::Source},
    marks::FINALIZER,
    workloads::Workloads,
};

/// A node has pods of any namespace, whatever the connection is confined to.
impl Source for Manager {
    fn cache<K: Cacheable<DynamicType = ()>>(&mut self, view: View<K>) -> Cache<K> {
        let is_cluster_scoped = TypeId::of::<K::Scope>() == TypeId::of::<ClusterResourceScope>();
        self.cache_of(if is_cluster_scoped {
            view
        } else {
            view.within(Namespaces::all())
        })
    }
}

pub(super) struct Inventory {
    pub(super) connection: Connection,
    pub(super) events: Events,
    pub(super) restore_grace: Duration,
    pub(super) rollouts: Cache<NodeRollout>,
    pub(super) replacements: Cache<NodeReplacement>,
    pub(super) nodes: Cache<Node>,
    pub(super) pods: Cache<Pod>,
    pub(super) budgets: Cache<PodDisruptionBudget>,
    pub(super) jobs: Cache<Job>,
    pub(super) daemon_sets: Cache<DaemonSet>,
    pub(super) claims: Cache<PersistentVolumeClaim>,
    pub(super) volumes: Cache<PersistentVolume>,
    pub(super) attachments: Cache<VolumeAttachment>,
    pub(super) workloads: Workloads,
    pub(super) attachments_by_node: Index<VolumeAttachment>,
    pub(super) replacements_by_node: Index<NodeReplacement>,
    /// By the UID of their rollout.
    pub(super) replacements_by_owner: Index<NodeReplacement>,
    pub(super) pods_by_node: Index<Pod>,
    /// Those in progress, under the empty term.
    pub(super) running: Index<NodeReplacement>,
    /// Those that wait for a workload, by its namespace.
    pub(super) awaiting_workloads: Index<NodeReplacement>,
}

impl Inventory {
    pub(super) fn new(manager: &mut Manager, restore_grace: Duration) -> Arc<Self> {
        let replacements = manager.cache::<NodeReplacement>();
        let (pods, budgets) = (
            manager.cache_of(View::pods().within(Namespaces::all())),
            manager.cache_of(View::<PodDisruptionBudget>::whole().within(Namespaces::all())),
        );
        Arc::new(Self {
            connection: manager.connection().clone(),
            events: manager.events(),
            rollouts: manager.cache(),
            nodes: manager.cache_of(View::nodes()),
            jobs: manager.cache_of(View::jobs()),
            claims: manager.cache_of(View::whole().within(Namespaces::all())),
            daemon_sets: manager.cache_of(View::whole().within(Namespaces::all())),
            volumes: manager.cache(),
            attachments: manager.cache(),
            workloads: Workloads::new(manager),
            attachments_by_node: manager
                .cache::<VolumeAttachment>()
                .index(|attachment| Some(attachment.spec.node_name.clone())),
            replacements_by_node: replacements
                .index(|replacement| Some(replacement.spec.node_name.clone())),
            replacements_by_owner: replacements.index(|replacement| {
                Some(controller_of_kind::<NodeRollout>(replacement)?.uid.clone())
            }),
            running: replacements
                .index(|replacement| (replacement.phase() == Phase::InProgress).then(String::new)),
            awaiting_workloads: replacements.index(awaited_namespaces),
            pods_by_node: pods.index(|pod| node_name(pod).map(String::from)),
            restore_grace,
            replacements,
            pods,
            budgets,
        })
    }

    /// The replacements that are in progress.
    pub(super) fn running(&self) -> Vec<Arc<NodeReplacement>> {
        self.running.get("")
    }

    /// The node with that name and UID.
    pub(super) fn node(&self, name: &str, node_uid: &str) -> Option<Arc<Node>> {
        self.nodes
            .get(&Key::cluster(name))
            .filter(|node| uid(&**node) == node_uid)
    }

    pub(super) fn rollout_of(&self, replacement: &NodeReplacement) -> Option<Arc<NodeRollout>> {
        let owner = controller_of_kind::<NodeRollout>(replacement)?;
        self.rollouts
            .get(&Key::cluster(&owner.name))
            .filter(|rollout| uid(&**rollout) == owner.uid)
    }

    /// Like [`node`](Self::node), but asks the server before it reports an absence.
    pub(super) async fn find_node(
        &self,
        name: &str,
        node_uid: &str,
    ) -> kube::Result<Option<Arc<Node>>> {
        if self.node(name, node_uid).is_none() {
            self.nodes.refresh(&Key::cluster(name)).await?;
        }
        Ok(self.node(name, node_uid))
    }

    /// Brings the cached pods of a node up to date.
    pub(super) async fn refresh_pods_on(&self, node: &str) -> kube::Result<()> {
        let known = self.pods_by_node.get(node);
        let live = drain::list_pods(&self.connection, node).await?;
        for gone in known
            .iter()
            .filter(|known| live.iter().all(|pod| uid(pod) != uid(&***known)))
        {
            self.pods.record_gone(gone);
        }
        for pod in live {
            self.pods.record(pod);
        }
        Ok(())
    }

    /// Brings the cache of a cluster-scoped kind up to date. Only what differs is read in full.
    pub(super) async fn catch_up<K: Cacheable<DynamicType = ()>>(
        &self,
        cache: &Cache<K>,
    ) -> kube::Result<()> {
        let known = cache.all();
        let live = versions::list::<K>(self.connection.client()).await?;
        let uids: HashSet<_> = live.iter().map(|version| version.uid.as_str()).collect();
        for gone in known.iter().filter(|known| !uids.contains(uid(&***known))) {
            cache.record_gone(gone);
        }
        let outdated = live.iter().filter_map(|version| {
            let key = Key::cluster(&version.name);
            let cached = cache.get(&key).and_then(|cached| cached.resource_version());
            (cached.as_ref() != Some(&version.resource_version)).then_some(key)
        });
        refresh_each(cache, outdated.collect()).await
    }
}

/// Reads these objects from the server. One that doesn't decode harms only itself.
pub(super) async fn refresh_each<K: Cacheable>(
    cache: &Cache<K>,
    keys: Vec<Key>,
) -> kube::Result<()> {
    let refresh = |key| async move {
        match cache.refresh(&key).await {
            Ok(_) | Err(kube::Error::SerdeError(_)) => Ok(()),
            Err(error) => Err(error),
        }
    };
    stream::iter(keys)
        .map(refresh)
        .buffer_unordered(8)
        .try_collect()
        .await
}

fn awaited_namespaces(replacement: &NodeReplacement) -> BTreeSet<String> {
    let work = replacement.work().filter(|work| match replacement.phase() {
        Phase::InProgress => matches!(
            work.stage,
            Stage::Draining | Stage::Verifying | Stage::Recovering
        ),
        Phase::Failed => work.node_deleted,
        _ => false,
    });
    work.into_iter()
        .flat_map(|work| work.workloads.iter().chain(&work.daemon_sets))
        .map(|workload| workload.namespace.clone())
        .collect()
}

pub(super) fn is_held(object: &impl Resource) -> bool {
    has_finalizer(object, FINALIZER)
}

/// Puts our finalizer on or takes it off. Sends nothing if that is so already.
pub(super) async fn set_held<K: Cacheable + Serialize>(
    cache: &Cache<K>,
    object: &K,
    held: bool,
) -> kube::Result<()> {
    if is_held(object) != held {
        cache.patch(object, |object| hold(object, held)).await?;
    }
    Ok(())
}

/// Puts our finalizer on a copy of an object, or takes it off.
pub(super) fn hold(object: &mut impl Resource, held: bool) {
    set_finalizer(object, FINALIZER, held);
}

/// Reads the object again, and returns whether this is still its latest version. If not, the cache
/// has taken in the news, and so called for another reconcile.
pub(super) async fn is_current<K: Cacheable>(cache: &Cache<K>, object: &K) -> kube::Result<bool> {
    let live = cache.refresh(&Key::of(object)).await?;
    Ok(live.is_some_and(|live| live.resource_version() == object.resource_version()))
}
