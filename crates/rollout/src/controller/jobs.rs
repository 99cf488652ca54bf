//! The Jobs on a node: what they look like, and when our finalizer comes off them.
//!
//! One has no owner reference until the node has come through it. With one, the garbage collector would
//! kill it halfway when its rollout is deleted, or take the log of a failure along.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use kube::{Resource, ResourceExt};
use serde_json::{Map, Value, json};
use windlass_api::{
    JobTemplate,
    navarchos::{JobRecord, NodeReplacement, Phase, Procedure, Stage, Work},
};
use windlass_health::{
    JobOutcome,
    meta::{controller, controller_of_kind, has_finalizer, is_terminating, uid},
};
use windlass_jobs::{Custodian, Custody, OneOff, mount_janitor};
use windlass_runtime::{Cache, Key, Manager};

use super::inventory::Inventory;
use crate::marks::{FINALIZER, REPLACEMENT};

/// Kubernetes would run a restored Job again, on a node that may be in service by then.
const NO_BACKUP: &str = "velero.io/exclude-from-backup";

/// A Job that says to skip or to wait counts as failed. It goes before the usual alert on failed Jobs
/// would fire, after 15 minutes: a gate that heeds alerts would otherwise wait for itself.
const ANSWER_TTL_SECONDS: i32 = 600;

/// Why a Job runs on a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    BeforeDrain,
    AfterDrain,
    Verify,
}

impl Role {
    pub(super) const ALL: [Self; 3] = [Self::BeforeDrain, Self::AfterDrain, Self::Verify];

    /// The Job that runs in that stage.
    pub(super) fn at(stage: Stage) -> Option<Self> {
        Self::ALL.into_iter().find(|role| role.stage() == stage)
    }

    pub(super) fn stage(self) -> Stage {
        match self {
            Self::BeforeDrain => Stage::Asking,
            Self::AfterDrain => Stage::RunningJob,
            Self::Verify => Stage::Testing,
        }
    }

    /// Its field in the spec.
    pub(super) fn field(self) -> &'static str {
        match self {
            Self::BeforeDrain => "beforeDrain",
            Self::AfterDrain => "afterDrain",
            Self::Verify => "verify",
        }
    }

    pub(super) fn record(self, work: &Work) -> Option<&JobRecord> {
        match self {
            Self::BeforeDrain => work.before_drain.as_ref(),
            Self::AfterDrain => work.job.as_ref(),
            Self::Verify => work.verify.as_ref(),
        }
    }

    pub(super) fn record_mut(self, work: &mut Work) -> &mut Option<JobRecord> {
        match self {
            Self::BeforeDrain => &mut work.before_drain,
            Self::AfterDrain => &mut work.job,
            Self::Verify => &mut work.verify,
        }
    }

    /// Its template, and its time limit in seconds.
    pub(super) fn spec(self, procedure: &Procedure) -> Option<(&JobTemplate, u32)> {
        let Procedure {
            before_drain,
            after_drain,
            verify,
            ..
        } = procedure;
        match self {
            Self::BeforeDrain => before_drain
                .as_ref()
                .map(|job| (&job.job_template, job.timeout_seconds)),
            Self::AfterDrain => after_drain
                .as_ref()
                .map(|job| (&job.job_template, job.timeout_seconds)),
            Self::Verify => verify
                .as_ref()
                .map(|job| (&job.job_template, job.timeout_seconds)),
        }
    }

    /// The record of a Job that is yet to be created. `run` tells it from earlier ones of the replacement.
    pub(super) fn new_record(
        self,
        replacement: &NodeReplacement,
        run: Option<&str>,
    ) -> Option<JobRecord> {
        let (template, _) = self.spec(&replacement.spec.procedure)?;
        let stem = match self {
            Self::BeforeDrain => "before-drain",
            Self::AfterDrain => "after-drain",
            Self::Verify => "verify",
        };
        let mut identity = vec![uid(replacement)];
        identity.extend(
            (self != Self::AfterDrain)
                .then_some(stem)
                .into_iter()
                .chain(run),
        );
        let name =
            windlass_jobs::name(&format!("{stem}-{}", replacement.spec.node_name), &identity);
        let namespace = template.metadata.namespace.clone().unwrap_or_default();
        Some(JobRecord::builder().namespace(namespace).name(name).build())
    }
}

/// The first Job after the drain. From its start, the node stays closed until it has come through.
pub(super) fn on_closed_node(work: &Work) -> Option<&JobRecord> {
    work.job.as_ref().or(work.verify.as_ref())
}

