//! Makes a Tasklet and its Secrets from manifests. The same objects give the same bytes. No I/O.

use std::{
    collections::{BTreeMap, HashSet},
    io::Write,
    time::Duration,
};

use anyhow::{anyhow, ensure};
use flate2::{Compression, write::GzEncoder};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{ResourceExt, api::ObjectMeta};
use serde_json::{Value, json};
use windlass_api::{
    Document, child_name, fingerprint,
    paralus::{Tasklet, TaskletSpec},
    steps::{Hook, ManifestSource, Occasion, Step, StepObject},
};
use windlass_steps::{Accessor, FieldPath};

use super::{
    input::{Manifests, title},
    placement::{Slot, Stage, is_sync_hook, place},
    setup::{check_account_name, check_name, check_namespace},
};

/// The label of a Tasklet that `apply` has made, and of its Secrets. Its value is the Tasklet's name.
pub(super) const RELEASE_LABEL: &str = "windlass.dev/release";
pub(super) const MANIFESTS_TYPE: &str = "windlass.dev/manifests";

/// A Secret holds 1 MiB. This much JSON fits however badly it compresses.
const CHUNK_BYTES: usize = 900 * 1024;
const MAX_SECRET_BYTES: usize = 1 << 20;

/// What `apply` sets beside the manifests.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The account that applies the objects. The default is the release's present one, or the operator's.
    pub service_account: Option<String>,
    /// How long each step may take, and how long `apply` waits in all.
    pub timeout: Option<Duration>,
    /// Takes over objects that exist and aren't the release's.
    pub adopt: bool,
    /// Goes back to the last revision that succeeded, if this one doesn't.
    pub rollback_on_failure: bool,
}

/// A Tasklet, and the Secrets that hold its manifests.
#[derive(Clone)]
#[non_exhaustive]
pub struct Rendered {
    /// Its `revision` is a fingerprint of the manifests.
    pub tasklet: Tasklet,
    /// They are immutable, and named after their content.
    pub secrets: Vec<Secret>,
    /// About hooks that are left out.
    pub warnings: Vec<String>,
    pub(super) settings: Settings,
}

impl Rendered {
    /// The Secrets and then the Tasklet, for `kubectl apply --server-side` or a Git repository.
    pub fn to_yaml(&self) -> String {
        let secrets = self.secrets.iter().map(Document::of);
        secrets
            .chain([Document::of(&self.tasklet)])
            .map(|document| document.yaml)
            .collect()
    }
}

