//! Reads and writes a release's Tasklet and Secrets. A client may die between any two writes.

use std::{collections::HashSet, io::Read};

use anyhow::{Context, ensure};
use flate2::read::GzDecoder;
use futures::{StreamExt, TryStreamExt, future::try_join, stream};
use k8s_openapi::{
    ByteString,
    api::core::v1::Secret,
    apimachinery::pkg::apis::meta::v1::OwnerReference,
    jiff::{SignedDuration, Timestamp},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{
        ApiResource, DeleteParams, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams,
        PostParams,
    },
    core::PartialObjectMeta,
};
use serde_json::{Value, json};
use windlass_api::paralus::{RETRY, Tasklet, TaskletSpec};
use windlass_manifests::MAX_BYTES;
use windlass_runtime::ErrorExt;

use super::{
    history::{self, APPLIED_AT, CAUSE, History, NUMBER},
    render::{MANIFESTS_TYPE, RELEASE_LABEL, gzip},
};
use crate::wait;

const CONCURRENCY: usize = 8;
const HISTORY_KEY: &str = "history.json.gz";

/// An unused Secret that is younger may be one that another client is about to use.
const ABANDONED: SignedDuration = SignedDuration::from_hours(1);

pub(super) struct Store {
    pub(super) name: String,
    pub(super) tasklets: Api<DynamicObject>,
    pub(super) secrets: Api<Secret>,
}

/// A spec to write, with the Secrets that it needs and that may not exist yet.
pub(super) struct Update<'a> {
    pub(super) spec: TaskletSpec,
    pub(super) secrets: &'a [Secret],
    /// Why it is a new revision. `None` if it has the manifests of the present one.
    pub(super) cause: Option<String>,
}

pub(super) fn typed(tasklet: &DynamicObject) -> anyhow::Result<Tasklet> {
    // The cause could quote a Secret.
    tasklet
        .clone()
        .try_parse()
        .ok()
        .context("the Tasklet doesn't decode")
}

pub(super) fn owned_by(tasklet: &DynamicObject) -> Vec<OwnerReference> {
    Vec::from_iter(tasklet.owner_ref(&ApiResource::erase::<Tasklet>(&())))
}

impl Store {
    pub(super) fn new(client: Client, namespace: &str, name: &str) -> Self {
        let resource = ApiResource::erase::<Tasklet>(&());
        Self {
            name: name.into(),
            tasklets: Api::namespaced_with(client.clone(), namespace, &resource),
            secrets: Api::namespaced(client, namespace),
        }
    }

    pub(super) async fn tasklet(&self) -> anyhow::Result<Option<DynamicObject>> {
        wait::get(&self.tasklets, &self.name).await
    }

    fn history_name(&self) -> String {
        format!("windlass.history.{}", self.name)
    }

    /// Also returns the Secret that holds it.
    pub(super) async fn history(
        &self,
        tasklet: &DynamicObject,
    ) -> anyhow::Result<(History, Option<Secret>)> {
        let name = self.history_name();
        let secret = self
            .secrets
            .get_opt(&name)
            .await
            .context("can't read the history")?;
        let mut stored = Vec::new();
        if let Some(zipped) = secret
            .as_ref()
            .and_then(|own| own.data.as_ref()?.get(HISTORY_KEY))
        {
            let decoded =
                serde_json::from_reader(GzDecoder::new(&zipped.0[..]).take(MAX_BYTES)).ok();
            stored = decoded.with_context(|| {
                format!("the Secret {name} is damaged; without it, the history starts anew")
            })?;
        }
        Ok((History::new(stored, &typed(tasklet)?), secret))
    }

