use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{MaxUnavailable, Window};
use crate::{JobTemplate, schema};

/// Thirty days.
const LONGEST_WAIT: u32 = 2_592_000;

/// When a node may start, and what is done to it. A rollout hands this down to its replacements.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Procedure {
    /// How many nodes may be in progress at once, in the whole cluster: the strictest active
    /// rollout wins. A percentage is of the rollout's nodes, rounded down, and at least one.
    #[builder(default)]
    pub max_unavailable: MaxUnavailable,

    /// A node label. All nodes in progress have the same value of it, such as one zone.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    #[builder(into)]
    pub topology_key: Option<String>,

    /// The hours in which nodes may start. Running ones finish outside it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,

    /// Starts no node, and holds a running one before its `afterDrain` Job.
    #[builder(default)]
    pub paused: bool,

    /// A Job to run on each node before it is cordoned. By its exit code the node goes ahead, is
    /// skipped, or waits. Setting or changing it needs the right to create Jobs in its namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before_drain: Option<BeforeDrain>,

    /// How pods are evicted.
    #[builder(default)]
    pub drain: DrainSpec,

    /// A Job to run once on each drained node. Setting or changing it needs the right to create
    /// Jobs in its namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_drain: Option<AfterDrain>,

    /// A Job that must succeed on each node before it is reopened or complete. Setting or changing
    /// it needs the right to create Jobs in its namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verify>,

    /// Reopens the node at the end, once it is Ready. A cordon that someone else set stays.
    #[builder(default)]
    pub uncordon: bool,

    /// What to do if a node's pods would fit nowhere else. It is checked before the cordon.
    #[builder(default)]
    pub capacity_check: CapacityCheck,

    /// How the evicted pods' workloads must recover before a node is complete.
    #[builder(default)]
    pub recovery: Recovery,
}

/// What to do if a node's pods would fit nowhere else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum CapacityCheck {
    /// Say so, and drain the node: an autoscaler adds nodes only for pods that are pending.
    #[default]
    Warn,
    /// Wait until they fit.
    Enforce,
    /// Don't check.
    Skip,
}

/// How the evicted pods' workloads must recover: each needs as many healthy pods as it had ready
/// before, or as it now wants if that is fewer. The node's `DaemonSet` pods must be ready again too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.disabled || self.minHealthySeconds < self.deadlineSeconds",
    "message": "must be less than deadlineSeconds",
    "fieldPath": ".minHealthySeconds",
}]))]
#[non_exhaustive]
pub struct Recovery {
    /// How long a pod must be ready, without a restart, to be healthy.
    #[schemars(range(max = LONGEST_WAIT), extend("format" = "int32"))]
    #[builder(default = 10)]
    pub min_healthy_seconds: u32,

    /// How long the workloads have, once all else is done, before the node fails.
    #[schemars(range(min = 1, max = LONGEST_WAIT), extend("format" = "int32"))]
    #[builder(default = 300)]
    pub deadline_seconds: u32,

    /// Completes the node without waiting for them.
    #[builder(default)]
    pub disabled: bool,
}

impl Default for Recovery {
    fn default() -> Self {
        Self::builder().build()
    }
}

/// How pods are evicted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct DrainSpec {
    /// How long the pods have to leave before the node fails.
    #[schemars(range(min = 1, max = LONGEST_WAIT), extend("format" = "int32"))]
    #[builder(default = 900)]
    pub timeout_seconds: u32,

    /// How long each pod has to stop, in place of its own grace period.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = LONGEST_WAIT), extend("format" = "int32"))]
    pub grace_period_seconds: Option<u32>,

    /// Evicts pods with `emptyDir` volumes, whose data is lost. If false, such a pod fails the node.
    #[builder(default = true)]
    pub delete_empty_dir_data: bool,

    /// Evicts pods without a controller, which nothing recreates. If false, such a pod fails the node.
    #[builder(default)]
    pub force: bool,

    /// How long the evicted pods' volumes have to detach before the node fails.
    #[schemars(range(min = 1, max = LONGEST_WAIT), extend("format" = "int32"))]
    // Longer than the six minutes after which Kubernetes detaches by force.
    #[builder(default = 420)]
    pub detach_timeout_seconds: u32,

    /// Pods, such as builds, that are left to finish. One that outlasts the timeout fails the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "pod_selector")]
    pub wait_for: Option<LabelSelector>,

    /// Pods that are left alone. This beats `waitFor`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "pod_selector")]
    pub ignore: Option<LabelSelector>,

    /// Evicts pods in spite of marks such as `karpenter.sh/do-not-disrupt`. If false, a marked pod is
    /// left to finish, as with `waitFor`.
    #[builder(default)]
    pub override_marks: bool,

    /// Whether a Deployment's pod is replaced before it is evicted, where the eviction would leave
    /// no ready pod or its budget would never allow it.
    #[builder(default)]
    pub surge: Surge,
}

