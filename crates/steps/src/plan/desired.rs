//! The manifest that is sent for a step's object, with our marks and its precondition.

use std::collections::BTreeMap;

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};
use windlass_api::{
    paralus::FINALIZER,
    steps::{DO_NOT_DISRUPT, StepObject},
};
use windlass_jobs::protect_from_drains;

use super::context::Context;
use crate::{
    cached::as_stored,
    content::pod_annotation,
    managers,
    path::FieldPath,
    run::Purpose,
    target::Target,
    wanted::{Restart, WantedObject},
};

/// The values that a replacement takes over from the object that it replaces, as JSON by path.
pub(super) type Carried = BTreeMap<String, String>;

/// For an apply. It holds only for `live`, or only if there is no object.
pub(super) fn manifest(
    cx: &Context<'_>,
    target: &Target,
    wanted: &WantedObject,
    live: Option<&DynamicObject>,
) -> Value {
    let (marks, owner) = (cx.marks, &cx.run.owner);
    let mut object = wanted.manifest();
    // Leaving an ignored field out would delete it while we are its only manager.
    if let Some(live) = live.filter(|_| !wanted.ignored.is_empty()).map(as_stored) {
        for path in wanted.ignored.iter() {
            path.put_or_add(&mut object.0, path.get(&live.0).cloned());
        }
    }
    let restart_mark = match &wanted.restart {
        Restart::Never => None,
        Restart::Unknown => live.and_then(|live| cx.restart_mark(live)),
        Restart::On(digest) => Some(digest.as_str()),
    };
    if let Some(mark) = restart_mark {
        pod_annotation(&marks.restart_annotation).put(&mut object.0, Some(mark.into()));
    }
    // The server's controller overwrites them, whatever they are.
    let is_aggregated = object
        .0
        .get("aggregationRule")
        .is_some_and(Value::is_object);
    if is_aggregated && wanted.is("rbac.authorization.k8s.io", "ClusterRole") {
        object.0.remove("rules");
    }
    if wanted.is_job() {
        prepare_job(&mut object, live, &marks.job_finalizer);
    }
    let mut manifest = Value::Object(object.0);
    if let Some(live) = live.filter(|_| wanted.has_blanks) {
        managers::leave_filled(&mut manifest, &live.metadata, marks);
    }
    let metadata = &mut manifest["metadata"];
    metadata["labels"][&marks.owner_label] = json!(owner.uid);
    metadata["annotations"][&marks.owner_annotation] = json!(owner).to_string().into();
    metadata["annotations"][&marks.content_annotation] = json!(wanted.hash);
    if wanted.purpose == Purpose::Tasklet {
        // It would add this first thing, and a write of all its steps is slow.
        metadata["finalizers"] = json!([FINALIZER]);
    }
    if let Some(namespace) = &target.key.namespace {
        metadata["namespace"] = json!(namespace);
    }
    match live {
        Some(live) => {
            metadata["uid"] = json!(live.uid());
            metadata["resourceVersion"] = json!(live.resource_version());
            if !cx.owns(live) || live.annotations().contains_key(&marks.adopted_annotation) {
                metadata["annotations"][&marks.adopted_annotation] = "true".into();
            }
        }
        // No object has this version: the apply creates, or else conflicts.
        None => metadata["resourceVersion"] = "1".into(),
    }
    manifest
}

/// For a creation. An apply would make the carried values ours, and the next one would remove them.
pub(super) fn replacement(
    cx: &Context<'_>,
    target: &Target,
    wanted: &WantedObject,
    carried: &Carried,
) -> Value {
    let mut manifest = manifest(cx, target, wanted, None);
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

/// Holds the Job until its result is recorded, and protects it from drains.
fn prepare_job(job: &mut StepObject, live: Option<&DynamicObject>, finalizer: &str) {
    let path = FieldPath::of(["metadata", "finalizers"]);
    let own = path
        .get(&job.0)
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    let others = own.filter(|other| *other != finalizer).cloned();
    let finalizers = others.chain([finalizer.into()]).collect();
    path.put(&mut job.0, Some(finalizers));

    // The pod template of a Job that we adopt can't change.
    let may_protect = live.is_none_or(|live| {
        live.data["spec"]["template"]["metadata"]["annotations"][DO_NOT_DISRUPT].is_string()
    });
    if may_protect && let Some(Value::Object(spec)) = job.0.get_mut("spec") {
        protect_from_drains(spec);
    }
}

/// Whether `whole` has every value of `part`. Lists must have the same length and order.
pub(super) fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, value)| {
            // Listed objects lack their kind.
            whole.get(key).map_or_else(
                || ["apiVersion", "kind"].contains(&key.as_str()) || contains(&Value::Null, value),
                |own| contains(own, value),
            )
        }),
        (Value::Array(own), Value::Array(items)) => {
            own.len() == items.len() && own.iter().zip(items).all(|(own, item)| contains(own, item))
        }
        _ => whole == part,
    }
}