pub(super) fn mount(manager: &mut Manager, inventory: &Inventory) {
    let custodian = Replacements(inventory.replacements.clone());
    let queue = mount_janitor(manager, "after-drain-job", &inventory.jobs, custodian);
    queue.follow(&inventory.replacements, |replacement| {
        Role::ALL
            .map(|role| Some(key(role.record(replacement.work()?)?)))
            .into_iter()
            .flatten()
    });
}

struct Replacements(Cache<NodeReplacement>);

impl Replacements {
    /// The replacement that started the Job, if it still exists and has a record of it.
    fn of(&self, job: &Job) -> Option<(Arc<NodeReplacement>, Role)> {
        let found = self.0.get(&Key::cluster(replacement_name(job)?))?;
        let work = found.work()?;
        let is_its = |role: &Role| {
            role.record(work)
                .is_some_and(|record| is_ours(job, &found, record))
        };
        let role = Role::ALL.into_iter().find(is_its)?;
        Some((found, role))
    }
}

/// Whether its result is yet to be read, or the node has yet to pass the checks after `afterDrain`.
fn is_needed(job: &Job, replacement: &NodeReplacement, role: Role) -> bool {
    replacement.phase() == Phase::InProgress
        && replacement.work().is_some_and(|work| {
            work.stage == role.stage()
                || (role == Role::AfterDrain
                    && work.stage < Stage::Reopening
                    && !is_terminating(job))
        })
}

impl Custodian for Replacements {
    fn finalizer(&self) -> &str {
        FINALIZER
    }

    fn is_ours(&self, job: &Job) -> bool {
        replacement_name(job).is_some()
    }

    fn custody(&self, job: &Job) -> Custody {
        match self.of(job) {
            Some((replacement, role)) if is_needed(job, &replacement, role) => Custody::Hold,
            _ => Custody::Release,
        }
    }

    async fn refresh(&self, job: &Job) -> kube::Result<()> {
        let key = Key::cluster(replacement_name(job).unwrap_or_default());
        self.0.refresh(&key).await.map(drop)
    }

    /// Only a Job that did its part is owned, and so deleted with its replacement. Others stay for their log.
    fn amend(&self, job: &mut Job) {
        let Some((replacement, role)) = self.of(job) else {
            return;
        };
        // `beforeDrain` has no part in a later failure.
        let has_passed = role == Role::BeforeDrain
            && replacement
                .work()
                .is_some_and(|work| work.stage > Stage::Asking);
        if is_needed(job, &replacement, role)
            || (replacement.phase() == Phase::Failed && !has_passed)
        {
            if controller_of_kind::<NodeReplacement>(job).is_some() {
                job.owner_references_mut()
                    .retain(|owner| owner.controller != Some(true));
                job.annotations_mut()
                    .insert(REPLACEMENT.into(), replacement.name_any());
            }
        // Only along with the release, so that a Job that was orphaned later stays so.
        } else if has_finalizer(job, FINALIZER)
            && controller(job).is_none()
            && !is_terminating(&*replacement)
        {
            job.owner_references_mut()
                .extend(replacement.controller_owner_ref(&()));
            if role == Role::BeforeDrain && matches!(JobOutcome::of(job), JobOutcome::Failed(_)) {
                let ttl = &mut job.spec.get_or_insert_default().ttl_seconds_after_finished;
                ttl.get_or_insert(ANSWER_TTL_SECONDS);
            }
        }
    }
}

/// The name of the replacement that the Job claims to be of.
pub(super) fn replacement_name(job: &Job) -> Option<&str> {
    let owner = controller_of_kind::<NodeReplacement>(job).map(|owner| &owner.name);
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
    (template, timeout_seconds): (&JobTemplate, u32),
    record: &JobRecord,
) -> OneOff {
    let node = &replacement.spec.node_name;
    let mut job = OneOff::new(key(record), template, FINALIZER).do_not_disrupt();
    let metadata = job.metadata_mut();
    (metadata.annotations.get_or_insert_default())
        .insert(REPLACEMENT.into(), replacement.name_any());
    (metadata.labels.get_or_insert_default()).insert(NO_BACKUP.into(), "true".into());
    let pod_metadata = job
        .spec_mut()
        .get_mut("template")
        .and_then(|template| template.get_mut("metadata"));
    if let Some(metadata) = pod_metadata.and_then(Value::as_object_mut) {
        let labels = metadata.entry("labels").or_insert(Value::Null);
        if labels.is_null() || labels.is_object() {
            labels[NO_BACKUP] = "true".into();
        }
    }

    // So that it stops when we give up on it, even if we aren't there.
    let own_limit = job
        .spec_mut()
        .get("activeDeadlineSeconds")
        .and_then(Value::as_u64);
    let limit = own_limit.unwrap_or(u64::MAX).min(timeout_seconds.into());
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
