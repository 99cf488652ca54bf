//! Makes spares and init Jobs from a pool's templates.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimSpec};
use kube::{Resource, api::ObjectMeta};
use serde_json::{Value, json};
use windlass_api::{
    JobTemplate, fingerprint,
    pvpool::{AccessMode, Pool},
    without_empty_values,
};
use windlass_jobs::OneOff;
use windlass_runtime::Key;

use crate::{lineage, marks};

/// The image of the Job that only mounts a volume, so that a class that waits for a consumer provisions it.
pub const DEFAULT_INIT_IMAGE: &str = "busybox:stable-musl";

const DEFAULT_DEADLINE_SECONDS: i64 = 300;

/// Annotations that record progress, ours and the volume binder's. A template must not fake them.
const RESERVED: [&str; 3] = ["pvpool.puppet.com/", "windlass.dev/", "pv.kubernetes.io/"];

/// Identifies what a spare is made from. Spares of another revision are replaced.
pub(crate) fn revision(pool: &Pool) -> String {
    let metadata = &pool.spec.template.metadata;
    let content = json!({
        "labels": metadata.labels,
        "annotations": unreserved(&metadata.annotations),
        "claim": claim_spec(pool),
        "initJob": pool.spec.init_job,
    });
    let mut revision = fingerprint(without_empty_values(content));
    revision.truncate(16);
    revision
}

pub(crate) fn spare(pool: &Pool, name: &str, attempt: u32) -> PersistentVolumeClaim {
    let template = &pool.spec.template.metadata;
    let mut claim = PersistentVolumeClaim {
        metadata: ObjectMeta {
            name: Some(name.into()),
            namespace: pool.metadata.namespace.clone(),
            labels: Some(template.labels.clone()),
            annotations: Some(unreserved(&template.annotations)),
            owner_references: marks::owned_by(pool),
            ..ObjectMeta::default()
        },
        spec: Some(claim_spec(pool)),
        status: None,
    };
    marks::set(&mut claim, marks::PHASE, marks::INITIALIZING);
    marks::set(&mut claim, marks::REVISION, revision(pool));
    lineage::mark(&mut claim, pool);
    if attempt > 0 {
        marks::set(&mut claim, marks::ATTEMPT, attempt.to_string());
    }
    claim
}

/// Has a new spare provisioned at that node, unless the template names one. Its init Job follows the volume.
pub(crate) fn steer(spare: &mut PersistentVolumeClaim, made_for: Option<&str>, node: Option<&str>) {
    for (key, value) in [(marks::MADE_FOR, made_for), (marks::SELECTED_NODE, node)] {
        if let Some(value) = value.filter(|_| marks::get(spare, key).is_none()) {
            marks::set(spare, key, value);
        }
    }
}

fn claim_spec(pool: &Pool) -> PersistentVolumeClaimSpec {
    let mut spec = pool.spec.template.spec.clone();
    // Each of these three turns dynamic provisioning off.
    spec.selector = None;
    spec.volume_name = None;
    spec.storage_class_name.take_if(|class| class.is_empty());
    if spec.access_modes.as_ref().is_none_or(Vec::is_empty) {
        spec.access_modes = Some(vec![AccessMode::ReadWriteOnce.as_str().into()]);
    }
    spec
}

fn unreserved(annotations: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let mut annotations = annotations.clone();
    annotations.retain(|key, _| !RESERVED.iter().any(|prefix| key.starts_with(prefix)));
    annotations
}

/// The spare's init Job. It has the spare's name, and the spare owns it.
pub(crate) fn job(pool: &Pool, spare: &PersistentVolumeClaim, default_image: &str) -> OneOff {
    let (mut template, volume_name) = match &pool.spec.init_job {
        Some(job) => (job.template.clone(), job.volume_name.as_str()),
        None => (no_op(default_image), "workspace"),
    };
    let annotations = &mut template.metadata.annotations;
    *annotations = unreserved(annotations);
    annotations.insert(marks::OWNER.into(), json!(pool.object_ref(&())).to_string());

    let mut job = OneOff::new(Key::of(spare), &template, marks::JOB_FINALIZER).do_not_disrupt();
    job.metadata_mut().owner_references = spare.controller_owner_ref(&()).map(|owner| vec![owner]);
    let is_unset = |field| template.spec.get(field).is_none_or(Value::is_null);
    if is_unset("backoffLimit") {
        // Kubernetes' own default, since a retry of the pod is cheaper than a new volume.
        job.spec_mut().remove("backoffLimit");
    }
    if is_unset("activeDeadlineSeconds") {
        job.spec_mut().insert(
            "activeDeadlineSeconds".into(),
            DEFAULT_DEADLINE_SECONDS.into(),
        );
    }
    if let Some(pod) = job.pod_spec_mut() {
        pod.insert("restartPolicy".into(), "Never".into());
        let mut volumes = pod
            .get("volumes")
            .and_then(Value::as_array)
            .cloned()
            .unwrap_or_default();
        volumes.retain(|volume| volume["name"] != volume_name);
        volumes.push(json!({ "name": volume_name, "persistentVolumeClaim": { "claimName": spare.metadata.name } }));
        pod.insert("volumes".into(), volumes.into());
    }
    job
}

/// It passes the restricted Pod Security profile, and runs the image's own command.
///
/// Listing the claim is enough for the scheduler to have it provisioned. Not mounting it keeps the
/// Job valid for block volumes.
fn no_op(image: &str) -> JobTemplate {
    let container = json!({
        "name": "init",
        "image": image,
        "resources": { "requests": { "cpu": "10m", "memory": "16Mi" }, "limits": { "cpu": "100m", "memory": "32Mi" } },
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": { "drop": ["ALL"] },
            "runAsNonRoot": true,
            "runAsUser": 65534,
            "seccompProfile": { "type": "RuntimeDefault" },
        },
    });
    let pod =
        json!({ "spec": { "automountServiceAccountToken": false, "containers": [container] } });
    let mut job = JobTemplate::default();
    job.spec.insert("template".into(), pod);
    job
}
