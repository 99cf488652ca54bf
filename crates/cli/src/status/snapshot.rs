//! The objects that were read. No I/O.

use std::collections::BTreeMap;

use kube::{ResourceExt, api::DynamicObject};
use serde::de::DeserializeOwned;
use windlass_health::meta::controls;
use windlass_manifests::Kind;
use windlass_runtime::Key;

/// One list of the server.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    Ours(Kind),
    Claims,
}

impl From<Kind> for Topic {
    fn from(kind: Kind) -> Self {
        Self::Ours(kind)
    }
}

/// Objects stay untyped until they are shown, so that one that doesn't decode harms only itself.
#[derive(Default)]
pub(super) struct Snapshot(BTreeMap<Topic, BTreeMap<Key, DynamicObject>>);

impl Snapshot {
    pub(super) fn replace(&mut self, topic: Topic, objects: Vec<DynamicObject>) {
        let keyed = objects.into_iter().map(|object| (Key::of(&object), object));
        self.0.insert(topic, keyed.collect());
    }

    pub(super) fn set(&mut self, topic: Topic, object: DynamicObject) {
        self.0
            .entry(topic)
            .or_default()
            .insert(Key::of(&object), object);
    }

    pub(super) fn remove(&mut self, topic: Topic, object: &DynamicObject) {
        self.0.entry(topic).or_default().remove(&Key::of(object));
    }

    pub(super) fn all(&self, topic: impl Into<Topic>) -> impl Iterator<Item = &DynamicObject> {
        self.0
            .get(&topic.into())
            .into_iter()
            .flat_map(BTreeMap::values)
    }

    pub(super) fn get(&self, kind: Kind, key: &Key) -> Option<&DynamicObject> {
        self.0.get(&kind.into())?.get(key)
    }

    /// The objects of that list whose controller is `owner`.
    pub(super) fn owned_by(
        &self,
        topic: impl Into<Topic>,
        owner: &impl ResourceExt,
    ) -> impl Iterator<Item = &DynamicObject> {
        self.all(topic)
            .filter(move |object| controls(owner, *object))
    }
}

pub(super) fn decode<K: DeserializeOwned>(object: &DynamicObject) -> serde_json::Result<K> {
    serde_json::from_value(serde_json::to_value(object)?)
}
