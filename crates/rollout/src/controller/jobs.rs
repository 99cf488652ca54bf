//! The `afterDrain` Job: what it looks like, and when our finalizer comes off it.
//!
//! It has no owner reference until the node has come through it. With one, the garbage collector would
//! kill it halfway when its rollout is deleted, or take the log of a failure along.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use kube::{Resource, ResourceExt};
use serde_json::{Map, Value, json};
use windlass_api::navarchos::{AfterDrain, JobRecord, NodeReplacement, Phase, Stage};
use windlass_health::pod::DO_NOT_DISRUPT;
use windlass_runtime::{Key, Manager, Next, Queue};
use windlass_steps::job::OneOff;

use super::{
    Inventory,
    inventory::{hold, is_held, owner},
};
use crate::{
    marks::{FINALIZER, REPLACEMENT},
    objects::{controller, is_deleting, uid},
};

/// Kubernetes would run a restored Job again, on a node that may be in service by then.
const NO_BACKUP: &str = "velero.io/exclude-from-backup";

pub(super) fn mount(manager: &mut Manager, inventory: &Arc<Inventory>) {
    let queue = Queue::new();
    queue.follow(&inventory.jobs, |job| {
        replacement_name(job).map(|_| Key::of(job))
    });
    queue.follow(&inventory.replacements, |replacement| {
        Some(key(replacement.work()?.job.as_ref()?))
    });
    let inventory = inventory.clone();
    manager.add_controller("after-drain-job", &queue, move |key| {
        reconcile(inventory.clone(), key)
    });
}

/// What becomes of a Job.
#[derive(Clone, Copy, PartialEq)]
enum Custody {
    /// Its node has yet to come through it, so our finalizer holds it.
    Held,
    /// It succeeded, and goes with its replacement.
    Owned,
    /// It failed, or its replacement is deleted. It stays for its log.
    Left,
}

fn custody(job: &Job, replacement: Option<&NodeReplacement>) -> Custody {
    let Some((replacement, work)) = replacement.and_then(|found| Some((found, found.work()?)))
    else {
        return Custody::Left;
    };
    if !work
        .job
        .as_ref()
        .is_some_and(|record| is_ours(job, replacement, record))
    {
        return Custody::Left;
    }
    match (replacement.phase(), work.stage) {
        (Phase::InProgress, Stage::RunningJob) => Custody::Held,
        (Phase::InProgress, stage) if stage < Stage::Reopening && !is_deleting(job) => {
            Custody::Held
        }
        (Phase::Failed, _) => Custody::Left,
        _ if is_deleting(replacement) => Custody::Left,
        _ => Custody::Owned,
    }
}

async fn reconcile(inventory: Arc<Inventory>, key: Key) -> kube::Result<Next> {
    let Some(job) = inventory.jobs.get(&key) else {
        return Ok(Next::OnChange);
    };
    let Some(name) = replacement_name(&job) else {
        return Ok(Next::OnChange);
    };
    let mut replacement = inventory.replacements.get(&Key::cluster(name));
    // The cache may only be behind, and then releasing the Job could lose its result.
    if is_held(&*job) && custody(&job, replacement.as_deref()) != Custody::Held {
        replacement = inventory.replacements.refresh(&Key::cluster(name)).await?;
    }
    let replacement = replacement.as_deref();
    let custody = custody(&job, replacement);
    let has_failed = replacement.is_some_and(|replacement| replacement.phase() == Phase::Failed);
    let edit = |job: &mut Job| {
        if (custody == Custody::Held || has_failed) && owner::<NodeReplacement>(job).is_some() {
            job.owner_references_mut()
                .retain(|owner| owner.controller != Some(true));
            job.annotations_mut()
                .insert(REPLACEMENT.into(), name.into());
        }
        // Only along with the release, so that a Job that was orphaned later stays so.
        if custody == Custody::Owned && is_held(job) && controller(job).is_none() {
            let reference =
                replacement.and_then(|replacement| replacement.controller_owner_ref(&()));
            job.owner_references_mut().extend(reference);
        }
        if custody != Custody::Held {
            hold(job, false);
        }
    };
    inventory.jobs.patch(&job, edit).await?;
    Ok(Next::OnChange)
}

/// The name of the replacement that the Job claims to be of.
pub(super) fn replacement_name(job: &Job) -> Option<&str> {
    let owner = owner::<NodeReplacement>(job).map(|owner| &owner.name);
    job.annotations()
        .get(REPLACEMENT)
        .or(owner)
        .map(String::as_str)
}

pub(super) fn key(record: &JobRecord) -> Key {
    Key::namespaced(&record.namespace, &record.name)
}

/// Whether this is the Job that the replacement started, and not a namesake.
pub(super) fn is_ours(job: &Job, replacement: &NodeReplacement, record: &JobRecord) -> bool {
    match &record.uid {
        Some(recorded) => uid(job) == recorded,
        None => {
            Key::of(job) == key(record)
                && replacement_name(job) == replacement.metadata.name.as_deref()
        }
    }
}

pub(super) fn build(
    replacement: &NodeReplacement,
    after_drain: &AfterDrain,
    record: &JobRecord,
) -> OneOff {
    let node = &replacement.spec.node_name;
    let mut job = OneOff::new(key(record), &after_drain.job_template, FINALIZER);
    let metadata = job.metadata_mut();
    (metadata.annotations.get_or_insert_default())
        .insert(REPLACEMENT.into(), replacement.name_any());
    (metadata.labels.get_or_insert_default()).insert(NO_BACKUP.into(), "true".into());
    let template = job
        .spec_mut()
        .get_mut("template")
        .and_then(Value::as_object_mut);
    if let Some(metadata) = template.and_then(|template| section(template, "metadata")) {
        for (list, key) in [("labels", NO_BACKUP), ("annotations", DO_NOT_DISRUPT)] {
            if let Some(list) = section(metadata, list) {
                list.insert(key.into(), "true".into());
            }
        }
    }

    // So that it stops when we give up on it, even if we aren't there.
    let own_limit = job
        .spec_mut()
        .get("activeDeadlineSeconds")
        .and_then(Value::as_u64);
    let limit = own_limit
        .unwrap_or(u64::MAX)
        .min(after_drain.timeout_seconds.into());
    job.spec_mut()
        .insert("activeDeadlineSeconds".into(), limit.into());

    if let Some(pod) = job.pod_spec_mut() {
        pod.insert("nodeName".into(), json!(node));
        // Not only the cordon: a node that is being worked on is tainted in many ways.
        pod.insert("tolerations".into(), json!([{ "operator": "Exists" }]));
        for list in ["initContainers", "containers"] {
            let containers = pod
                .get_mut(list)
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten();
            containers
                .filter_map(Value::as_object_mut)
                .for_each(|container| add_node_name(container, node));
        }
    }
    job
}

/// The object under that key, which is added if it is missing. The server refuses any other value.
fn section<'a>(
    fields: &'a mut Map<String, Value>,
    key: &str,
) -> Option<&'a mut Map<String, Value>> {
    let value = fields.entry(key).or_insert(Value::Null);
    if value.is_null() {
        *value = json!({});
    }
    value.as_object_mut()
}

/// First, so that the container's other variables can refer to it.
fn add_node_name(container: &mut Map<String, Value>, node: &str) {
    let env = container.entry("env").or_insert(Value::Null);
    if env.is_null() {
        *env = json!([]);
    }
    if let Some(env) = env.as_array_mut() {
        env.retain(|variable| variable["name"] != "NODE_NAME");
        env.insert(0, json!({ "name": "NODE_NAME", "value": node }));
    }
}
