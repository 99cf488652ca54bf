//! The manifest of a Task's Tasklet.

use kube::{Resource, ResourceExt};
use serde_json::json;
use windlass_api::{
    paralus::{RETRY, Task, Tasklet},
    steps::{StepObject, StepRecord},
};

use crate::run::Run;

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
        spec.service_account_name = given(spec.service_account_name)
            .or_else(|| given(task.spec.service_account_name.clone()));
    }
    // Always set, so that applying it ends the pause of a Task that was suspended.
    spec.suspend.get_or_insert(false);
    // What retries the Task's steps retries the Tasklet's.
    let mut annotations = template.metadata.annotations;
    annotations.insert(
        RETRY.into(),
        StepRecord::attempt_for(task.metadata.generation, retry_request(task)),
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
