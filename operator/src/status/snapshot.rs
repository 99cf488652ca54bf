//! The objects that were read, and the trees that they make. No I/O.

use std::collections::{BTreeMap, HashSet};

use kube::{ResourceExt, api::DynamicObject};
use serde::de::DeserializeOwned;
use windlass_runtime::Key;

use super::{
    pools, rollouts,
    source::Query,
    steps,
    tree::{State, Tree},
};
use crate::kind::Kind;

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
        let uid = owner.uid().unwrap_or_default();
        self.all(topic).filter(move |object| {
            let mut owners = object.owner_references().iter();
            owners.any(|owner| owner.uid == uid && owner.controller == Some(true))
        })
    }

    /// What the query asks for. An object that is shown within another isn't repeated.
    pub(super) fn trees(&self, query: &Query) -> Vec<Tree> {
        let (mut trees, mut shown) = (Vec::new(), HashSet::new());
        for kind in Kind::ALL.into_iter().filter(|kind| query.asks_for(*kind)) {
            for object in self.all(kind) {
                let namespaces = query
                    .namespace
                    .as_ref()
                    .zip(object.metadata.namespace.as_ref());
                if namespaces.is_none_or(|(asked, own)| asked == own)
                    && !shown.contains(&object.uid())
                {
                    let tree = self.tree(kind, object);
                    tree.note_uids(&mut shown);
                    trees.push(tree);
                }
            }
        }
        trees
    }

    pub(super) fn tree(&self, kind: Kind, object: &DynamicObject) -> Tree {
        let tree = match kind {
            Kind::Pool => decode(object).map(|pool| pools::pool(&pool, self)),
            Kind::Checkout => decode(object).map(|checkout| pools::checkout(&checkout)),
            Kind::Namespace => decode(object).map(|namespace| steps::namespace(&namespace)),
            Kind::Task => decode(object).map(|task| steps::task(&task, self)),
            Kind::Tasklet => decode(object).map(|tasklet| steps::tasklet(&tasklet)),
            Kind::NodeRollout => decode(object).map(|rollout| rollouts::rollout(&rollout, self)),
            Kind::NodeReplacement => {
                decode(object).map(|replacement| rollouts::replacement(&replacement))
            }
        };
        tree.unwrap_or_else(|error| {
            Tree::object(&kind.resource().kind, &object.metadata, State::Unknown).message(format!(
                "doesn't decode, so the operator ignores it: {}",
                windlass_runtime::describe(&error)
            ))
        })
    }
}

pub(super) fn decode<K: DeserializeOwned>(object: &DynamicObject) -> serde_json::Result<K> {
    serde_json::from_value(serde_json::to_value(object)?)
}
