//! The `afterDrain` Job: what it looks like, and when our finalizer comes off it.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use kube::Resource;
use serde_json::{Map, Value, json};
use windlass_api::navarchos::{AfterDrain, JobRecord, NodeReplacement, Phase, Stage};
use windlass_runtime::{Key, Manager, Next, Queue};
use windlass_steps::job::{self, OneOff};

use super::{
    Inventory,
    inventory::{is_held, owner},
};
use crate::{marks::FINALIZER, objects::uid};

pub(super) fn mount(manager: &mut Manager, inventory: &Arc<Inventory>) {
    let queue = Queue::new();
    queue.follow(&inventory.jobs, |job| is_held(job).then(|| Key::of(job)));
    queue.follow(&inventory.replacements, |replacement| {
        Some(key(replacement.work()?.job.as_ref()?))
    });
    let inventory = inventory.clone();
    manager.add_controller("after-drain-job", &queue, move |key| {
        release(inventory.clone(), key)
    });
}

async fn release(inventory: Arc<Inventory>, key: Key) -> kube::Result<Next> {
    let Some(job) = inventory.jobs.get(&key).filter(|job| is_held(&**job)) else {
        return Ok(Next::OnChange);
    };
    if let Some(owner) = owner::<NodeReplacement>(&*job) {
        let has_no_result = |replacement: Arc<NodeReplacement>| {
            uid(&*replacement) == owner.uid
                && replacement.phase() == Phase::InProgress
                && replacement
                    .work()
                    .is_some_and(|work| work.stage == Stage::RunningJob)
        };
        let key = Key::cluster(&owner.name);
        // The cache may only be behind, and then releasing the Job could lose its result.
        if inventory.replacements.get(&key).is_some_and(has_no_result)
            || inventory
                .replacements
                .refresh(&key)
                .await?
                .is_some_and(has_no_result)
        {
            return Ok(Next::OnChange);
        }
    }
    job::release(&inventory.jobs, &job, FINALIZER).await?;
    Ok(Next::OnChange)
}

pub(super) fn key(record: &JobRecord) -> Key {
    Key::namespaced(&record.namespace, &record.name)
}

/// Whether this is the Job that the replacement started, and not a namesake.
pub(super) fn is_ours(job: &Job, replacement: &NodeReplacement, record: &JobRecord) -> bool {
    match &record.uid {
        Some(recorded) => uid(job) == recorded,
        None => owner::<NodeReplacement>(job).is_some_and(|owner| owner.uid == uid(replacement)),
    }
}

pub(super) fn build(
    replacement: &NodeReplacement,
    after_drain: &AfterDrain,
    record: &JobRecord,
) -> OneOff {
    let node = &replacement.spec.node_name;
    let mut job = OneOff::new(key(record), &after_drain.job_template, FINALIZER);
    job.metadata_mut().owner_references = replacement
        .controller_owner_ref(&())
        .map(|owner| vec![owner]);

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
