//! Steps that run once for each revision.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// When a hook runs, and what becomes of its objects.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, bon::Builder,
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Hook {
    /// Install runs it only until the first revision has succeeded, and Upgrade only after that.
    // The server refuses a null in a nullable enum, but drops one in any other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Occasion")]
    pub only_on: Option<Occasion>,

    /// With true, its objects and Jobs are deleted once the revision has succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clean_up: Option<bool>,
}

/// What a new revision is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Occasion {
    /// No revision has succeeded yet.
    Install,
    /// An earlier revision has succeeded.
    Upgrade,
}
