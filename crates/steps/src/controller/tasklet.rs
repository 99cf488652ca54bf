//! A Task's Tasklet: what it is made from, and what it reports.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt, api::DynamicObject};
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_api::{
    paralus::{RETRY, StageCondition, Task, Tasklet, TaskletStatus},
    steps::{Progress, StepObject},
};
use windlass_conditions::{READY, STALLED, get, is_true};

use super::kind::Kind;
use crate::{Accessor, Run, run};

pub(super) const STAGE: &str = "taskletCreate";

pub(super) fn retry_request(resource: &impl Resource) -> &str {
    resource.annotations().get(RETRY).map_or("", String::as_str)
}

pub(super) fn manifest(task: &Task) -> Option<StepObject> {
    let template = task.spec.tasklet.clone()?;
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let namespace = given(template.metadata.namespace).or_else(|| task.namespace());
    let mut spec = template.spec;
    if namespace == task.namespace() {
        spec.service_account_name =
            given(spec.service_account_name).or_else(|| task.account().map(Into::into));
    }
    // Always set, so that applying it ends the pause of a Task that was suspended.
    spec.suspend.get_or_insert(false);
    // What retries the Task's steps retries the Tasklet's.
    let mut annotations = template.metadata.annotations;
    annotations.insert(
        RETRY.into(),
        run::attempt(task.metadata.generation, retry_request(task)),
    );
    let metadata = json!({
        "name": given(template.metadata.name).unwrap_or_else(|| task.name_any()),
        "namespace": namespace,
        "labels": template.metadata.labels,
        "annotations": annotations,
    });
    StepObject::of(&json!({ "apiVersion": Tasklet::api_version(&()), "kind": Tasklet::kind(&()), "metadata": metadata, "spec": spec })).ok()
}

/// Keeps a restored Task from retrying its Tasklet's failed Jobs, merely because its own generation
/// has started again from 1.
pub(super) fn leave_retry_request(run: &mut Run<'_>) {
    let stages = run.stages.iter_mut().filter(|stage| stage.name == STAGE);
    for step in stages.flat_map(|stage| stage.steps.to_mut()) {
        step.ignore_fields
            .push(format!(".metadata.annotations['{RETRY}']"));
    }
}

/// A Task that is being deleted no longer applies its Tasklet. This is the patch that gives that
/// the Task's latest spec and retry request for its teardown, and the Tasklet that it is for.
pub(super) fn last_wishes<'a>(
    run: &Run<'_>,
    progress: &'a Progress,
) -> Option<(&'a ObjectReference, Value)> {
    let stage = run.stages.iter().find(|stage| stage.name == STAGE)?;
    let object = stage.steps.first()?.object.as_ref()?;
    let reference = references(progress).find(|reference| {
        (reference.name.as_deref(), reference.namespace.as_deref())
            == (object.name().ok(), object.namespace())
    })?;
    let manifest = json!(object);
    // Null removes what the Task no longer has.
    let mut spec: Value = [
        "init",
        "install",
        "postInstall",
        "preDelete",
        "serviceAccountName",
    ]
    .into_iter()
    .map(|field| (field, manifest["spec"][field].clone()))
    .collect();
    // Or it would set about installing, in the moment before it is deleted.
    spec["suspend"] = true.into();
    let retry = &manifest["metadata"]["annotations"][RETRY];
    Some((
        reference,
        json!({ "metadata": { "annotations": { RETRY: retry } }, "spec": spec }),
    ))
}

/// The Tasklets that the Task has made, from the present one back.
pub(super) fn references(progress: &Progress) -> impl Iterator<Item = &ObjectReference> {
    let retired = progress
        .record
        .retired
        .iter()
        .rev()
        .filter(|status| status.name == "tasklet");
    let objects = progress
        .stages
        .get(STAGE)
        .into_iter()
        .flatten()
        .chain(retired)
        .filter_map(|status| status.object_ref.as_ref());
    objects.filter(|object| object.kind.as_deref() == Some(&Tasklet::kind(&())))
}

/// What a Tasklet says of itself.
pub(super) struct Word {
    pub(super) ready: StageCondition,
    pub(super) is_stalled: bool,
}

/// `None` until the Tasklet has caught up with its spec and with the latest retry request.
pub(super) fn word_of(tasklet: &DynamicObject) -> Option<Word> {
    let status = TaskletStatus::deserialize(&tasklet.data["status"]).ok()?;
    let ready = get(&status.conditions, READY)?.clone();
    let is_working =
        tasklet.metadata.deletion_timestamp.is_none() && tasklet.data["spec"]["suspend"] != true;
    let is_current = Some(status.observed_generation) == tasklet.metadata.generation
        && (!is_working
            || status.record?.attempt
                == run::attempt(tasklet.metadata.generation, retry_request(tasklet)));
    is_current.then(|| Word {
        ready,
        is_stalled: is_true(&status.conditions, STALLED),
    })
}
