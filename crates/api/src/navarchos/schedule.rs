use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NodeRolloutSpec, RolloutCondition, procedure::number, window::utc};
use crate::schema;

/// The shape of a cron expression. The operator judges its values.
const CRON: &str = r"^\s*(@(yearly|annually|monthly|weekly|daily|midnight|hourly)|[-0-9A-Za-z*?,/#]+(\s+[-0-9A-Za-z*?,/#]+){4})\s*$";

/// When to start a rollout, and which.
#[derive(
    CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder,
)]
#[kube(
    group = "windlass.dev",
    version = "v1alpha1",
    kind = "NodeRolloutSchedule",
    status = "NodeRolloutScheduleStatus",
    derive = "PartialEq",
    category = "windlass",
    shortname = "nrsched",
    doc = "A NodeRolloutSchedule makes a NodeRollout when one is due, and never two at once.",
    printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule"),
    printcolumn(name = "Timezone", type_ = "string", json_path = ".spec.timeZone"),
    printcolumn(name = "Last", type_ = "date", json_path = ".status.lastScheduleTime"),
    printcolumn(
        name = "Next",
        type_ = "string",
        json_path = ".status.nextScheduleTime"
    ),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct NodeRolloutScheduleSpec {
    /// A cron expression of five fields, such as "0 2 * * Sat", or one such as "@daily".
    #[schemars(length(max = 256), pattern(CRON))]
    pub schedule: String,

    /// The clock that the schedule follows: a name from the IANA database, such as Europe/Berlin.
    #[serde(default = "utc")]
    #[schemars(length(min = 1, max = 64))]
    #[builder(default = utc())]
    pub time_zone: String,

    /// Starts no rollout. One that is under way goes on, and times that pass aren't made up for.
    #[serde(default)]
    #[builder(default)]
    pub suspend: bool,

    /// How late a rollout may still start, such as after an outage of the operator.
    #[serde(default = "number::<3600>")]
    #[schemars(range(min = 10, max = i32::MAX), extend("format" = "int32"))]
    #[builder(default = 3600)]
    pub starting_deadline_seconds: u32,

    /// How many completed rollouts are kept. A failed one is never deleted.
    #[serde(default = "number::<3>")]
    #[schemars(range(max = i32::MAX), extend("format" = "int32"))]
    #[builder(default = 3)]
    pub history_limit: u32,

    /// How many rollouts that skipped every node are kept. They don't count against `historyLimit`.
    #[serde(default = "number::<1>")]
    #[schemars(range(max = i32::MAX), extend("format" = "int32"))]
    #[builder(default = 1)]
    pub skipped_history_limit: u32,

    /// The rollout to make. An edit applies from the next one.
    pub template: NodeRolloutTemplate,
}

/// A rollout to make.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[non_exhaustive]
pub struct NodeRolloutTemplate {
    /// Its labels and annotations.
    #[serde(default)]
    #[builder(default)]
    pub metadata: NodeRolloutMetadata,

    /// Its spec.
    pub spec: NodeRolloutSpec,
}

/// The labels and annotations of a rollout to make.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[non_exhaustive]
pub struct NodeRolloutMetadata {
    /// Labels to copy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::labels")]
    #[builder(default, into)]
    pub labels: BTreeMap<String, String>,

    /// Annotations to copy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::annotations")]
    #[builder(default, into)]
    pub annotations: BTreeMap<String, String>,
}

/// When a rollout was last due and is next, and what came of the last time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = schema::unobserved_status()))]
#[non_exhaustive]
pub struct NodeRolloutScheduleStatus {
    /// The generation that this status is about, or -1 before the operator has seen the schedule.
    #[serde(default = "schema::unobserved")]
    pub observed_generation: i64,

    /// When a rollout is next due. Absent while the schedule is suspended or invalid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_schedule_time: Option<Time>,

    /// When one was last due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_schedule_time: Option<Time>,

    /// What came of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_result: Option<ScheduleResult>,

    /// Ready, and Stalled while a person must act.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<RolloutCondition>,
}

/// What came of a time at which a rollout was due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum ScheduleResult {
    /// A rollout was made.
    Started,
    /// No node matched, so there was nothing to do.
    NoMatchingNodes,
    /// An earlier rollout was under way, or stood failed.
    PreviousUnfinished,
    /// None could be made within `startingDeadlineSeconds`.
    Missed,
}

impl NodeRolloutSchedule {
    /// The conditions, which are none without a status.
    pub fn conditions(&self) -> &[RolloutCondition] {
        self.status
            .as_ref()
            .map_or(&[], |status| &status.conditions)
    }
}
