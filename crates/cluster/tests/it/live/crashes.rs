//! Stops the example load balancer before and after its writes, and lets its watch lag.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::{
    Client, ResourceExt,
    api::{DeleteParams, ListParams},
};
use serde_json::json;
use windlass_cluster::ipam::{Ipam, IpamStore};
use windlass_testkit::{
    Cluster, ClusterPool, Invariant, Launch, Scenario, Sweep, TestNamespace, wait_for_list,
};

use super::example;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// It holds two addresses.
const RANGE: &str = "192.0.2.0/30";

#[derive(Clone, Copy, PartialEq)]
enum Story {
    /// Two Services arrive at once, before there is a record.
    Lease,
    /// One of them leaves, and a third needs its address.
    Reuse,
}

fn store(client: Client, namespace: &str) -> IpamStore {
    IpamStore::new(client, namespace, "addresses", [RANGE.parse().unwrap()]).unwrap()
}

async fn create(namespace: &TestNamespace, names: &[&str]) -> Result<()> {
    for name in names {
        let spec = json!({"type": "LoadBalancer", "loadBalancerClass": "windlass.dev/example", "ports": [{"port": 80}]});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec});
        namespace.apply(&service.to_string()).await?;
    }
    Ok(())
}

fn address(service: &Service) -> Option<String> {
    let status = json!(service.status);
    Some(status["loadBalancer"]["ingress"][0]["ip"].as_str()?.into())
}

/// Waits until just these Services have addresses, and checks that the record says the same.
async fn served(namespace: &TestNamespace, names: &[&str]) -> Result<()> {
    let services = wait_for_list(&namespace.api::<Service>(), |all| {
        all.iter()
            .map(ResourceExt::name_any)
            .eq(names.iter().copied())
            && all.iter().all(|service| address(service).is_some())
    })
    .await?;
    let published: BTreeMap<_, _> = (services.iter())
        .filter_map(|service| service.uid().zip(address(service)))
        .collect();
    let record = store(namespace.client(), namespace.name()).load().await?;
    let recorded: BTreeMap<_, _> = (record.leases())
        .map(|(address, owner)| (owner.to_owned(), address.to_string()))
        .collect();
    ensure!(published == recorded, "{published:?} but {recorded:?}");
    Ok(())
}

impl Scenario for Story {
    fn controller(&self, launch: Launch) -> impl Future<Output = ()> + Send + 'static {
        example::run(launch.client(), store(launch.client(), &launch.namespace))
    }

    async fn prepare(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        if *self == Self::Reuse {
            Self::Lease.act(namespace).await?;
            Self::Lease.converge(namespace).await?;
        }
        Ok(())
    }

    fn invariants(&self, namespace: &TestNamespace) -> Vec<Invariant> {
        let given_once = Invariant::new(namespace.api(), |services: &[Service]| {
            let mut taken = HashSet::new();
            let staying = services
                .iter()
                .filter(|service| service.metadata.deletion_timestamp.is_none());
            match staying
                .filter_map(address)
                .find(|address| !taken.insert(address.clone()))
            {
                Some(address) => Err(format!("two Services have {address}")),
                None => Ok(()),
            }
        });
        let mut first = HashMap::new();
        let never_moves = Invariant::new(namespace.api(), move |maps: &[ConfigMap]| {
            let records = maps
                .iter()
                .filter_map(|map| map.data.as_ref()?.get("ipam.json"));
            for record in records {
                let mut ipam = Ipam::new([RANGE.parse().unwrap()]).unwrap();
                ipam.restore(record).map_err(|error| error.to_string())?;
                for (address, owner) in ipam.leases() {
                    if *first.entry(owner.to_owned()).or_insert(address) != address {
                        return Err(format!("{owner} got a second address"));
                    }
                }
            }
            Ok(())
        });
        vec![given_once, never_moves]
    }

    async fn act(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        match self {
            Self::Lease => create(namespace, &["a", "b"]).await?,
            Self::Reuse => {
                let services = namespace.api::<Service>();
                services.delete("a", &DeleteParams::default()).await?;
                create(namespace, &["c"]).await?;
            }
        }
        Ok(())
    }

    async fn converge(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let names = match self {
            Self::Lease => ["a", "b"],
            Self::Reuse => ["b", "c"],
        };
        Ok(served(namespace, &names).await?)
    }

    async fn clean_up(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        (namespace.api::<Service>())
            .delete_collection(&DeleteParams::default(), &ListParams::default())
            .await?;
        Ok(served(namespace, &[]).await?)
    }
}

async fn sweep(name: &str, story: Story) -> Result<()> {
    // The example serves every namespace, so no other copy of it may share the cluster.
    static CLUSTERS: ClusterPool = ClusterPool::new(1);
    let (cluster, _turn) = CLUSTERS
        .take(Cluster::builder().nodes(0), |_| async {})
        .await;
    Sweep::new(name).sample(2, 1).run(cluster, &story).await?;
    Ok(())
}

#[tokio::test]
async fn address_lease() -> Result<()> {
    sweep("address_lease", Story::Lease).await
}

#[tokio::test]
async fn address_reuse() -> Result<()> {
    sweep("address_reuse", Story::Reuse).await
}
