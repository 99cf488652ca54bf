use std::collections::BTreeMap;

use kube::{Resource, ResourceExt as _, runtime::watcher::Event};

/// What a watch has shown so far, sorted by namespace and name.
pub(crate) struct View<K> {
    pub(crate) objects: Vec<K>,
    listing: BTreeMap<(Option<String>, String), K>,
}

impl<K> Default for View<K> {
    fn default() -> Self {
        Self {
            objects: Vec::new(),
            listing: BTreeMap::new(),
        }
    }
}

impl<K: Resource> View<K> {
    /// Returns whether `objects` is now a state that the server had: not so halfway through a list.
    pub(crate) fn update(&mut self, event: Event<K>) -> bool {
        match event {
            Event::Init => {
                self.listing.clear();
                return false;
            }
            Event::InitApply(object) => {
                self.listing
                    .insert((object.namespace(), object.name_any()), object);
                return false;
            }
            Event::InitDone => {
                self.objects = std::mem::take(&mut self.listing).into_values().collect();
            }
            Event::Apply(object) => match self.position_of(&object) {
                Ok(index) => self.objects[index] = object,
                Err(index) => self.objects.insert(index, object),
            },
            Event::Delete(object) => {
                if let Ok(index) = self.position_of(&object) {
                    self.objects.remove(index);
                }
            }
        }
        true
    }

    pub(crate) fn replace(&mut self, objects: Vec<K>) {
        self.objects = objects;
        self.objects
            .sort_by_cached_key(|object| (object.namespace(), object.name_any()));
    }

    pub(crate) fn get(&self, namespace: Option<&str>, name: &str) -> Option<&K> {
        self.position(namespace, Some(name))
            .ok()
            .map(|index| &self.objects[index])
    }

    fn position_of(&self, object: &K) -> Result<usize, usize> {
        self.position(
            object.meta().namespace.as_deref(),
            object.meta().name.as_deref(),
        )
    }

    fn position(&self, namespace: Option<&str>, name: Option<&str>) -> Result<usize, usize> {
        self.objects
            .binary_search_by_key(&(namespace, name), |object| {
                (
                    object.meta().namespace.as_deref(),
                    object.meta().name.as_deref(),
                )
            })
    }
}
