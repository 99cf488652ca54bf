//! A pool kept by a bare client: one request for a spare, two or three for a hand-over, and none to read.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::{
    Api, Client, Resource,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::json;
use tokio::time::timeout;

use super::{
    claims::{self, Claims, Form, SPARE, Spare},
    pace::Binder,
};
use crate::{concurrently, create, observer::Observer};

pub(super) struct Floor {
    claims: Api<PersistentVolumeClaim>,
    volumes: Api<PersistentVolume>,
    binder: Binder,
}

impl Floor {
    pub(super) fn new(client: &Client, namespace: &str, binder: Binder) -> Self {
        Self {
            claims: Api::namespaced(client.clone(), namespace),
            volumes: Api::all(client.clone()),
            binder,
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
        concurrently((pairs.iter()).map(|(name, spare)| self.hand_over(form, spare, name))).await?;
        let params = DeleteParams::default();
        let discard =
            concurrently((pairs.iter()).map(|(_, spare)| self.claims.delete(&spare.name, &params)));
        let bound = self.until_bound(form, &pairs, seen);
        match self.binder {
            Binder::Fast => {
                bound.await?;
                discard.await?;
            }
            // At its next resync, the binder would spend two requests on each emptied spare.
            Binder::Stock => {
                discard.await?;
                bound.await?;
            }
        }
        self.fill(pairs.len()).await
    }

    /// Prompts again only when the binder has stopped, since a prompt can undo its work on a claim.
    async fn until_bound(
        &self,
        form: Form,
        pairs: &[(String, Spare)],
        seen: &Observer<Claims>,
    ) -> Result<()> {
        let mut pending: Vec<_> = pairs.iter().map(|(name, _)| name).collect();
        let mut stops = 0;
        loop {
            let taken = seen.read(|claims| {
                pending.retain(|name| !claims.is_bound(name));
                claims.taken()
            });
            let Some(first) = pending.first() else {
                return Ok(());
            };
            let progress = seen.until(first, |claims| claims.taken() > taken);
            if let Ok(outcome) = timeout(self.binder.longest_gap() * (1 << stops), progress).await {
                outcome?;
                continue;
            }
            stops += 1;
            ensure!(stops < 10, "the binder never bound the claim {first}");
            if form == Form::Checkout {
                concurrently(pending.iter().map(|name| self.prompt(name, stops))).await?;
            }
        }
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

    async fn hand_over(&self, form: Form, spare: &Spare, name: &str) -> Result<()> {
        if form == Form::Claim {
            let claim = create(&self.claims, claims::drawing(name)).await?;
            return self.swap(spare, &claim).await;
        }
        let mut spec = claims::spec();
        spec["volumeName"] = spare.volume.as_str().into();
        let claim = json!({"metadata": {"name": name}, "spec": spec});
        self.swap(spare, &create(&self.claims, claim).await?)
            .await?;
        self.prompt(name, 0).await
    }

    async fn prompt(&self, name: &str, number: u32) -> Result<()> {
        let touch = json!({"metadata": {"annotations": {"prompt": number.to_string()}}});
        let params = PatchParams::default();
        self.claims
            .patch(name, &params, &Patch::Merge(touch))
            .await?;
        Ok(())
    }
}
