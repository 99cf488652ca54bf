//! What a rollout or a replacement needs to resume after a restore from backup.
//!
//! A restore keeps annotations, and drops the status, the UID and the owner references. So each object
//! keeps the gist of its status in an annotation. An object that has one, and no status of its own, was
//! restored. The annotation names its object, so a copy under another name starts afresh.

mod replacement;
mod rollout;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

pub(super) use self::{
    replacement::{Link, Membership, ReplacementCheckpoint},
    rollout::{RolloutCheckpoint, Selection, original_uid},
};
use crate::marks::CHECKPOINT;

/// How long a whole restore may take. After it, a missing node counts as deleted, and a missing
/// replacement needs a person.
pub(super) const PATIENCE: Duration = Duration::from_mins(10);

/// The server's limit on an object's annotations, less some room for those that others add later.
const MOST_ANNOTATION_BYTES: usize = 252 * 1024;

#[derive(Serialize, Deserialize)]
struct Named<T> {
    name: String,
    #[serde(flatten)]
    content: T,
}

fn read<T: DeserializeOwned>(object: &impl Resource) -> Option<T> {
    let named: Named<T> = serde_json::from_str(object.annotations().get(CHECKPOINT)?).ok()?;
    (named.name == object.name_any()).then_some(named.content)
}

/// Annotates a copy of an object, and returns whether there was room for that.
fn write(object: &mut impl Resource, content: &impl Serialize) -> bool {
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

/// That long after the object was restored.
pub(super) fn after_restore(object: &impl Resource, time: Duration) -> Timestamp {
    let created = object
        .creation_timestamp()
        .map_or(Timestamp::MIN, |created| created.0);
    created.checked_add(time).unwrap_or(Timestamp::MAX)
}
