//! The schema of the lists of steps.

use schemars::{JsonSchema, Schema, SchemaGenerator};

use crate::steps::{MAX_STEPS, Step};

/// A list of steps. Being keyed by name is what refuses duplicates.
pub(super) fn stage(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = Vec::<Step>::json_schema(generator);
    schema.insert("maxItems".into(), MAX_STEPS.into());
    schema.insert("x-kubernetes-list-type".into(), "map".into());
    schema.insert("x-kubernetes-list-map-keys".into(), vec!["name"].into());
    schema
}

/// The rule that these lists, each given as a path below `self`, hold at most [`MAX_STEPS`] in all.
pub(super) fn step_limit(lists: &[&str]) -> serde_json::Value {
    let size = |path: &&str| format!("size(self.?{}.orValue([]))", path.replace('.', ".?"));
    let sum = lists.iter().map(size).collect::<Vec<_>>().join(" + ");
    serde_json::json!([{ "rule": format!("{sum} <= {MAX_STEPS}"), "message": format!("may have at most {MAX_STEPS} steps in all") }])
}
