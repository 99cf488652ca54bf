//! Checks steps, and works out their defaults and fingerprints. No I/O.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::GroupVersion;
use serde_json::{Value, json};
use windlass_api::{
    fingerprint,
    steps::{Occasion, OnFailed, Step, StepObject, WaitFor},
    without_empty_values,
};
use windlass_manifests::Tier;
use windlass_runtime::Key;

use crate::{
    accessor::Accessor,
    content::{Content, Pods, check_address},
    criterion::Criteria,
    expression::Expressions,
    failure::{Class, Failure},
    manifest,
    marks::{Marks, Owner},
    path::FieldPath,
    reference::{self, holds_data, id_of},
    run::{Purpose, Run, Stage},
    source::Source,
    wanted::{
        Awaited, Policy, Restart, SourceRef, Subject, Timing, WantedJob, WantedObject, WantedSet,
        WantedStage, WantedStep,
    },
};

const DEFAULT_TIMEOUT_SECONDS: u32 = 600;

pub(crate) type Sources = HashMap<SourceRef, Result<Arc<Source>, Failure>>;

pub(crate) struct Compiler<'a> {
    pub(crate) run: &'a Run<'a>,
    pub(crate) marks: &'a Marks,
    /// The last revision that has succeeded.
    pub(crate) revision: &'a str,
    /// A source that isn't here counts as empty, for a check without a cluster.
    pub(crate) sources: &'a Sources,
    pub(crate) expressions: &'a mut Expressions,
}

/// `done` is the last revision that has succeeded.
fn timing(step: &Step, run: &Run<'_>, done: &str) -> Timing {
    let occasion = if done.is_empty() {
        Occasion::Install
    } else {
        Occasion::Upgrade
    };
    match &step.hook {
        None => Timing::Always,
        Some(_) if run.revision.as_deref() == Some(done) => Timing::Dormant,
        Some(hook) if hook.only_on.is_some_and(|own| own != occasion) => Timing::Dormant,
        Some(_) => Timing::Due,
    }
}

pub(crate) fn cleans_up(step: &Step) -> bool {
    step.hook
        .as_ref()
        .is_some_and(|hook| hook.clean_up == Some(true))
}

/// The sources that the step needs now.
pub(crate) fn sources_of(
    step: &Step,
    stage: &Stage<'_>,
    run: &Run<'_>,
    done: &str,
) -> Vec<SourceRef> {
    if cleans_up(step) && timing(step, run, done) == Timing::Dormant {
        return Vec::new();
    }
    let named = step.manifests_from.iter().filter_map(|source| {
        let name = source
            .secret_ref
            .as_ref()
            .or(source.config_map_ref.as_ref())?;
        let namespace = run.owner.namespace.as_ref().or(stage.namespace.as_ref())?;
        check_address(&name.name, None).ok()?;
        Some(SourceRef {
            is_secret: source.secret_ref.is_some(),
            key: Key::namespaced(namespace, &name.name),
            default_namespace: stage.namespace_for(&run.owner).map(Into::into),
        })
    });
    named.collect()
}