    /// Stores the Secrets, the history and then the Tasklet, each only if it differs.
    pub(super) async fn write(
        &self,
        live: Option<&DynamicObject>,
        update: Update<'_>,
    ) -> anyhow::Result<DynamicObject> {
        let ours = ListParams::default()
            .labels(&format!("{RELEASE_LABEL}={}", self.name))
            .fields(&format!("type={MANIFESTS_TYPE}"));
        let listing = async {
            self.secrets
                .list_metadata(&ours)
                .await
                .context("can't list the release's Secrets")
        };
        let reading = async {
            match live.filter(|_| update.cause.is_some()) {
                Some(live) => self.history(live).await.map(Some),
                None => Ok(None),
            }
        };
        let (stored, history) = try_join(listing, reading).await?;
        let owners = live.map(owned_by).unwrap_or_default();
        self.upload(&update, &stored.items, &owners).await?;

        let (mut number, mut unused) = (1, Vec::new());
        if let Some((mut history, secret)) = history {
            number = history.next_number();
            let gone = history.make_room();
            let specs = history.0.iter().map(|own| &own.spec).chain([&update.spec]);
            let used: HashSet<_> = specs.flat_map(history::sources).collect();
            let gone: HashSet<_> = gone
                .iter()
                .flat_map(|own| history::sources(&own.spec))
                .collect();
            let is_over = |own: &&PartialObjectMeta<Secret>| {
                let (name, since) = (own.name_any(), Timestamp::now() - ABANDONED);
                !used.contains(&*name)
                    && (gone.contains(&*name)
                        || own.creation_timestamp().is_some_and(|at| at.0 < since))
            };
            unused.extend(stored.iter().filter(is_over).map(ResourceExt::name_any));
            self.write_history(&history, secret, &owners).await?;
        }
        let annotations = update.cause.iter().flat_map(|cause| {
            [
                (NUMBER, number.to_string()),
                (APPLIED_AT, format!("{:.0}", Timestamp::now())),
                (CAUSE, cause.clone()),
            ]
        });
        let written = self
            .write_tasklet(live, &update.spec, annotations.collect())
            .await?;
        if live.is_none() {
            let names: Vec<_> = history::sources(&update.spec).collect();
            self.set_owners(&names, &owned_by(&written)).await?;
        }
        for name in unused {
            // The next revision tries again.
            let _ = self.secrets.delete(&name, &DeleteParams::default()).await;
        }
        Ok(written)
    }

    /// One that names a deleted Tasklet as its owner would be collected.
    async fn upload(
        &self,
        update: &Update<'_>,
        stored: &[PartialObjectMeta<Secret>],
        owners: &[OwnerReference],
    ) -> anyhow::Result<()> {
        let (mut missing, mut unowned) = (Vec::new(), Vec::new());
        for name in history::sources(&update.spec) {
            match stored.iter().find(|own| own.name_any() == name) {
                Some(own) if own.owner_references() == owners => {}
                Some(_) => unowned.push(name),
                None => missing.push(name),
            }
        }
        missing.extend(self.set_owners(&unowned, owners).await?);
        let create = |name| async move {
            let Some(mut secret) = update
                .secrets
                .iter()
                .find(|own| own.name_any() == name)
                .cloned()
            else {
                let exists = self.secrets.get_metadata_opt(name).await?.is_some();
                ensure!(
                    exists,
                    "the Secret {name} with that revision's manifests is gone"
                );
                return Ok(());
            };
            (secret.metadata.namespace, secret.metadata.owner_references) =
                (None, Some(owners.into()));
            match self.secrets.create(&PostParams::default(), &secret).await {
                Err(error) if !error.is_conflict() => {
                    Err(error).context("can't store the manifests")
                }
                _ => Ok(()),
            }
        };
        stream::iter(missing)
            .map(create)
            .buffer_unordered(CONCURRENCY)
            .try_collect()
            .await
    }