impl Manifests {
    /// The release `name`. Objects without a namespace go into that of the Tasklet.
    ///
    /// # Errors
    /// If a name is malformed, an object has two manifests, or the operator would refuse the result.
    pub fn render(
        &self,
        name: &str,
        namespace: Option<&str>,
        settings: &Settings,
    ) -> anyhow::Result<Rendered> {
        check_name("the release", name)?;
        namespace.map(check_namespace).transpose()?;
        let account = settings.service_account.as_deref();
        account.map(check_account_name).transpose()?;
        let (mut slots, mut warnings) = (BTreeMap::<Slot, Vec<StepObject>>::new(), Vec::new());
        let scaled = scaled_workloads(&self.0, namespace);
        for mut object in self.0.iter().cloned() {
            leave_replicas(&mut object, &scaled, namespace)?;
            for (slot, object) in place(object, &mut warnings)? {
                slots.entry(slot).or_default().push(object);
            }
        }
        let has_objects = slots.keys().any(|slot| slot.stage != Stage::PreDelete);
        ensure!(
            has_objects,
            "the input is empty once its tests and unused hooks are left out"
        );
        sort_and_check(&mut slots, namespace)?;
        let all = slots
            .values()
            .flatten()
            .map(|own| fingerprint(Value::Object(own.0.clone())));
        let revision = fingerprint(all.collect())[..12].to_owned();

        let metadata = |own: String| ObjectMeta {
            name: Some(own),
            namespace: namespace.map(Into::into),
            labels: Some([(RELEASE_LABEL.into(), name.into())].into()),
            ..ObjectMeta::default()
        };
        let (mut spec, mut secrets) = (TaskletSpec::default(), Vec::new());
        for (slot, mut objects) in slots {
            for job in objects.iter_mut().filter(|own| is_sync_hook(&slot, own)) {
                let path = [
                    "spec",
                    "template",
                    "metadata",
                    "annotations",
                    "windlass.dev/revision",
                ];
                job.set_raw(&FieldPath::of(path), revision.as_str().into())?;
            }
            let mut step = step_for(&slot, settings);
            // A namespace that is being deleted loses its Secrets before these steps have run.
            if slot.stage == Stage::PreDelete {
                for object in objects {
                    push(&mut spec.pre_delete, inline(&step, object));
                }
                continue;
            }
            for (hash, zipped) in chunks(&objects)? {
                let own = child_name(name, &hash[..16]);
                step.manifests_from.push(ManifestSource::secret(&own));
                secrets.push(Secret {
                    metadata: metadata(own),
                    type_: Some(MANIFESTS_TYPE.into()),
                    immutable: Some(true),
                    data: Some([("manifests.json.gz".into(), ByteString(zipped))].into()),
                    ..Secret::default()
                });
            }
            match slot.stage {
                Stage::Init => push(&mut spec.init, step),
                Stage::Install => push(&mut spec.install, step),
                Stage::PostInstall | Stage::PreDelete => push(&mut spec.post_install, step),
            }
        }
        (spec.revision, spec.service_account_name) =
            (Some(revision), settings.service_account.clone());
        let mut tasklet = Tasklet::new(name, spec);
        tasklet.metadata = metadata(tasklet.name_any());
        windlass_steps::check_resource(&json!(tasklet)).map_err(|why| anyhow!(why))?;
        Ok(Rendered {
            tasklet,
            secrets,
            warnings,
            settings: settings.clone(),
        })
    }
}

/// The group, kind, namespace and name.
fn identity(object: &StepObject, namespace: Option<&str>) -> [String; 4] {
    let group = object
        .group_version_kind()
        .map(|gvk| gvk.group)
        .unwrap_or_default();
    let namespace = object.namespace().or(namespace);
    [
        Some(&*group),
        object.kind().ok(),
        namespace,
        object.name().ok(),
    ]
    .map(|own| own.unwrap_or_default().into())
}

/// Sorted, the order of the input makes no new revision, and a change stays within one Secret.
fn sort_and_check(
    slots: &mut BTreeMap<Slot, Vec<StepObject>>,
    namespace: Option<&str>,
) -> anyhow::Result<()> {
    let mut seen = HashSet::new();
    for (slot, objects) in slots {
        objects.sort_by_cached_key(|own| identity(own, namespace));
        objects.dedup();
        for object in objects {
            let is_new = seen.insert((slot.stage == Stage::PreDelete, identity(object, namespace)));
            ensure!(is_new, "{} has two different manifests", title(object));
        }
    }
    let limit = windlass_api::steps::MAX_OBJECTS;
    ensure!(
        seen.len() <= limit,
        "the input passes the limit of {limit} objects"
    );
    Ok(())
}

/// The kind, namespace and name of each workload that an autoscaler among the objects scales.
fn scaled_workloads(objects: &[StepObject], namespace: Option<&str>) -> HashSet<[String; 3]> {
    let scalers = objects
        .iter()
        .filter(|own| matches!(own.kind(), Ok("HorizontalPodAutoscaler" | "ScaledObject")));
    let target = |scaler: &StepObject| {
        let target = scaler.get_raw(&FieldPath::of(["spec", "scaleTargetRef"]))?;
        let (kind, name) = (
            target["kind"].as_str().unwrap_or("Deployment"),
            target["name"].as_str()?,
        );
        Some(
            [
                kind,
                scaler.namespace().or(namespace).unwrap_or_default(),
                name,
            ]
            .map(String::from),
        )
    };
    scalers.filter_map(target).collect()
}

