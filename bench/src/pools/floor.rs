//! A pool kept by a bare client: one request for a spare, two or three for a hand-over, and none to read.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::{
    Api, Client, Resource,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::json;
use tokio::time::timeout;

use super::claims::{self, Claims, Form, SPARE, Spare};
use crate::{concurrently, create, observer::Observer};

pub(super) struct Floor {
    claims: Api<PersistentVolumeClaim>,
    volumes: Api<PersistentVolume>,
}

impl Floor {
    pub(super) fn new(client: &Client, namespace: &str) -> Self {
        Self {
            claims: Api::namespaced(client.clone(), namespace),
            volumes: Api::all(client.clone()),
        }
    }

    pub(super) async fn fill(&self, size: usize) -> Result<()> {
        concurrently((0..size).map(|_| self.add_spare())).await
    }

    /// The spares are replaced last: the binder takes one claim at a time, and these can wait.
    pub(super) async fn check_out(
        &self,
        form: Form,
        names: impl Iterator<Item = String>,
        seen: &Observer<Claims>,
    ) -> Result<()> {
        let pairs: Vec<_> = names.zip(seen.read(Claims::bound_spares)).collect();
        concurrently(pairs.iter().map(async |(name, spare)| match form {
            Form::Checkout => self.hand_over(spare, name, seen).await,
            Form::Claim => {
                let claim = create(&self.claims, claims::drawing(name)).await?;
                self.swap(spare, &claim).await?;
                seen.until(name, |claims| claims.is_bound(name)).await
            }
        }))
        .await?;
        concurrently(pairs.iter().map(async |(_, spare)| {
            let params = DeleteParams::default();
            let remove = async { Ok(self.claims.delete(&spare.name, &params).await?) };
            tokio::try_join!(remove, self.add_spare())
        }))
        .await
    }

    async fn add_spare(&self) -> Result<()> {
        let metadata = json!({"generateName": "spare-", "labels": {SPARE: ""}});
        let spare = json!({"metadata": metadata, "spec": claims::spec()});
        create(&self.claims, spare).await.map(drop)
    }

    async fn swap(&self, spare: &Spare, claim: &PersistentVolumeClaim) -> Result<()> {
        // The server checks the guards, which saves reading the volume.
        let swap = Patch::Json::<()>(serde_json::from_value(json!([
            {"op": "test", "path": "/status/phase", "value": "Bound"},
            {"op": "test", "path": "/spec/claimRef/uid", "value": spare.uid},
            {"op": "replace", "path": "/spec/claimRef", "value": claim.object_ref(&())},
        ]))?);
        let params = PatchParams::default();
        self.volumes.patch(&spare.volume, &params, &swap).await?;
        Ok(())
    }

    async fn hand_over(&self, spare: &Spare, name: &str, seen: &Observer<Claims>) -> Result<()> {
        let mut spec = claims::spec();
        spec["volumeName"] = spare.volume.as_str().into();
        let claim = json!({"metadata": {"name": name}, "spec": spec});
        let claim = create(&self.claims, claim).await?;
        self.swap(spare, &claim).await?;

        let params = PatchParams::default();
        for prompt in 0..8 {
            let touch = json!({"metadata": {"annotations": {"prompt": prompt.to_string()}}});
            (self.claims.patch(name, &params, &Patch::Merge(touch))).await?;
            let bound = seen.until(name, |claims| claims.is_bound(name));
            if let Ok(outcome) = timeout(Duration::from_secs(1 << prompt), bound).await {
                return outcome;
            }
        }
        anyhow::bail!("the binder never bound the claim {name}")
    }
}
