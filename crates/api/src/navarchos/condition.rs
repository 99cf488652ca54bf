use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_conditions::{Condition, Fields, Status};

use crate::schema;

/// How far a rollout or a replacement has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Phase {
    /// Not started.
    #[default]
    // Navarchos stored an empty phase until it first saw an object.
    #[serde(alias = "")]
    New,
    /// Under way.
    InProgress,
    /// Done.
    Completed,
    /// Stopped, until a person acts.
    Failed,
}

/// One aspect of the state of a rollout or a replacement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RolloutCondition {
    /// What the condition is about.
    #[serde(rename = "type")]
    #[schemars(length(max = 316))]
    pub type_: String,

    /// Whether it holds.
    #[schemars(schema_with = "schema::condition_status")]
    pub status: Status,

    /// When anything in the condition last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Time>,

    /// When the status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,

    /// The cause, in one word.
    #[serde(default)]
    #[schemars(length(max = 1024))]
    pub reason: String,

    /// The cause, for people.
    #[serde(default)]
    #[schemars(length(max = 32768))]
    pub message: String,

    /// The generation that was judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Condition for RolloutCondition {
    fn fields(&self) -> Fields<'_> {
        let mut fields = Fields::new(&self.type_, self.status);
        (fields.reason, fields.message) = (&self.reason, &self.message);
        fields.last_update_time = self.last_update_time.as_ref().map(|time| time.0);
        fields.last_transition_time = self.last_transition_time.as_ref().map(|time| time.0);
        fields.observed_generation = self.observed_generation;
        fields
    }

    fn from_fields(fields: Fields<'_>) -> Self {
        Self {
            last_update_time: fields.last_update_time.map(Time),
            last_transition_time: fields.last_transition_time.map(Time),
            observed_generation: fields.observed_generation,
            type_: fields.type_.into(),
            status: fields.status,
            reason: fields.reason.into(),
            message: fields.message.into(),
        }
    }
}