impl Compiler<'_> {
    /// Checks the stages, or says what is wrong with them.
    pub(crate) fn stages<'s>(
        &mut self,
        stages: &'s [Stage<'s>],
    ) -> Result<Vec<WantedStage<'s>>, String> {
        let mut compiled: Vec<WantedStage<'_>> = Vec::new();
        for stage in stages {
            if compiled.iter().any(|other| other.name == stage.name) {
                return Err(format!("two stages are called {}", stage.name));
            }
            compiled.push(WantedStage {
                name: &stage.name,
                steps: Vec::new(),
            });
            for step in stage.steps.iter() {
                let id = format!("{} step {}", stage.name, step.name);
                let about = |why| format!("{id}: {why}");
                let mut steps = self.step(step, &id, stage).map_err(about)?;
                link_restarts(step, &mut steps[0], &mut compiled).map_err(about)?;
                compiled
                    .last_mut()
                    .into_iter()
                    .for_each(|own| own.steps.append(&mut steps));
            }
        }
        check_distinct(&compiled)?;
        Ok(compiled)
    }

    /// The step, and then one for each Job of its set.
    fn step<'s>(
        &mut self,
        step: &'s Step,
        id: &str,
        stage: &Stage<'_>,
    ) -> Result<Vec<WantedStep<'s>>, String> {
        if step.hook.is_some() && self.run.revision.is_none() {
            return Err("a hook needs a revision".into());
        }
        let namespace = stage.namespace_for(&self.run.owner);
        let timing = timing(step, self.run, self.revision);
        let wanted = |name, id, subject, job| WantedStep {
            name,
            id,
            subject,
            job,
            timeout_seconds: (stage.purpose != Purpose::Tasklet)
                .then(|| step.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS)),
            is_awaited: step.wait.unwrap_or(true),
            may_fail: step.on_failed == Some(OnFailed::StepContinue),
            timing,
            restart_on: Vec::new(),
            is_trigger: false,
        };
        if timing == Timing::Dormant && cleans_up(step) {
            return Ok(vec![wanted(
                step.name.clone(),
                id.into(),
                Subject::Nothing,
                None,
            )]);
        }

        let ignored = step
            .ignore_fields
            .iter()
            .map(|path| path.parse::<FieldPath>());
        let ignored = ignored.collect::<Result<_, _>>();
        let handling = Handling {
            step,
            purpose: stage.purpose,
            criteria: Criteria::new(step, self.expressions)?.into(),
            ignored: ignored.map_err(|error| format!("ignoreFields: {error}"))?,
        };
        let mut jobs = Vec::new();
        let subject = match (&step.object, &step.manifests_from[..], &step.wait_for) {
            (None, [], None) if step.job_template.is_some() => Subject::Nothing,
            (Some(object), [], None) => Subject::Object(self.inline(object, &handling, namespace)?),
            (None, [_, ..], None) => Subject::Set(self.set(&handling, stage, &mut jobs)?),
            (None, [], Some(other)) => Subject::Awaited(self.awaited(other, &handling, namespace)?),
            (None, [], None) => {
                return Err("it needs an object, manifestsFrom, waitFor or a jobTemplate".into());
            }
            _ => return Err("it may have only one of object, manifestsFrom and waitFor".into()),
        };
        let job = self.job(step, &subject, namespace)?;
        let mut steps = vec![wanted(step.name.clone(), id.into(), subject, job)];
        for job in jobs {
            let place = job
                .namespace
                .as_deref()
                .filter(|own| Some(*own) != namespace);
            let own = place.map_or_else(|| job.name.clone(), |own| format!("{own}/{}", job.name));
            let (name, id) = (format!("{}/{own}", step.name), format!("{id}/{own}"));
            steps.push(wanted(name, id, Subject::Object(job), None));
        }
        Ok(steps)
    }

    fn inline(
        &self,
        manifest: &StepObject,
        handling: &Handling<'_>,
        namespace: Option<&str>,
    ) -> Result<WantedObject, String> {
        let content = Content::new(manifest.clone(), namespace, self.marks)?;
        let keep = handling
            .step
            .keep
            .unwrap_or_else(|| holds_data(&content.gvk));
        let mut object = self.object(content.into(), handling, keep)?;
        // Of any other Secret, a fingerprint would let the status's readers test their guesses.
        if object.has_secret
            && handling.step.job_template.is_some()
            && (manifest::secrets(&json!(manifest)).iter())
                .all(|secret| self.run.inline_secrets.contains(secret))
        {
            object.secret_hash = object.hash[..16].into();
        }
        Ok(object)
    }

    fn object(
        &self,
        mut content: Arc<Content>,
        handling: &Handling<'_>,
        keep: bool,
    ) -> Result<WantedObject, String> {
        let step = handling.step;
        self.check_not_owner(&content.id)?;
        // The template of a Job can't change, so an earlier run can't be taken for this one.
        if let Some(revision) = self.hook_revision(step).filter(|_| content.is_job()) {
            let key = &self.marks.revision_annotation;
            content = content.annotating_pods(key, revision, self.marks)?.into();
        }
        let restarts =
            !step.restart_on.is_empty() && content.pods != Pods::None && !content.is_job();
        Ok(WantedObject {
            ignored: match &content.own_ignored[..] {
                [] => handling.ignored.clone(),
                own => [&handling.ignored, own].concat().into(),
            },
            tier: Tier::of(&content.gvk.group, &content.gvk.kind),
            content,
            secret_hash: String::new(),
            criteria: handling.criteria.clone(),
            purpose: handling.purpose,
            policy: Policy {
                adopt: step.adopt == Some(true),
                recreate: step.recreate == Some(true),
                keep,
            },
            restart: if restarts {
                Restart::Unknown
            } else {
                Restart::Never
            },
        })
    }

    fn hook_revision(&self, step: &Step) -> Option<&str> {
        step.hook.as_ref().and(self.run.revision.as_deref())
    }

    fn check_not_owner(&self, id: &str) -> Result<(), String> {
        let (owner, group) = (&self.run.owner, &self.run.owner_resource.group);
        if id == id_of(group, &owner.kind, owner.namespace.as_deref(), &owner.name) {
            return Err(format!("it names {owner}, which is its own resource"));
        }
        Ok(())
    }

    /// What is wrong with a source only fails the step, since an earlier step may mend it.
    fn set(
        &self,
        handling: &Handling<'_>,
        stage: &Stage<'_>,
        jobs: &mut Vec<WantedObject>,
    ) -> Result<WantedSet, String> {
        let sources = sources_of(handling.step, stage, self.run, self.revision);
        if sources.len() != handling.step.manifests_from.len() {
            return Err(
                "each of manifestsFrom needs a Secret's or ConfigMap's name, and a namespace"
                    .into(),
            );
        }
        let (mut members, failure) = match self.members(&sources, handling) {
            Ok(members) => (members, None),
            Err(failure) => (Vec::new(), Some(failure)),
        };
        let mut hashes: Vec<_> = members.iter().map(|own| own.public_hash.as_str()).collect();
        hashes.sort_unstable();
        let hash = fingerprint(Value::from(hashes));
        jobs.extend(members.extract_if(.., |own| own.is_job()));
        Ok(WantedSet {
            members,
            jobs: jobs.len(),
            hash,
            sources,
            failure,
        })
    }

    fn members(
        &self,
        sources: &[SourceRef],
        handling: &Handling<'_>,
    ) -> Result<Vec<WantedObject>, Failure> {
        let (mut members, mut seen) = (Vec::new(), HashMap::new());
        let invalid = |why| Failure::new(Class::Invalid, why);
        for source in sources.iter().filter_map(|name| self.sources.get(name)) {
            for content in &source.as_ref().map_err(Clone::clone)?.objects {
                match seen.insert(&content.id, &content.hash) {
                    None => {}
                    Some(first) if *first == content.hash => continue,
                    Some(_) => {
                        let name = reference::name_of(&content.intent());
                        return Err(invalid(format!("{name} has two different manifests")));
                    }
                }
                let keep = content.asks_to_stay
                    || handling
                        .step
                        .keep
                        .unwrap_or_else(|| holds_data(&content.gvk));
                members.push(
                    self.object(content.clone(), handling, keep)
                        .map_err(invalid)?,
                );
            }
        }
        let apis = members
            .iter()
            .filter(|own| own.is("apiregistration.k8s.io", "APIService"));
        let apis: Vec<_> = apis.map(|own| own.name.clone()).collect();
        for member in &mut members {
            let served = Some((member.gvk.version.as_str(), member.gvk.group.as_str()));
            if apis.iter().any(|name| name.split_once('.') == served) {
                member.tier = Tier::Aggregated;
            }
        }
        members.sort_by(|a, b| a.group_key().cmp(&b.group_key()));
        Ok(members)
    }

    fn awaited(
        &self,
        other: &WaitFor,
        handling: &Handling<'_>,
        namespace: Option<&str>,
    ) -> Result<Awaited, String> {
        let version = other.api_version.parse::<GroupVersion>();
        let gvk = version
            .map_err(|error| format!("waitFor: {error}"))?
            .with_kind(&other.kind);
        let namespace = other.namespace.as_deref().or(namespace);
        check_address(&other.name, namespace)?;
        self.check_not_owner(&id_of(&gvk.group, &gvk.kind, namespace, &other.name))?;
        Ok(Awaited {
            gvk,
            key: Key {
                namespace: namespace.map(Into::into),
                name: other.name.clone(),
            },
            criteria: handling.criteria.clone(),
            hash: fingerprint(json!(other)),
        })
    }

    fn job<'s>(
        &self,
        step: &'s Step,
        subject: &Subject,
        namespace: Option<&str>,
    ) -> Result<Option<WantedJob<'s>>, String> {
        let Some(template) = &step.job_template else {
            return Ok(None);
        };
        let named = template
            .metadata
            .namespace
            .as_deref()
            .filter(|own| !own.is_empty());
        let namespace = named
            .or(namespace)
            .ok_or("jobTemplate.metadata.namespace is required")?;
        let content = without_empty_values(json!({
            "namespace": namespace,
            "labels": template.metadata.labels,
            "annotations": template.metadata.annotations,
            "spec": template.spec,
            "object": subject.hash(),
            "revision": self.hook_revision(step),
        }));
        Ok(Some(WantedJob {
            template,
            namespace: namespace.into(),
            hash: fingerprint(content),
        }))
    }
}

