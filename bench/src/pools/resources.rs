//! A pool as the operator's users keep it.

use anyhow::Result;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{Api, Client};
use serde_json::{Value, json};
use windlass_api::pvpool::{Checkout, Pool};
use windlass_conditions::{READY, is_true};
use windlass_testkit::Wait;

use super::claims::{self, POOL, SPARE};
use crate::{concurrently, create};

pub(crate) struct Resources {
    pools: Api<Pool>,
    checkouts: Api<Checkout>,
    claims: Api<PersistentVolumeClaim>,
}

impl Resources {
    pub(crate) fn new(client: &Client, namespace: &str) -> Self {
        Self {
            pools: Api::namespaced(client.clone(), namespace),
            claims: Api::namespaced(client.clone(), namespace),
            checkouts: Api::namespaced(client.clone(), namespace),
        }
    }

    pub(crate) async fn create_pool(&self, size: usize, job_spec: Option<Value>) -> Result<()> {
        let spec = json!({
            "replicas": size,
            "selector": {"matchLabels": {SPARE: ""}},
            "template": {"metadata": {"labels": {SPARE: ""}}, "spec": claims::spec()},
            "initJob": job_spec.map(|spec| json!({"template": {"spec": spec}})),
        });
        let pool = json!({"metadata": {"name": POOL}, "spec": spec});
        create(&self.pools, pool).await.map(drop)
    }

    pub(crate) async fn check_out(&self, names: impl Iterator<Item = String>) -> Result<()> {
        concurrently(names.map(|name| {
            let checkout = json!({"metadata": {"name": name}, "spec": {"poolRef": {"name": POOL}}});
            create(&self.checkouts, checkout)
        }))
        .await
    }

    pub(crate) async fn draw(&self, names: impl Iterator<Item = String>) -> Result<()> {
        concurrently(names.map(|name| create(&self.claims, claims::drawing(&name)))).await
    }

    /// Waits until the statuses say that `taken` volumes are acquired and `size` are available.
    pub(crate) async fn settle(&self, wait: Wait, size: usize, taken: usize) -> Result<()> {
        let are_acquired = |all: &[Checkout]| {
            all.len() == taken && all.iter().all(|one| is_true(one.conditions(), READY))
        };
        wait.clone().for_list(&self.checkouts, are_acquired).await?;
        let is_full = |pool: &Pool| {
            let available = pool.status.as_ref().map(|status| status.available_replicas);
            is_true(pool.conditions(), READY) && available == size.try_into().ok()
        };
        wait.for_object(&self.pools, POOL, is_full).await?;
        Ok(())
    }
}