/// The repair of drift would otherwise undo each of the autoscaler's decisions.
fn leave_replicas(
    object: &mut StepObject,
    scaled: &HashSet<[String; 3]>,
    namespace: Option<&str>,
) -> anyhow::Result<()> {
    const KEY: &str = "windlass.dev/ignore-fields";
    let [_, own @ ..] = identity(object, namespace);
    if scaled.contains(&own) {
        let others = object.annotations()?.remove(KEY);
        let paths: Vec<_> = others.into_iter().chain(["spec.replicas".into()]).collect();
        object.merge_annotations([(KEY.into(), paths.join(","))])?;
    }
    Ok(())
}

fn step_for(slot: &Slot, settings: &Settings) -> Step {
    let name = match (&slot.job, slot.hook, slot.weight) {
        (Some(job), ..) => job.clone(),
        (None, None, 0) => "objects".into(),
        (None, None, wave) => format!("wave({wave})"),
        (None, Some(_), weight) => format!("hooks({weight})"),
    };
    let seconds = settings
        .timeout
        .map(|own| u32::try_from(own.as_secs()).unwrap_or(u32::MAX));
    let mut step = Step::builder(name).build();
    step.timeout_seconds = seconds.map(|own| own.clamp(1, i32::MAX.unsigned_abs()));
    // Helm deletes whatever has a hook's name, and leaves hooks behind.
    step.adopt = (settings.adopt || slot.hook.is_some()).then_some(true);
    step.recreate = slot.hook.map(|_| true);
    step.hook = slot.hook.map(|hook| {
        let only_on = match (hook.on_install, hook.on_upgrade) {
            (true, false) => Some(Occasion::Install),
            (false, true) => Some(Occasion::Upgrade),
            _ => None,
        };
        Hook::builder()
            .maybe_only_on(only_on)
            .maybe_clean_up(hook.cleans_up.then_some(true))
            .build()
    });
    step
}

fn inline(settings: &Step, object: StepObject) -> Step {
    let mut step = settings.clone();
    step.name = object.name().unwrap_or_default().into();
    let is_kept = object
        .annotations()
        .is_ok_and(|own| windlass_steps::has_keep_mark(&own));
    (step.hook, step.keep, step.object) = (None, is_kept.then_some(true), Some(object));
    step
}

/// Adds the step, with a number after its name if that is taken.
fn push(stage: &mut Vec<Step>, mut step: Step) {
    let taken: HashSet<_> = stage.iter().map(|own| &own.name).collect();
    let mut names =
        std::iter::once(step.name.clone()).chain((2..).map(|n| format!("{}#{n}", step.name)));
    let name = names.find(|name| !taken.contains(name));
    step.name = name.unwrap_or_default();
    stage.push(step);
}

/// The objects as lines of JSON, gzipped, in pieces that each fit a Secret. Each has its fingerprint.
fn chunks(objects: &[StepObject]) -> anyhow::Result<Vec<(String, Vec<u8>)>> {
    let mut texts: Vec<(String, &StepObject)> = Vec::new();
    for object in objects {
        let mut value = Value::Object(object.0.clone());
        value.sort_all_objects();
        let line = format!("{value}\n");
        match texts.last_mut() {
            Some((text, _)) if text.len() + line.len() <= CHUNK_BYTES => text.push_str(&line),
            _ => texts.push((line, object)),
        }
    }
    let zip = |(text, first): (String, &StepObject)| {
        let zipped = gzip(text.as_bytes())?;
        ensure!(
            zipped.len() <= MAX_SECRET_BYTES,
            "{} passes the limit of 1 MiB, gzipped",
            title(first)
        );
        Ok((fingerprint(text.into()), zipped))
    };
    texts.into_iter().map(zip).collect()
}

pub(super) fn gzip(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes)?;
    encoder.finish()
}

#[cfg(test)]
mod tests;
