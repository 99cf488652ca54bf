//! What is particular to the step that applies a Task's Tasklet: how that is judged, and what is
//! passed on to it while the Task applies nothing.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, api::DynamicObject};
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_api::{
    current_summary,
    paralus::{RETRY, Tasklet, TaskletSpec},
    steps::{OnFailed, Progress, Step, StepObject, StepStatus},
};

use super::{
    context::{Context, Planned, Standing},
    desired::contains,
    locate,
};
use crate::{
    accessor::Accessor,
    action::{Request, Verb},
    compile::check_expressions,
    content::Content,
    failure::Failure,
    memory::Work,
    observed::{Decided, catch},
    outcome::{ALL_COMPLETE, Reason, Verdict},
    reference::name_of,
    run::{Run, TASKLET_STEP},
    size,
    target::{Object, Target},
};

fn manifest<'a>(run: &'a Run<'_>) -> Option<&'a StepObject> {
    run.tasklet_stage()?.steps.first()?.object.as_ref()
}

fn typed(run: &Run<'_>) -> Option<Tasklet> {
    Tasklet::deserialize(json!(manifest(run)?)).ok()
}

fn steps(spec: &TaskletSpec) -> impl Iterator<Item = &Step> {
    [&spec.init, &spec.install, &spec.post_install]
        .into_iter()
        .flatten()
}

/// The Tasklet would refuse itself, but only after the Task's own steps had had their effects.
pub(super) fn check(cx: &mut Context<'_>) -> Result<(), String> {
    let Some(Tasklet { spec, .. }) = typed(cx.run) else {
        return Ok(());
    };
    let all = || steps(&spec).chain(&spec.pre_delete);
    size::check(json!(manifest(cx.run)).to_string().len(), all(), 0)
        .and_then(|()| check_expressions(all(), &mut cx.memory.expressions))
        .map_err(|why| format!("spec.tasklet: {why}"))
}

/// The objects that the Tasklet's steps must apply, for the Task's preflight.
pub(super) fn objects(cx: &Context<'_>) -> Vec<Content> {
    let Some(Tasklet { metadata, spec, .. }) = typed(cx.run) else {
        return Vec::new();
    };
    let needed = steps(&spec).filter(|step| step.on_failed != Some(OnFailed::StepContinue));
    let content = |object| Content::new(object, metadata.namespace.as_deref(), cx.marks).ok();
    needed
        .filter_map(|step| content(step.object.clone()?))
        .collect()
}

/// The step takes over the Tasklet's state. The Tasklet has timeouts and a grace period of its own.
pub(super) fn judge(cx: &mut Context<'_>, tasklet: &DynamicObject) -> Verdict {
    let waiting = || {
        Standing::new(
            Reason::Progressing,
            Verdict::Waiting("waiting for the Tasklet".into()),
        )
    };
    let standing = standing_of(tasklet).unwrap_or_else(waiting);
    cx.notes.tasklet.insert(standing).verdict.clone()
}

/// `None` until the Tasklet has caught up with its spec and with the latest retry request.
fn standing_of(tasklet: &DynamicObject) -> Option<Standing> {
    let summary = current_summary(&tasklet.metadata, &tasklet.data)?;
    let reason = Reason::deserialize(json!(summary.reason)).unwrap_or(Reason::Progressing);
    Some(match (summary.is_ready(), summary.is_stalled()) {
        (true, _) => Standing {
            remark: Some(summary.message).filter(|message| message != ALL_COMPLETE),
            ..Standing::new(Reason::Ready, Verdict::Done)
        },
        (false, true) => Standing::new(reason, Verdict::Failed(summary.message)),
        (false, false) => Standing::new(reason, Verdict::Waiting(summary.message)),
    })
}

fn reference_of<'a>(cx: &Context<'_>, status: &'a StepStatus) -> Option<&'a ObjectReference> {
    let is_ours = cx.run.tasklet_stage().is_some() && status.name == TASKLET_STEP;
    let is_tasklet =
        |object: &&ObjectReference| object.kind.as_deref() == Some(&Tasklet::kind(&()));
    status
        .object_ref
        .as_ref()
        .filter(|_| is_ours)
        .filter(is_tasklet)
}

