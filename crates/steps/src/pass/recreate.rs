//! Replaces an object that can't be updated, once it is sure that nothing is lost by that.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Client, ResourceExt,
    api::{DynamicObject, PropagationPolicy},
    core::SelectorExt,
};
use serde_json::Value;
use windlass_api::steps::StepStatus;

use super::{Pass, target::Target};
use crate::{
    FieldPath, Verdict,
    failure::{Class, Failure},
    kinds::as_stored,
    managers,
    wanted::{WantedObject, holds_data},
    wire::{self, Effect},
    workload::selector_of,
};

/// The most that the status holds of values that the replacement takes over.
const MAX_CARRIED_BYTES: usize = 16 * 1024;

type Carried = BTreeMap<String, String>;

/// What the dependents of these kinds do, the replacement's do anew. Those of any other kind may be
/// claims, or hold data in some other way, and so outlive it.
fn propagation(wanted: &WantedObject) -> PropagationPolicy {
    match (wanted.gvk.group.as_str(), wanted.gvk.kind.as_str()) {
        ("apps", "Deployment" | "DaemonSet" | "ReplicaSet")
        | ("batch", _)
        | ("", "Pod" | "ReplicationController" | "Service") => PropagationPolicy::Foreground,
        _ => PropagationPolicy::Orphan,
    }
}

/// The values that others have given the object: those of ignored fields, and a size that the
/// manifest leaves open. A StatefulSet that shrinks can delete claims.
fn carried(wanted: &WantedObject, live: &DynamicObject) -> Carried {
    let (live, replicas) = (as_stored(live), FieldPath::of(["spec", "replicas"]));
    let size = Some(&replicas).filter(|path| path.get(&wanted.manifest.0).is_none());
    (wanted.ignored.iter().chain(size))
        .filter_map(|path| Some((path, path.get(&live.0)?)))
        .filter(|(path, value)| path.get(&wanted.manifest.0) != Some(value))
        .map(|(path, value)| (path.to_string(), value.to_string()))
        .collect()
}

impl Pass<'_> {
    /// Deletes an object whose update got `refusal`, if the step asks for that and it is safe.
    pub(super) async fn recreate(
        &self,
        target: &Target,
        wanted: &WantedObject,
        client: Client,
        refusal: Failure,
        status: &mut StepStatus,
    ) -> Result<Verdict, Failure> {
        let failed = |error: kube::Error| Failure::of(&error, wanted.has_secret);
        let refuse =
            |class, why: &str| Err(Failure::new(class, format!("{why}: {}", refusal.message)));
        let live = target.read(client.clone()).await.map_err(failed)?;
        let known_uid = status
            .object_ref
            .as_ref()
            .and_then(|known| known.uid.as_deref());
        let Some(live) = live else {
            return Err(Failure::new(
                Class::Transient,
                format!("{target} keeps changing"),
            ));
        };
        self.check_ownership(target, wanted, &live, known_uid)?;

        let carried = carried(wanted, &live);
        match self
            .create(target, wanted, &carried, client.clone(), Effect::DryRun)
            .await
        {
            Ok(_) => {}
            Err(kube::Error::Api(answer)) if answer.is_already_exists() => {}
            Err(error) if wanted.policy.recreate => {
                let why = format!("{target} stays, since its replacement would be refused");
                let failure = failed(error);
                return Err(Failure::new(
                    failure.class,
                    format!("{why}: {}", failure.message),
                ));
            }
            Err(_) => return Err(refusal),
        }

        let manifest = self.replacement(target, wanted, &carried);
        let mut lost = managers::foreign_keys(&live.metadata, &manifest, &self.shared.marks);
        if wanted.has_secret || carried.values().map(String::len).sum::<usize>() > MAX_CARRIED_BYTES
        {
            lost.extend(carried.keys().cloned());
        }
        if wanted.policy.keep {
            return refuse(refusal.class, "it is kept, so it is never recreated");
        } else if holds_data(&wanted.gvk) {
            return refuse(refusal.class, "it holds data, so it is never recreated");
        } else if !lost.is_empty() {
            let why = format!(
                "it isn't recreated, since that would lose {}",
                lost.join(", ")
            );
            return refuse(Class::Refused, &why);
        } else if !wanted.policy.recreate {
            return refuse(refusal.class, "with recreate: true it is replaced");
        }

        // What the replacement takes over is stored before the only other copy goes.
        if status.recreating.as_ref() == Some(&carried) {
            target
                .delete(client, &live, propagation(wanted))
                .await
                .map_err(failed)?;
        }
        status.recreating = Some(carried);
        Ok(self.store_first(&format!("{target} is recreated, since it can't be updated")))
    }

    fn replacement(&self, target: &Target, wanted: &WantedObject, carried: &Carried) -> Value {
        let mut manifest = self.manifest(target, wanted, None);
        if let Value::Object(fields) = &mut manifest {
            FieldPath::of(["metadata", "resourceVersion"]).put(fields, None);
            for (path, value) in carried {
                if let Ok(path) = path.parse::<FieldPath>() {
                    path.put_or_add(fields, value.parse().ok());
                }
            }
        }
        manifest
    }

    /// Not an apply: that would make the carried values ours, and the next one would remove them.
    pub(super) async fn create(
        &self,
        target: &Target,
        wanted: &WantedObject,
        carried: &Carried,
        client: Client,
        effect: Effect,
    ) -> kube::Result<Arc<DynamicObject>> {
        let manifest = self.replacement(target, wanted, carried);
        let request = wire::create(&target.collection(), &manifest, effect)?;
        client.request(request).await.map(Arc::new)
    }

    /// Deletes the pods of a recreated StatefulSet that its new selector disowns, since they hold
    /// the names that it needs. Their claims stay. Returns what is still waited for.
    pub(super) async fn clear_disowned_pods(
        &self,
        target: &Target,
        wanted: &WantedObject,
    ) -> Result<Option<Verdict>, Failure> {
        let spec = wanted.manifest.0.get("spec");
        let Some(selector) = spec
            .filter(|_| wanted.is("apps", "StatefulSet"))
            .and_then(selector_of)
        else {
            return Ok(None);
        };
        let name = &target.key.name;
        let mut disowned = self
            .pods(target.key.namespace.as_deref(), Some(name))
            .await?;
        let is_of_set = |pod: &Pod| {
            let mut owners = pod.owner_references().iter();
            owners.all(|owner| owner.kind == "StatefulSet" && owner.name == *name)
        };
        disowned.retain(|pod| is_of_set(pod) && !selector.matches(pod.labels()));
        let pods = self.shared.pods.unfilled().acting_as(self.account()?);
        for pod in disowned
            .iter()
            .filter(|pod| pod.metadata.deletion_timestamp.is_none())
        {
            pods.delete(pod, PropagationPolicy::Background).await?;
        }
        Ok(disowned.first().map(|pod| {
            Verdict::Waiting(format!(
                "pod {} of the earlier {target} is stopping",
                pod.name_any()
            ))
        }))
    }
}
