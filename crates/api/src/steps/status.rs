//! The status of a resource of your own that has steps.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use windlass_conditions::StandardStatus;

use super::record::Progress;

/// A status that keeps the [`Progress`] of steps. [`RunStatus`] is one that is ready to use.
pub trait HasProgress: StandardStatus {
    /// The field that keeps it.
    fn progress_mut(&mut self) -> &mut Progress;
}

/// How far the steps have come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// Without this, Helm takes a resource that nobody has reconciled for ready.
#[schemars(extend("default" = { "observedGeneration": -1 }))]
#[non_exhaustive]
pub struct RunStatus {
    /// The generation that this status is about.
    pub observed_generation: Option<i64>,
    /// Ready, and Stalled while a person must act.
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// The record of the steps, from which they resume after a restart.
    #[serde(default)]
    pub progress: Progress,
}

impl StandardStatus for RunStatus {
    type Condition = Condition;

    fn conditions_mut(&mut self) -> &mut Vec<Condition> {
        &mut self.conditions
    }

    fn set_observed_generation(&mut self, generation: i64) {
        self.observed_generation = Some(generation);
    }
}

impl HasProgress for RunStatus {
    fn progress_mut(&mut self) -> &mut Progress {
        &mut self.progress
    }
}