/// The Tasklets that the Task has made, from the present one back.
fn references<'a>(cx: &Context<'_>, progress: &'a Progress) -> Vec<&'a ObjectReference> {
    let present = cx
        .run
        .tasklet_stage()
        .and_then(|stage| progress.stages.get(&stage.name));
    let statuses = present
        .into_iter()
        .flatten()
        .chain(progress.record.retired.iter().rev());
    statuses
        .filter_map(|status| reference_of(cx, status))
        .collect()
}

fn find(cx: &Context<'_>, reference: &ObjectReference) -> Decided<Option<(Target, Object)>> {
    let Some(target) = locate::stored(cx, reference)? else {
        return Ok(None);
    };
    let tasklet = cx
        .observed
        .cached(&target)?
        .filter(|tasklet| cx.owns(tasklet));
    Ok(tasklet.map(|tasklet| (target, tasklet)))
}

/// The state of the teardown of the status's Tasklet, if it has one that is being torn down.
pub(super) fn teardown_of(cx: &Context<'_>, status: &StepStatus) -> Planned<Option<Standing>> {
    let Some(reference) = reference_of(cx, status) else {
        return Ok(None);
    };
    let tasklet = catch(find(cx, reference))?.ok().flatten();
    let standing = tasklet.and_then(|(_, tasklet)| standing_of(&tasklet));
    Ok(standing.filter(|own| matches!(own.reason, Reason::TearingDown | Reason::TeardownFailed)))
}

/// Merges a patch into each of the Task's Tasklets, and returns the first failure.
fn patch_all(
    cx: &mut Context<'_>,
    progress: &Progress,
    patch_for: impl Fn(&ObjectReference) -> Value,
) -> Planned<Option<Failure>> {
    let mut first = None;
    for reference in references(cx, progress) {
        let patched = cx.paced(Work::UpdateTasklet, &name_of(reference), |cx| {
            let patch = patch_for(reference);
            match find(cx, reference)? {
                Some((target, tasklet)) if !contains(&json!(*tasklet), &patch) => {
                    let request =
                        Request::new(&target, locate::actor_for(cx, &target), Verb::Patch, patch);
                    cx.observed.send(request.on(&*tasklet).with_secret(true))
                }
                _ => Ok(()),
            }
        })?;
        first = first.or(patched.err());
    }
    Ok(first)
}

pub(super) fn suspend(cx: &mut Context<'_>, progress: &Progress) -> Planned<()> {
    patch_all(cx, progress, |_| json!({ "spec": { "suspend": true } })).map(drop)
}

/// A deleted Task no longer applies its Tasklet. This passes on its teardown annotation and, with
/// `is_next`, the spec and the retry request that the Tasklet is to be torn down with.
pub(super) fn prepare_teardown(
    cx: &mut Context<'_>,
    progress: &Progress,
    is_next: bool,
) -> Planned<Option<Failure>> {
    let (run, key) = (cx.run, &cx.marks.teardown_annotation);
    patch_all(cx, progress, |reference| {
        let address = (reference.name.as_deref(), reference.namespace.as_deref());
        let present =
            manifest(run).filter(|own| is_next && address == (own.name().ok(), own.namespace()));
        let mut patch = present.map_or_else(|| json!({}), teardown_patch);
        if let Some(way_out) = run.owner_annotations.0.get(key) {
            patch["metadata"]["annotations"][key] = json!(way_out);
        }
        patch
    })
}

fn teardown_patch(manifest: &StepObject) -> Value {
    let manifest = json!(manifest);
    // Null removes what the Task no longer has.
    let fields = [
        "init",
        "install",
        "postInstall",
        "preDelete",
        "serviceAccountName",
        "revision",
    ];
    let mut spec = Value::from_iter(fields.map(|field| (field, manifest["spec"][field].clone())));
    // Or it would start to install that spec, in the moment before it is deleted.
    spec["suspend"] = true.into();
    let retry = &manifest["metadata"]["annotations"][RETRY];
    json!({ "metadata": { "annotations": { RETRY: retry } }, "spec": spec })
}
