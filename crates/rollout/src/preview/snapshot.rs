//! The cluster, read once.

use std::{collections::BTreeMap, fmt::Debug, sync::Arc};

use futures::TryStreamExt;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Node, Pod},
    discovery::v1::EndpointSlice,
    networking::v1::Ingress,
};
use kube::{Api, Client, Resource, api::ListParams};
use serde::de::DeserializeOwned;
use windlass_cluster::{Ledger, ObjectKey};
use windlass_runtime::{View, paged};

use super::error::Error;
use crate::drain::{Surroundings, caches};

/// What a preview needs to know of a cluster.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(super) ledger: Ledger,
    pub(super) pods: BTreeMap<ObjectKey, Arc<Pod>>,
    pub(super) jobs: BTreeMap<ObjectKey, Job>,
    /// All but the pods.
    pub(super) around: Surroundings,
}

impl Snapshot {
    /// Lists nodes, pods, Deployments, `ReplicaSet` objects, StatefulSets, Jobs, claims, volumes,
    /// disruption budgets, Services, endpoint slices and ingresses.
    ///
    /// # Errors
    /// If one of them can't be listed or read.
    pub async fn load(client: &Client) -> Result<Self, Error> {
        let nodes: Vec<Node> = list(client, View::nodes()).await?;
        let pods = list(client, View::pods()).await?;
        let claims = list(client, View::whole()).await?;
        let volumes = list(client, View::whole()).await?;
        let mut ledger = Ledger::new();
        ledger.relist(&nodes)?;
        ledger.relist(&pods)?;
        ledger.relist(&claims)?;
        ledger.relist(&volumes)?;
        ledger.relist::<EndpointSlice>(&list(client, View::whole()).await?)?;
        ledger.relist::<Ingress>(&list(client, View::whole()).await?)?;
        let jobs = list(client, View::jobs()).await?;
        Ok(Self {
            ledger,
            pods: (pods.into_iter())
                .map(|pod| (ObjectKey::of(&pod.metadata), Arc::new(pod)))
                .collect(),
            jobs: (jobs.into_iter())
                .map(|job| (ObjectKey::of(&job.metadata), job))
                .collect(),
            around: Surroundings {
                nodes: shared(nodes),
                pods: Vec::new(),
                deployments: shared(list(client, caches::deployments()).await?),
                replica_sets: shared(list(client, caches::replica_sets()).await?),
                stateful_sets: shared(list(client, caches::stateful_sets()).await?),
                budgets: shared(list(client, View::whole()).await?),
                services: shared(list(client, caches::services()).await?),
                claims: shared(claims),
                volumes: shared(volumes),
            },
        })
    }
}

fn shared<K>(objects: Vec<K>) -> Vec<Arc<K>> {
    objects.into_iter().map(Arc::new).collect()
}

async fn list<K>(client: &Client, view: View<K>) -> Result<Vec<K>, Error>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let api = Api::<K>::all(client.clone());
    let objects = paged(&api, ListParams::default().limit(500)).map_ok(|mut object| {
        object.meta_mut().managed_fields = None;
        view.trim(&mut object);
        object
    });
    (objects.try_collect().await).map_err(|error| Error::List(K::plural(&()).into(), error.into()))
}