    /// Returns the names of those that are gone.
    async fn set_owners<'a>(
        &self,
        names: &[&'a str],
        owners: &[OwnerReference],
    ) -> anyhow::Result<Vec<&'a str>> {
        let patch = &Patch::Merge(json!({ "metadata": { "ownerReferences": owners } }));
        let set = |&name| async move {
            match self
                .secrets
                .patch_metadata(name, &PatchParams::default(), patch)
                .await
            {
                Ok(_) => Ok(None),
                Err(error) if error.is_not_found() => Ok(Some(name)),
                Err(error) => Err(error).context("can't tie the manifests to the Tasklet"),
            }
        };
        let gone: Vec<_> = stream::iter(names)
            .map(set)
            .buffer_unordered(CONCURRENCY)
            .try_collect()
            .await?;
        Ok(gone.into_iter().flatten().collect())
    }

    async fn write_history(
        &self,
        history: &History,
        before: Option<Secret>,
        owners: &[OwnerReference],
    ) -> anyhow::Result<()> {
        let (name, params) = (self.history_name(), PostParams::default());
        let secret = Secret {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                labels: Some([(RELEASE_LABEL.into(), self.name.clone())].into()),
                owner_references: Some(owners.into()),
                resource_version: before.as_ref().and_then(ResourceExt::resource_version),
                ..ObjectMeta::default()
            },
            type_: Some("windlass.dev/history".into()),
            data: Some(
                [(
                    HISTORY_KEY.into(),
                    ByteString(gzip(&serde_json::to_vec(&history.0)?)?),
                )]
                .into(),
            ),
            ..Secret::default()
        };
        let written = match before {
            Some(_) => self.secrets.replace(&name, &params, &secret).await,
            None => self.secrets.create(&params, &secret).await,
        };
        written.map(drop).context("can't store the history")
    }

    async fn write_tasklet(
        &self,
        live: Option<&DynamicObject>,
        spec: &TaskletSpec,
        mut annotations: Vec<(&str, String)>,
    ) -> anyhow::Result<DynamicObject> {
        let Some(live) = live else {
            let mut tasklet = Tasklet::new(&self.name, spec.clone());
            tasklet
                .labels_mut()
                .insert(RELEASE_LABEL.into(), self.name.clone());
            tasklet.annotations_mut().extend(
                annotations
                    .into_iter()
                    .map(|(key, value)| (key.into(), value)),
            );
            let tasklet = serde_json::from_value(json!(tasklet))?;
            return self
                .tasklets
                .create(&PostParams::default(), &tasklet)
                .await
                .context("can't create the Tasklet");
        };
        if typed(live)?.spec == *spec {
            if !matches!(
                wait::WaitState::of(live),
                wait::WaitState::Ended(wait::Ending::Stalled(_))
            ) && annotations.is_empty()
            {
                return Ok(live.clone());
            }
            annotations.push((RETRY, Timestamp::now().to_string()));
        }
        // The status changes all the time, so the generation is the precondition.
        let operation =
            |op: &str, path: &str, value: Value| json!({ "op": op, "path": path, "value": value });
        let mut patch = vec![
            operation("test", "/metadata/uid", json!(live.uid())),
            operation(
                "test",
                "/metadata/generation",
                json!(live.metadata.generation),
            ),
            operation("add", "/spec", json!(spec)),
        ];
        let label = vec![(RELEASE_LABEL, self.name.clone())];
        for (part, before, entries) in [
            ("labels", live.labels(), label),
            ("annotations", live.annotations(), annotations),
        ] {
            if before.is_empty() {
                patch.push(operation("add", &format!("/metadata/{part}"), json!({})));
            }
            for (key, value) in entries {
                let pointer = format!("/metadata/{part}/{}", key.replace('/', "~1"));
                patch.push(operation("add", &pointer, value.into()));
            }
        }
        let patch = Patch::<()>::Json(serde_json::from_value(patch.into())?);
        let params = PatchParams::default().validation_strict();
        let error = match self.tasklets.patch(&self.name, &params, &patch).await {
            Ok(written) => return Ok(written),
            Err(error) => error,
        };
        let version = |own: &DynamicObject| (own.uid(), own.metadata.generation);
        let is_same = (self.tasklet().await)
            .map_or(true, |now| now.as_ref().map(version) == Some(version(live)));
        ensure!(
            is_same,
            "someone has changed the Tasklet meanwhile; look at it, and try again"
        );
        Err(error).context("can't update the Tasklet")
    }
}
