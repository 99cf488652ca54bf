//! The cluster, read once.

use std::{collections::BTreeMap, fmt::Debug};

use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod},
    discovery::v1::EndpointSlice,
    networking::v1::Ingress,
    policy::v1::PodDisruptionBudget,
};
use kube::{Api, Client, Resource, api::ListParams};
use serde::de::DeserializeOwned;
use windlass_cluster::{Ledger, ObjectKey};
use windlass_runtime::View;

use super::error::Error;

/// What a preview needs to know of a cluster.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(super) ledger: Ledger,
    pub(super) nodes: Vec<Node>,
    pub(super) pods: BTreeMap<ObjectKey, Pod>,
    pub(super) budgets: Vec<PodDisruptionBudget>,
}

impl Snapshot {
    /// Lists nodes, pods, claims, volumes, disruption budgets, endpoint slices and ingresses.
    ///
    /// # Errors
    /// If one of them can't be listed or read.
    pub async fn load(client: &Client) -> Result<Self, Error> {
        let (nodes, pods) = (
            list(client, |node| View::nodes().trim(node)).await?,
            list(client, |pod| View::pods().trim(pod)).await?,
        );
        let mut ledger = Ledger::new();
        ledger.relist(&nodes)?;
        ledger.relist(&pods)?;
        ledger.relist::<PersistentVolumeClaim>(&list(client, |_| {}).await?)?;
        ledger.relist::<PersistentVolume>(&list(client, |_| {}).await?)?;
        ledger.relist::<EndpointSlice>(&list(client, |_| {}).await?)?;
        ledger.relist::<Ingress>(&list(client, |_| {}).await?)?;
        let pods = pods
            .into_iter()
            .map(|pod| (ObjectKey::of(&pod.metadata), pod))
            .collect();
        Ok(Self {
            ledger,
            nodes,
            pods,
            budgets: list(client, |_| {}).await?,
        })
    }
}

async fn list<K>(client: &Client, trim: fn(&mut K)) -> Result<Vec<K>, Error>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let (api, mut params, mut all) = (
        Api::<K>::all(client.clone()),
        ListParams::default().limit(500),
        Vec::new(),
    );
    loop {
        let page = api
            .list(&params)
            .await
            .map_err(|error| Error::List(K::plural(&()).into(), error.into()))?;
        for mut object in page.items {
            object.meta_mut().managed_fields = None;
            trim(&mut object);
            all.push(object);
        }
        match page.metadata.continue_ {
            Some(token) if !token.is_empty() => params = params.continue_token(&token),
            _ => return Ok(all),
        }
    }
}
