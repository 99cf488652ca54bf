//! Steps, checked and with their defaults and fingerprints worked out.

use std::collections::{HashMap, HashSet};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::GroupVersionKind;
use serde_json::json;
use windlass_api::{
    JobTemplate, fingerprint,
    steps::{OnFailed, Step, StepObject},
    without_empty_values,
};

use crate::{
    accessor::Accessor,
    criterion::Criterion,
    manifest,
    marks::{Marks, Owner},
    path::FieldPath,
    run::{Purpose, Run, Stage},
};

const DEFAULT_TIMEOUT_SECONDS: u32 = 600;

/// Kinds whose deletion destroys data, by group and kind.
const HOLD_DATA: [(&str, &str); 4] = [
    ("", "PersistentVolumeClaim"),
    ("", "PersistentVolume"),
    ("", "Namespace"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
];

pub(crate) struct WantedStage<'a> {
    pub(crate) name: &'a str,
    pub(crate) steps: Vec<WantedStep<'a>>,
}

pub(crate) struct WantedStep<'a> {
    pub(crate) name: &'a str,
    /// Tells the step from all others of the run.
    pub(crate) id: String,
    pub(crate) object: Option<WantedObject>,
    pub(crate) job: Option<WantedJob<'a>>,
    pub(crate) timeout_seconds: Option<u32>,
    pub(crate) is_awaited: bool,
    pub(crate) may_fail: bool,
}

pub(crate) struct WantedObject {
    /// Without a namespace, since only discovery knows whether it has one.
    pub(crate) manifest: StepObject,
    pub(crate) gvk: GroupVersionKind,
    pub(crate) name: String,
    pub(crate) namespace: Option<String>,
    /// Of everything. It goes on the object, which only those who can read it see.
    pub(crate) content_hash: String,
    /// Of everything but Secrets' values. It goes into the status.
    pub(crate) public_hash: String,
    /// Of everything, if a Job depends on a Secret that the owner shows anyway. It goes into the status.
    pub(crate) secret_hash: String,
    pub(crate) has_secret: bool,
    pub(crate) ready_when: Option<Criterion>,
    pub(crate) ignored: Vec<FieldPath>,
    pub(crate) purpose: Purpose,
    pub(crate) policy: Policy,
}

pub(crate) struct Policy {
    pub(crate) adopt: bool,
    pub(crate) recreate: bool,
    pub(crate) keep: bool,
}

pub(crate) struct WantedJob<'a> {
    pub(crate) template: &'a JobTemplate,
    pub(crate) namespace: String,
    pub(crate) hash: String,
}

/// Checks the stages, or says what is wrong with them.
pub(crate) fn compile<'a>(
    stages: &'a [Stage<'a>],
    run: &Run<'_>,
    marks: &Marks,
) -> Result<Vec<WantedStage<'a>>, String> {
    let mut compiled: Vec<WantedStage<'_>> = Vec::new();
    let mut objects = HashMap::new();
    for stage in stages {
        if compiled.iter().any(|other| other.name == stage.name) {
            return Err(format!("two stages are called {}", stage.name));
        }
        let (mut steps, mut names) = (Vec::new(), HashSet::new());
        for step in stage.steps.iter() {
            let id = format!("{} step {}", stage.name, step.name);
            if step.name.is_empty() || !names.insert(&step.name) {
                return Err(format!(
                    "{id}: each step of a stage needs a name of its own"
                ));
            }
            let step = WantedStep::new(step, id.clone(), stage, run, marks)
                .map_err(|why| format!("{id}: {why}"))?;
            if let Some(WantedObject {
                gvk,
                namespace,
                name,
                ..
            }) = &step.object
                && let Some(first) = objects.insert(
                    (
                        gvk.group.clone(),
                        gvk.kind.clone(),
                        namespace.clone(),
                        name.clone(),
                    ),
                    id.clone(),
                )
            {
                return Err(format!(
                    "{id}: {first} applies the same object, and the two would undo each other"
                ));
            }
            steps.push(step);
        }
        compiled.push(WantedStage {
            name: &stage.name,
            steps,
        });
    }
    Ok(compiled)
}

