//! Reads a Helm release from its record, and retires that record.

use anyhow::{Context, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::read::GzDecoder;
use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams, Patch, PatchParams},
    core::PartialObjectMeta,
    discovery::{Scope, pinned_kind},
};
use serde_json::{Value, json};
use windlass_api::steps::StepObject;
use windlass_runtime::api_in;
use windlass_steps::Accessor;

use super::{
    input::{Manifests, checked, title},
    setup::check_name,
};

/// Helm finds its records by the label `owner: helm`. With this one in its place, they are only a backup.
const RETIRED: &str = "windlass";

/// The Secrets in which Helm keeps a release's revisions, from the oldest.
pub(super) struct Records(Vec<PartialObjectMeta<Secret>>);

impl Records {
    pub(super) async fn find(secrets: &Api<Secret>, release: &str) -> anyhow::Result<Self> {
        check_name("a Helm release", release)?;
        let params = ListParams::default()
            .labels(&format!("name={release},owner in (helm,{RETIRED})"))
            .fields("type=helm.sh/release.v1");
        let mut records = secrets
            .list_metadata(&params)
            .await
            .context("can't list Helm's records")?
            .items;
        records.sort_by_key(|own| {
            own.labels()
                .get("version")
                .and_then(|own| own.parse::<u64>().ok())
        });
        ensure!(
            !records.is_empty(),
            "no Secret in this namespace holds a Helm release {release}; give its namespace with -n"
        );
        Ok(Self(records))
    }

    fn label(record: &PartialObjectMeta<Secret>, key: &str) -> String {
        record.labels().get(key).cloned().unwrap_or_default()
    }

    pub(super) fn are_retired(&self) -> bool {
        self.0
            .iter()
            .all(|own| Self::label(own, "owner") == RETIRED)
    }

    /// The objects and hooks of the latest revision.
    pub(super) async fn manifests(&self, secrets: &Api<Secret>) -> anyhow::Result<Manifests> {
        let latest = self.0.last().context("Helm has no record")?;
        let status = Self::label(latest, "status");
        ensure!(
            status == "deployed",
            "Helm's latest revision is {status:?}; upgrade or roll back with Helm until it is deployed"
        );
        let secret = secrets.get(&latest.name_any()).await?;
        let encoded = secret.data.as_ref().and_then(|data| data.get("release"));
        let zipped = encoded
            .and_then(|own| STANDARD.decode(&own.0).ok())
            .context("Helm's record is damaged")?;
        let record = windlass_manifests::parse(GzDecoder::new(&zipped[..]))
            .context("can't read Helm's record")?;
        let record = &record.first().context("Helm's record is empty")?.object;
        let hooks = record["hooks"].as_array().into_iter().flatten();
        let mut objects = Vec::new();
        for text in std::iter::once(record)
            .chain(hooks)
            .filter_map(|own| own["manifest"].as_str())
        {
            for manifest in
                windlass_manifests::parse(text.as_bytes()).context("can't read Helm's manifests")?
            {
                objects.push(checked(manifest.object)?);
            }
        }
        Ok(Manifests(objects))
    }

    /// The latest goes last, so that Helm never takes an older revision for the release.
    pub(super) async fn retire(
        &self,
        secrets: &Api<Secret>,
        owners: &[OwnerReference],
    ) -> anyhow::Result<()> {
        let patch = Patch::Merge(
            json!({ "metadata": { "labels": { "owner": RETIRED }, "ownerReferences": owners } }),
        );
        for record in self
            .0
            .iter()
            .filter(|own| Self::label(own, "owner") != RETIRED)
        {
            let name = record.name_any();
            let patched = secrets
                .patch_metadata(&name, &PatchParams::default(), &patch)
                .await;
            patched.with_context(|| format!("can't retire Helm's record {name}"))?;
        }
        Ok(())
    }
}

/// Gives the manifest the values that the object has now, if that is one of `changed`. Returns whether it is.
pub(super) async fn follow_live(
    client: &Client,
    namespace: &str,
    object: &mut StepObject,
    changed: &[&str],
) -> anyhow::Result<bool> {
    let (gvk, name) = (object.group_version_kind()?, object.name()?.to_owned());
    let namespace = object.namespace().unwrap_or(namespace);
    let titles = [
        format!("{} {namespace}/{name}", gvk.kind),
        format!("{} {name}", gvk.kind),
    ];
    if !titles.iter().any(|own| changed.contains(&own.as_str())) {
        return Ok(false);
    }
    let (resource, capabilities) = pinned_kind(client, &gvk).await?;
    let namespace = (capabilities.scope == Scope::Namespaced).then_some(namespace);
    let api: Api<DynamicObject> = api_in(client.clone(), namespace, &resource);
    let live = api
        .get_opt(&name)
        .await
        .with_context(|| format!("can't read {}", title(object)))?;
    let Some(live) = live else { return Ok(false) };
    let mut manifest = Value::Object(std::mem::take(&mut object.0));
    if let Some(Value::Object(texts)) = manifest
        .as_object_mut()
        .and_then(|own| own.remove("stringData"))
    {
        texts
            .into_iter()
            .for_each(|(key, _)| manifest["data"][key] = "stale".into());
    }
    overlay(&mut manifest, &json!(live));
    *object = checked(manifest)?;
    Ok(true)
}

/// Replaces the manifest's values with the live ones, and adds no field to it.
fn overlay(manifest: &mut Value, live: &Value) {
    let is_same_item = |(own, live): (&Value, &Value)| own["name"] == live["name"];
    match (manifest, live) {
        (Value::Object(fields), Value::Object(live)) => {
            fields.retain(|key, own| live.get(key).map(|live| overlay(own, live)).is_some());
        }
        (Value::Array(items), Value::Array(live))
            if items.len() == live.len() && items.iter().zip(live).all(is_same_item) =>
        {
            items
                .iter_mut()
                .zip(live)
                .for_each(|(own, live)| overlay(own, live));
        }
        (manifest, live) => manifest.clone_from(live),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn live_values_replace_those_of_the_manifest_and_defaults_stay_out() {
        let mut manifest = json!({ "replicas": 1, "gone": 1, "containers": [{ "name": "a", "image": "1", "env": [{ "name": "A" }] }] });
        let env = json!([{ "name": "B" }, { "name": "A" }]);
        let live = json!({ "replicas": 3, "default": 1, "containers": [{ "name": "a", "image": "2", "env": env, "default": 1 }] });
        overlay(&mut manifest, &live);
        assert_eq!(
            manifest,
            json!({ "replicas": 3, "containers": [{ "name": "a", "image": "2", "env": env }] })
        );
    }
}
