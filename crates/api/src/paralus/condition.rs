use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_conditions::{Condition, Fields, Status};

/// The state of a stage, or a standard condition such as Ready.
// A stage's has only a type, a status, a reason and an update time, as in Paralus.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StageCondition {
    /// What the condition is about.
    #[serde(rename = "type")]
    #[schemars(length(max = 316))]
    pub type_: String,

    /// How far a stage has come, or whether a standard condition holds.
    #[schemars(with = "String", extend("enum" = ["Pending", "InProgress", "Configured", "Complete", "Failed", "True", "False", "Unknown"]))]
    pub status: Status,

    /// The cause: in words for a stage, and in one word for a standard condition.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 32768))]
    pub reason: String,

    /// When a stage's condition last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Time>,

    /// A standard condition's cause, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32768))]
    pub message: Option<String>,

    /// When a standard condition's status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,

    /// The generation that a standard condition is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Condition for StageCondition {
    fn fields(&self) -> Fields<'_> {
        let mut fields = Fields::new(&self.type_, self.status);
        fields.reason = &self.reason;
        fields.message = self.message.as_deref().unwrap_or_default();
        fields.last_update_time = self.last_update_time.as_ref().map(|time| time.0);
        fields.last_transition_time = self.last_transition_time.as_ref().map(|time| time.0);
        fields.observed_generation = self.observed_generation;
        fields
    }

    fn from_fields(fields: Fields<'_>) -> Self {
        let is_stage = matches!(fields.status, Status::Stage(_));
        Self {
            type_: fields.type_.into(),
            status: fields.status,
            reason: fields.reason.into(),
            last_update_time: fields.last_update_time.filter(|_| is_stage).map(Time),
            message: (!is_stage).then(|| fields.message.into()),
            last_transition_time: fields.last_transition_time.filter(|_| !is_stage).map(Time),
            observed_generation: fields.observed_generation.filter(|_| !is_stage),
        }
    }
}
