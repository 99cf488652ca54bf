//! Finds the objects that a run has made, and removes them.

use std::collections::{BTreeMap, HashSet};

use futures::future::try_join_all;
use kube::{
    Api, Client, Discovery, ResourceExt as _,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams},
    discovery::{Scope, verbs},
};
use serde_json::{Value, json};
use windlass_runtime::{ErrorExt as _, api_in};

use crate::{Error, RecordedRequest, Result};

/// The kinds that the server has.
pub(super) struct Kinds {
    client: Client,
    all: Vec<(ApiResource, Scope)>,
}

/// Which kinds to look at, by group and plural, and whether their statuses are the program's.
pub(super) type Interest = BTreeMap<(String, String), bool>;

pub(super) fn note_writes(interest: &mut Interest, writes: Vec<RecordedRequest>) {
    for write in writes {
        let is_status = write.subresource.as_deref() == Some("status");
        *interest.entry((write.group, write.resource)).or_default() |= is_status;
    }
}

impl Kinds {
    pub(super) async fn discover(client: Client) -> Result<Self> {
        let discovery = Discovery::new(client.clone()).run_aggregated().await?;
        let all = (discovery.groups_alphabetical().into_iter())
            .flat_map(kube::discovery::ApiGroup::resources_by_stability)
            .filter(|(kind, can)| can.supports_operation(verbs::WATCH) && kind.plural != "events")
            .map(|(kind, can)| (kind, can.scope))
            .collect();
        Ok(Self { client, all })
    }

    /// The kind that a user means by `widget`, `widgets` or `widgets.example.com`.
    pub(super) fn named(&self, text: &str) -> Result<&ApiResource> {
        let (name, group) = text.split_once('.').unzip();
        let name = name.unwrap_or(text);
        let found: Vec<_> = (self.all.iter().map(|(kind, _)| kind))
            .filter(|kind| group.is_none_or(|group| group == kind.group))
            .filter(|kind| kind.kind.eq_ignore_ascii_case(name) || kind.plural == name)
            .collect();
        match found[..] {
            [] => Err(Error::Invalid(format!("the server has no kind {text:?}"))),
            // As for kubectl, the core group comes first.
            [kind, ..] if found.len() == 1 || kind.group.is_empty() => Ok(kind),
            [kind, ..] => Err(Error::Invalid(format!(
                "several groups have a kind {text:?}: name one, as in {}.{}",
                kind.plural, kind.group
            ))),
        }
    }

    pub(super) fn of(&self, object: &DynamicObject) -> Result<&ApiResource> {
        let types = object.types.clone().unwrap_or_default();
        let group = (types.api_version.split_once('/')).map_or("", |(group, _)| group);
        self.named(&format!("{}.{group}", types.kind))
    }

    pub(super) fn api(&self, kind: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
        let is_namespaced = self.all.contains(&(kind.clone(), Scope::Namespaced));
        api_in(
            self.client.clone(),
            namespace.filter(|_| is_namespaced),
            kind,
        )
    }

    /// The UIDs of all that exists.
    pub(super) async fn uids(&self) -> Result<HashSet<String>> {
        let list = async |kind| {
            self.api(kind, None)
                .list_metadata(&ListParams::default())
                .await
        };
        let lists = try_join_all(self.all.iter().map(|(kind, _)| list(kind))).await?;
        let objects = lists.into_iter().flatten();
        Ok(objects.filter_map(|object| object.metadata.uid).collect())
    }

    /// The objects of these kinds that are new, apart from those that Kubernetes itself made.
    pub(super) async fn made(
        &self,
        interest: &Interest,
        earlier: &HashSet<String>,
    ) -> Result<Vec<DynamicObject>> {
        let mut made = Vec::new();
        for (kind, _) in &self.all {
            let Some(has_status) = interest.get(&(kind.group.clone(), kind.plural.clone())) else {
                continue;
            };
            for mut object in self.api(kind, None).list(&ListParams::default()).await? {
                if earlier.contains(&object.uid().unwrap_or_default()) || is_built_in(&object) {
                    continue;
                }
                object.types = DynamicObject::new("", kind).types;
                if !has_status && let Value::Object(fields) = &mut object.data {
                    fields.remove("status");
                }
                made.push(object);
            }
        }
        Ok(made)
    }

    /// Deletes the object as kubectl does. Returns whether it is gone.
    pub(super) async fn delete(&self, object: &DynamicObject) -> Result<bool> {
        let api = self.api(self.of(object)?, object.namespace().as_deref());
        let name = object.name_any();
        match api.get_metadata_opt(&name).await? {
            Some(live) if live.uid() == object.uid() => {
                if live.metadata.deletion_timestamp.is_none() {
                    unless_gone(api.delete(&name, &DeleteParams::background()).await)?;
                }
                Ok(false)
            }
            _ => Ok(true),
        }
    }

    /// Deletes the object, whatever holds it.
    pub(super) async fn force_away(&self, object: &DynamicObject) -> Result<()> {
        self.delete(object).await?;
        let api = self.api(self.of(object)?, object.namespace().as_deref());
        let release = Patch::Merge(json!({"metadata": {"finalizers": null}}));
        let (name, params) = (object.name_any(), PatchParams::default());
        unless_gone(api.patch(&name, &params, &release).await)
    }
}

fn unless_gone<T>(outcome: kube::Result<T>) -> Result<()> {
    match outcome {
        Err(error) if !error.is_not_found() => Err(error.into()),
        _ => Ok(()),
    }
}

/// Such as the ConfigMap `kube-root-ca.crt`, or a Deployment's pod.
fn is_built_in(object: &DynamicObject) -> bool {
    let mut managers = (object.managed_fields().iter())
        .filter(|entry| entry.subresource.is_none())
        .map(|entry| entry.manager.as_deref())
        .peekable();
    managers.peek().is_some() && managers.all(|name| name == Some("kube-controller-manager"))
}
