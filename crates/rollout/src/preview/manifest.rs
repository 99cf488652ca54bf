//! Reads a rollout that no API server has checked.

use serde::Deserialize;
use serde_json::{Value, json};
use windlass_api::{navarchos::NodeRolloutSpec, without_empty_values};

use super::Error;

/// The spec of the one `NodeRollout` among the documents of a file.
///
/// # Errors
/// If there is none or several, or it is malformed. A misspelt field is an error, since the
/// preview would otherwise be of another rollout than the one that was meant.
pub fn read_spec(documents: &[Value]) -> Result<NodeRolloutSpec, Error> {
    let rollouts: Vec<_> = documents
        .iter()
        .filter(|document| document["kind"] == "NodeRollout")
        .collect();
    let [rollout] = rollouts[..] else {
        return Err(Error::Manifest(format!(
            "expected one NodeRollout, and found {}",
            rollouts.len()
        )));
    };
    let spec = NodeRolloutSpec::deserialize(&rollout["spec"]).map_err(Error::Malformed)?;
    match unknown_field(&without_empty_values(rollout["spec"].clone()), &json!(spec)) {
        Some(path) => Err(Error::Manifest(format!("unknown field spec{path}"))),
        None => Ok(spec),
    }
}

fn unknown_field(given: &Value, understood: &Value) -> Option<String> {
    match given {
        Value::Object(fields) => fields.iter().find_map(|(key, value)| {
            let rest = understood
                .get(key)
                .map_or(Some(String::new()), |known| unknown_field(value, known))?;
            Some(format!(".{key}{rest}"))
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            Some(format!(
                "[{index}]{}",
                unknown_field(item, understood.get(index)?)?
            ))
        }),
        _ => None,
    }
}