/// What a step says about each of its objects.
struct Handling<'a> {
    step: &'a Step,
    purpose: Purpose,
    criteria: Arc<Criteria>,
    ignored: Arc<[FieldPath]>,
}

/// Each name of `restartOn` means the nearest earlier step that has it, or a set itself.
fn link_restarts(
    step: &Step,
    wanted: &mut WantedStep<'_>,
    earlier: &mut [WantedStage<'_>],
) -> Result<(), String> {
    let has_no_pods = |own: &WantedObject| matches!(own.restart, Restart::Never);
    if !step.restart_on.is_empty() && wanted.object().is_some_and(has_no_pods) {
        return Err("restartOn needs a workload with a pod template, and not a Job".into());
    }
    for name in &step.restart_on {
        if *name == step.name && wanted.set().is_some() {
            wanted.restart_on.push(wanted.id.clone());
            continue;
        }
        let mut steps = earlier.iter_mut().flat_map(|stage| &mut stage.steps);
        let trigger = (steps.rfind(|other| other.name == *name))
            .filter(|other| other.subject.hash().is_some() && other.timing == Timing::Always)
            .ok_or_else(|| {
                format!("restartOn: {name} must be an earlier step with an object, and no hook")
            })?;
        trigger.is_trigger = true;
        wanted.restart_on.push(trigger.id.clone());
    }
    Ok(())
}

fn check_distinct(stages: &[WantedStage<'_>]) -> Result<(), String> {
    let mut objects = HashMap::new();
    for stage in stages {
        let mut names = HashSet::new();
        for step in &stage.steps {
            let id = &step.id;
            if step.name.is_empty() || !names.insert(&step.name) {
                return Err(format!(
                    "{id}: each step of a stage needs a name of its own"
                ));
            }
            for object in step.objects() {
                if let Some(first) = objects.insert(&object.id, id) {
                    let name = reference::name_of(&object.intent());
                    return Err(format!(
                        "{id}: {first} applies the same object, {name}, and the two would undo each other"
                    ));
                }
            }
        }
    }
    Ok(())
}

/// For steps that are checked in full only later, when other steps have had their effects.
pub(crate) fn check_expressions<'a>(
    steps: impl IntoIterator<Item = &'a Step>,
    expressions: &mut Expressions,
) -> Result<(), String> {
    for step in steps {
        let ready = step
            .ready_when
            .as_ref()
            .and_then(|own| own.expression.as_ref());
        let failed = step.failed_when.as_ref().map(|own| &own.expression);
        for (field, source) in [("readyWhen", ready), ("failedWhen", failed)] {
            let parsed = source.map(|source| expressions.parse(source)).transpose();
            parsed.map_err(|why| format!("step {}: {field}.expression: {why}", step.name))?;
        }
    }
    Ok(())
}

/// The object that a step names, and whether it is kept, whatever else is wrong with the step.
pub(crate) fn keeping(
    step: &Step,
    stage: &Stage<'_>,
    owner: &Owner,
) -> Option<(ObjectReference, bool)> {
    let object = step.object.as_ref()?;
    let gvk = object.group_version_kind().ok()?;
    let namespace = object.namespace().or(stage.namespace_for(owner));
    let keep = step.keep.unwrap_or_else(|| holds_data(&gvk));
    Some((reference::to(&gvk, namespace, object.name().ok()?), keep))
}