/// Whether a Deployment's pod may be replaced before it is evicted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Surge {
    /// Where that avoids an outage or a blocked drain, and the Deployment allows two pods at once.
    #[default]
    Auto,
    /// Pods are only evicted.
    Never,
}

fn pod_selector(generator: &mut SchemaGenerator) -> Schema {
    let rule = json!({
        "rule": "size(self.?matchLabels.orValue({})) + size(self.?matchExpressions.orValue([])) > 0",
        "message": "must not be empty, which would select every pod",
    });
    let mut selector = schema::label_selector(generator);
    selector.insert("x-kubernetes-validations".into(), json!([rule]));
    selector
}

impl Default for DrainSpec {
    fn default() -> Self {
        Self::builder().build()
    }
}

/// A Job that runs on a drained node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    needs_namespace(),
    {
        "rule": "!self.reboot || !has(self.jobTemplate.spec.backoffLimit) || self.jobTemplate.spec.backoffLimit == 0",
        "message": "must be 0 with reboot, or the Job would reboot the node again",
        "fieldPath": ".jobTemplate.spec.backoffLimit",
    },
    {
        "rule": "!self.reboot || !has(self.jobTemplate.spec.template.spec.restartPolicy) || \
                 self.jobTemplate.spec.template.spec.restartPolicy in ['', 'Never']",
        "message": "must be Never with reboot, or the Job would reboot the node again",
        "fieldPath": ".jobTemplate.spec.template.spec.restartPolicy",
    },
]))]
#[non_exhaustive]
pub struct AfterDrain {
    /// The Job. `metadata.namespace` is required. Its pod is bound to the node, tolerates every
    /// taint, and has the node's name in `NODE_NAME`. `backoffLimit` defaults to 0.
    #[builder(into)]
    pub job_template: JobTemplate,

    /// Says that the Job reboots the node. Its pod may then be killed, and the node must come back
    /// Ready with a new boot ID.
    #[serde(default)]
    #[builder(default)]
    pub reboot: bool,

    /// How long the Job and the reboot may take together before the node fails.
    #[serde(default = "number::<1800>")]
    #[schemars(range(min = 1, max = LONGEST_WAIT), extend("format" = "int32"))]
    #[builder(default = 1800)]
    pub timeout_seconds: u32,
}

/// A Job that decides whether a node is drained. With the exit code 0 the node goes ahead, and with
/// one that isn't named here it fails.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    needs_namespace(),
    {
        "rule": "self.skipExitCode != self.waitExitCode",
        "message": "must differ from skipExitCode",
        "fieldPath": ".waitExitCode",
    },
    {
        "rule": "!has(self.jobTemplate.spec.template.spec.restartPolicy) || \
                 self.jobTemplate.spec.template.spec.restartPolicy in ['', 'Never']",
        "message": "must be Never, or the exit code is lost",
        "fieldPath": ".jobTemplate.spec.template.spec.restartPolicy",
    },
]))]
#[non_exhaustive]
pub struct BeforeDrain {
    /// The Job, as for `afterDrain`.
    #[builder(into)]
    pub job_template: JobTemplate,

    /// The exit code which says that the node needs no work.
    #[serde(default = "number::<10>")]
    #[schemars(range(min = 1, max = 125), extend("format" = "int32"))]
    #[builder(default = 10)]
    pub skip_exit_code: u32,

    /// The exit code which says "not now". The node gives up its slot, and is asked again.
    #[serde(default = "number::<75>")]
    #[schemars(range(min = 1, max = 125), extend("format" = "int32"))]
    #[builder(default = 75)]
    pub wait_exit_code: u32,

    /// How long such a node waits before it is asked again.
    #[serde(default = "number::<60>")]
    #[schemars(range(min = 1, max = LONGEST_WAIT), extend("format" = "int32"))]
    #[builder(default = 60)]
    pub retry_seconds: u32,

    /// How long one run of the Job may take before the node fails.
    #[serde(default = "number::<600>")]
    #[schemars(range(min = 1, max = LONGEST_WAIT), extend("format" = "int32"))]
    #[builder(default = 600)]
    pub timeout_seconds: u32,
}

/// A Job that tests a node after the work on it, while it is still cordoned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [needs_namespace()]))]
#[non_exhaustive]
pub struct Verify {
    /// The Job, as for `afterDrain`. Raise its `backoffLimit` to give it several tries.
    #[builder(into)]
    pub job_template: JobTemplate,

    /// How long the Job may take before the node fails.
    #[serde(default = "number::<600>")]
    #[schemars(range(min = 1, max = LONGEST_WAIT), extend("format" = "int32"))]
    #[builder(default = 600)]
    pub timeout_seconds: u32,
}

fn needs_namespace() -> Value {
    json!({
        "rule": "has(self.jobTemplate.metadata) && has(self.jobTemplate.metadata.__namespace__) && \
                 size(self.jobTemplate.metadata.__namespace__) > 0",
        "message": "is required",
        "fieldPath": ".jobTemplate.metadata.namespace",
    })
}

/// A default, for serde.
pub(super) fn number<const N: u32>() -> u32 {
    N
}
