use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The record of the work on one node. Each intent is written here before it is acted on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "each is a stored field")]
pub struct Work {
    /// The step that the node is at, or ended at.
    pub stage: Stage,

    /// When that step began. Its time limit counts from here.
    pub since: Time,

    /// The pods that are evicted, or are to be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[builder(default)]
    pub evictions: Vec<EvictionRecord>,

    /// The workloads of those pods, as they were before the evictions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[builder(default)]
    pub workloads: Vec<WorkloadRecord>,

    /// The `DaemonSet` objects that had a ready pod on the node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[builder(default)]
    pub daemon_sets: Vec<WorkloadRecord>,

    /// The names of the evicted pods' volumes. A disk that a pod names itself is `disk/NAME`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[builder(default)]
    pub volumes: Vec<String>,

    /// The latest `beforeDrain` Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before_drain: Option<JobRecord>,

    /// When the node is asked again, if that Job told it to wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ask_again_at: Option<Time>,

    /// Whether that Job said that the node needs no work.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[builder(default)]
    pub skipped: bool,

    /// The `afterDrain` Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobRecord>,

    /// The `verify` Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<JobRecord>,

    /// Whether the node was open again after `uncordon`.
    #[serde(default)]
    #[builder(default)]
    pub reopened: bool,

    /// Whether the node was deleted, which leaves only the workloads to wait for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[builder(default)]
    pub node_deleted: bool,

    /// Whether this record comes from a backup. The objects that it names may have new UIDs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[builder(default)]
    pub restored: bool,
}

/// A step of the work on a node, in the order of their occurrence.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[non_exhaustive]
pub enum Stage {
    /// The `beforeDrain` Job runs.
    Asking,
    /// The node is cordoned, and its pods evicted.
    Draining,
    /// The pods are gone, and their volumes detach.
    Drained,
    /// The `afterDrain` Job runs.
    RunningJob,
    /// The Job has ended, and the node has yet to come back.
    Rebooting,
    /// The node's `DaemonSet` pods have yet to be ready again.
    Verifying,
    /// The `verify` Job runs.
    Testing,
    /// The node is uncordoned once it is Ready.
    Reopening,
    /// The work on the node is done, and the workloads have yet to be healthy.
    Recovering,
}

/// A pod that a drain evicts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EvictionRecord {
    /// The pod's namespace.
    pub namespace: String,
    /// The pod's name.
    pub name: String,
    /// The pod's UID.
    pub uid: String,
    /// The UID of its controller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<String>,
    /// Whether its replacement may come back to the cordoned node.
    #[serde(default)]
    pub tolerates_cordon: bool,
    /// Whether it arrived after the drain began.
    #[serde(default)]
    pub late: bool,
}

/// A Job that runs on a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct JobRecord {
    /// The Job's namespace.
    pub namespace: String,
    /// The Job's name.
    pub name: String,
    /// The Job's UID, once it is created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// The node's boot ID before the Job, if that is to reboot it.
    #[serde(rename = "bootID", skip_serializing_if = "Option::is_none")]
    pub boot_id: Option<String>,
}

/// A workload that had a pod on the node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct WorkloadRecord {
    /// The workload's kind.
    pub kind: String,
    /// The workload's namespace.
    pub namespace: String,
    /// The workload's name.
    pub name: String,
    /// The workload's UID.
    pub uid: String,
    /// How many of its pods were ready.
    #[schemars(extend("format" = "int32"))]
    pub ready: u32,
    /// Whether its kind is a custom one, of which only the pods can be observed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[builder(default)]
    pub custom: bool,
}
