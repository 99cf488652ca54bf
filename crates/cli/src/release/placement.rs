//! Reads Helm's hooks, and Argo CD's hooks and waves, to tell when each object is applied. No I/O.

use std::collections::BTreeMap;

use anyhow::Context;
use serde_json::{Value, json};
use windlass_api::{child_name, steps::StepObject};
use windlass_steps::Accessor;

use super::input::title;

/// The stages of a Tasklet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Init,
    Install,
    PostInstall,
    PreDelete,
}

/// Objects with the same slot share a step, and steps run in the order of their slots.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot {
    pub(super) stage: Stage,
    pub(super) weight: i64,
    /// A hook that is a Job runs alone, after the other objects of its weight.
    pub(super) job: Option<String>,
    pub(super) hook: Option<Hook>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Hook {
    pub(super) on_install: bool,
    pub(super) on_upgrade: bool,
    pub(super) cleans_up: bool,
}

const HELM_HOOK: &str = "helm.sh/hook";
const ARGO_HOOK: &str = "argocd.argoproj.io/hook";

/// The stage of a hook's event, and whether it fires on an install and on an upgrade.
fn event(name: &str) -> Option<(Stage, bool, bool)> {
    Some(match name {
        "pre-install" => (Stage::Init, true, false),
        "pre-upgrade" => (Stage::Init, false, true),
        "presync" => (Stage::Init, true, true),
        "sync" => (Stage::Install, true, true),
        "post-install" => (Stage::PostInstall, true, false),
        "post-upgrade" => (Stage::PostInstall, false, true),
        "postsync" => (Stage::PostInstall, true, true),
        "pre-delete" | "predelete" => (Stage::PreDelete, true, true),
        _ => return None,
    })
}

pub(super) fn is_job(object: &StepObject) -> bool {
    object.api_version() == Ok("batch/v1") && object.kind() == Ok("Job")
}

/// Where the object goes: nowhere, to one slot, or for a hook of several events to several.
pub(super) fn place(
    mut object: StepObject,
    warnings: &mut Vec<String>,
) -> anyhow::Result<Vec<(Slot, StepObject)>> {
    let annotations = object.annotations()?;
    let words = |key: &str| -> Vec<_> {
        let listed = annotations
            .get(key)
            .into_iter()
            .flat_map(|own| own.split(','));
        listed
            .map(|own| own.trim().to_lowercase())
            .filter(|own| !own.is_empty())
            .collect()
    };
    let events = Some(words(ARGO_HOOK))
        .filter(|own| !own.is_empty())
        .unwrap_or_else(|| words(HELM_HOOK));
    let weights = ["argocd.argoproj.io/sync-wave", "helm.sh/hook-weight"];
    let mut weights = weights
        .into_iter()
        .take(if events.is_empty() { 1 } else { 2 });
    let weight = weights
        .find_map(|key| annotations.get_key_value(key))
        .map_or(Ok(0), |(key, text)| {
            (text.trim().parse().ok())
                .with_context(|| format!("{}: {key} must be a whole number", title(&object)))
        })?;
    let slot = |stage, job, hook| Slot {
        stage,
        weight,
        job,
        hook,
    };
    if events.is_empty() {
        return Ok(vec![(slot(Stage::Install, None, None), object)]);
    }

    let cleans_up = words("helm.sh/hook-delete-policy").contains(&"hook-succeeded".into())
        || words("argocd.argoproj.io/hook-delete-policy").contains(&"hooksucceeded".into());
    let mut stages = BTreeMap::new();
    for name in &events {
        if let Some((stage, on_install, on_upgrade)) = event(name) {
            let hook = stages.entry(stage).or_insert(Hook {
                on_install,
                on_upgrade,
                cleans_up,
            });
            hook.on_install |= on_install;
            hook.on_upgrade |= on_upgrade;
        } else if !name.starts_with("test") && name != "skip" {
            warnings.push(format!(
                "{} doesn't run as a {name:?} hook: there is no such stage",
                title(&object)
            ));
        }
    }
    if (object.api_version(), object.kind()) == (Ok("v1"), Ok("Pod")) {
        object = as_job(object)?;
    }
    if !is_job(&object) {
        merge_stages(&mut stages);
        // Helm never deletes it, and it may hold the only key to a volume that is kept.
        if object.kind() == Ok("Secret") && !cleans_up {
            object.merge_annotations([("helm.sh/resource-policy".into(), "keep".into())])?;
        }
    }
    let mut placed = Vec::new();
    for (stage, hook) in stages {
        let mut object = object.clone();
        if is_job(&object) && !placed.is_empty() {
            let suffix = if stage == Stage::PreDelete {
                "delete"
            } else {
                "post"
            };
            object.set_name(&child_name(object.name()?, suffix))?;
        }
        // Argo CD starts these together with the other objects of their wave, which may need them.
        let slot = if stage == Stage::Install {
            slot(stage, None, None)
        } else {
            slot(
                stage,
                is_job(&object).then(|| object.name().unwrap_or_default().into()),
                Some(hook),
            )
        };
        placed.push((slot, object));
    }
    Ok(placed)
}

/// Whether it is a Job that stands among ordinary objects, and still runs for each revision.
pub(super) fn is_sync_hook(slot: &Slot, object: &StepObject) -> bool {
    slot.hook.is_none()
        && is_job(object)
        && object
            .annotations()
            .is_ok_and(|own| own.contains_key(ARGO_HOOK))
}

/// Two steps can't apply one object, so it is applied in the first of its stages, for all of them.
fn merge_stages(stages: &mut BTreeMap<Stage, Hook>) {
    let delete = stages.remove_entry(&Stage::PreDelete);
    if let Some((first, mut hook)) = stages.pop_first() {
        for later in std::mem::take(stages).into_values() {
            hook.on_install |= later.on_install;
            hook.on_upgrade |= later.on_upgrade;
        }
        stages.insert(first, hook);
    }
    stages.extend(delete);
}

/// Only a Job's result is recorded, so that it runs once.
fn as_job(pod: StepObject) -> serde_json::Result<StepObject> {
    let pod = Value::Object(pod.0);
    let (metadata, mut spec) = (&pod["metadata"], pod["spec"].clone());
    if let Some(fields) = spec
        .as_object_mut()
        .filter(|own| own.get("restartPolicy") != Some(&json!("OnFailure")))
    {
        fields.insert("restartPolicy".into(), "Never".into());
    }
    let retries = if spec["restartPolicy"] == "OnFailure" {
        6
    } else {
        0
    };
    let own = ["labels", "annotations"]
        .into_iter()
        .filter_map(|key| Some((key, metadata.get(key)?.clone())));
    let template = json!({ "metadata": own.collect::<Value>(), "spec": spec });
    let spec = json!({ "backoffLimit": retries, "template": template });
    StepObject::of(
        &json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec }),
    )
}
