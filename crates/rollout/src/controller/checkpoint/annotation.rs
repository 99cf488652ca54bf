//! Stores a checkpoint in an annotation.

use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::marks::CHECKPOINT;

/// The server's limit on an object's annotations, less some room for those that others add later.
const MOST_ANNOTATION_BYTES: usize = 252 * 1024;

#[derive(Serialize, Deserialize)]
struct Named<T> {
    name: String,
    #[serde(flatten)]
    content: T,
}

pub(super) fn read<T: DeserializeOwned>(object: &impl Resource) -> Option<T> {
    let named: Named<T> = serde_json::from_str(object.annotations().get(CHECKPOINT)?).ok()?;
    (named.name == object.name_any()).then_some(named.content)
}

/// Annotates a copy of an object, and returns whether there was room for that.
pub(super) fn write(object: &mut impl Resource, content: &impl Serialize) -> bool {
    let name = object.name_any();
    let text = json!(Named { name, content }).to_string();
    let others = object
        .annotations()
        .iter()
        .filter(|(key, _)| *key != CHECKPOINT);
    let used: usize = others.map(|(key, value)| key.len() + value.len()).sum();
    let fits = used + text.len() <= MOST_ANNOTATION_BYTES;
    if fits {
        object.annotations_mut().insert(CHECKPOINT.into(), text);
    }
    fits
}