impl<'a> WantedStep<'a> {
    fn new(
        step: &'a Step,
        id: String,
        stage: &Stage<'_>,
        run: &Run<'_>,
        marks: &Marks,
    ) -> Result<Self, String> {
        if step.object.is_none() && step.job_template.is_none() {
            return Err("it needs an object, a jobTemplate, or both".into());
        }
        let namespace = stage.namespace.as_ref().or(run.owner.namespace.as_ref());
        let mut object = step
            .object
            .as_ref()
            .map(|object| WantedObject::new(object, step, namespace, stage.purpose, marks))
            .transpose()?;
        // Of any other Secret, a fingerprint would let the status's readers test their guesses.
        if let Some(object) = &mut object
            && object.has_secret
            && step.job_template.is_some()
            && (manifest::secrets(&json!(step.object)).iter())
                .all(|secret| run.inline_secrets.contains(secret))
        {
            object.secret_hash = object.content_hash[..16].into();
        }
        let job = step.job_template.as_ref().map(|template| {
            let named = template
                .metadata
                .namespace
                .as_ref()
                .filter(|namespace| !namespace.is_empty());
            let namespace = named
                .or(namespace)
                .ok_or("jobTemplate.metadata.namespace is required")?
                .clone();
            let content = without_empty_values(json!({
                "namespace": namespace,
                "labels": template.metadata.labels,
                "annotations": template.metadata.annotations,
                "spec": template.spec,
                "object": object.as_ref().map(|object| &object.public_hash),
            }));
            Ok::<_, &str>(WantedJob {
                template,
                namespace,
                hash: fingerprint(content),
            })
        });
        Ok(Self {
            name: &step.name,
            id,
            job: job.transpose()?,
            object,
            timeout_seconds: (stage.purpose != Purpose::Tasklet)
                .then(|| step.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS)),
            is_awaited: step.wait.unwrap_or(true),
            may_fail: step.on_failed == Some(OnFailed::StepContinue),
        })
    }
}

impl WantedObject {
    fn new(
        object: &StepObject,
        step: &Step,
        namespace: Option<&String>,
        purpose: Purpose,
        marks: &Marks,
    ) -> Result<Self, String> {
        let gvk = object
            .group_version_kind()
            .map_err(|error| error.to_string())?;
        let name = object.name().map_err(|error| error.to_string())?.to_owned();
        let namespace = object.namespace().map(String::from).or(namespace.cloned());
        check_address(&name, namespace.as_deref())?;
        object
            .labels()
            .and(object.annotations())
            .map_err(|error| error.to_string())?;
        let mut manifest = object.clone();
        manifest::normalize(&mut manifest, &gvk, marks);

        let mut content = json!([namespace, manifest]);
        let content_hash = fingerprint(content.clone());
        let has_secret = manifest::redact(&mut content);
        let ignored = step.ignore_fields.iter().map(|path| {
            path.parse()
                .map_err(|error| format!("ignoreFields: {error}"))
        });
        let keep = is_kept(step, &gvk);
        Ok(Self {
            public_hash: if has_secret {
                fingerprint(content)
            } else {
                content_hash.clone()
            },
            ready_when: step.ready_when.as_ref().map(Criterion::new).transpose()?,
            ignored: ignored.collect::<Result<_, _>>()?,
            policy: Policy {
                adopt: step.adopt == Some(true),
                recreate: step.recreate == Some(true),
                keep,
            },
            manifest,
            gvk,
            name,
            namespace,
            content_hash,
            secret_hash: String::new(),
            has_secret,
            purpose,
        })
    }

    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.gvk.group == group && self.gvk.kind == kind
    }

    /// The reference that is recorded before the object is first applied.
    pub(crate) fn intent(&self) -> ObjectReference {
        intent(&self.gvk, self.namespace.as_deref(), &self.name)
    }
}

fn is_kept(step: &Step, gvk: &GroupVersionKind) -> bool {
    step.keep.unwrap_or_else(|| holds_data(gvk))
}

pub(crate) fn holds_data(gvk: &GroupVersionKind) -> bool {
    HOLD_DATA.contains(&(&gvk.group, &gvk.kind))
}

/// The object that a step names, and whether it is kept, whatever else is wrong with the step.
pub(crate) fn keeping(
    step: &Step,
    stage: &Stage<'_>,
    owner: &Owner,
) -> Option<(ObjectReference, bool)> {
    let object = step.object.as_ref()?;
    let gvk = object.group_version_kind().ok()?;
    let namespace = object
        .namespace()
        .or(stage.namespace.as_deref())
        .or(owner.namespace.as_deref());
    Some((
        intent(&gvk, namespace, object.name().ok()?),
        is_kept(step, &gvk),
    ))
}

fn intent(gvk: &GroupVersionKind, namespace: Option<&str>, name: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some(gvk.api_version()),
        kind: Some(gvk.kind.clone()),
        namespace: namespace.map(Into::into),
        name: Some(name.into()),
        ..ObjectReference::default()
    }
}

/// What can't be put into a URL could be recorded, but never applied or confirmed to be gone.
fn check_address(name: &str, namespace: Option<&str>) -> Result<(), String> {
    if name.contains(['/', '%']) || [".", ".."].contains(&name) {
        return Err(format!("{name:?} can't be the name of an object"));
    }
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    match namespace {
        Some(namespace) if !namespace.chars().all(is_plain) => {
            Err(format!("{namespace:?} can't be the name of a namespace"))
        }
        _ => Ok(()),
    }
}
