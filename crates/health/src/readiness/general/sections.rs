//! Walks the maps in a status.

use serde_json::Value;

use super::words::Words;
use crate::readiness::object::Object;

/// How far below `status` the rules look.
const DEPTH: usize = 3;

/// Bounds the work on a status that lists thousands of objects.
const MOST: usize = 1000;

/// Fields about the past or about what is wanted, and those that others read.
const NOT_NOW: &str = "attempts conditions desired events expected history initial log logs \
    previous recent requested spec target template";

/// The status itself, or a map within it.
pub(super) struct Section<'a> {
    /// Such as `status.racks[0]`.
    pub(super) path: String,
    pub(super) depth: usize,
    pub(super) json: &'a Value,
}

impl<'a> Section<'a> {
    /// The status and the maps within it, outermost first.
    pub(super) fn all(object: Object<'a>) -> Vec<Self> {
        let mut sections = vec![Self {
            path: "status".into(),
            depth: 0,
            json: object.status,
        }];
        let mut next = 0;
        while let Some(section) = sections.get(next).filter(|section| section.depth < DEPTH) {
            let inner = section.inner();
            sections.extend(inner.into_iter().take(MOST - sections.len()));
            next += 1;
        }
        sections
    }

    /// Its fields that describe the present.
    pub(super) fn fields(&self) -> impl Iterator<Item = (&'a str, &'a Value)> + use<'a> {
        (self.json.as_object().into_iter().flatten())
            .map(|(key, value)| (key.as_str(), value))
            .filter(|(key, _)| !Words::of(key).has(NOT_NOW))
    }

    fn inner(&self) -> Vec<Self> {
        let mut inner = Vec::new();
        for (key, value) in self.fields() {
            let entries = value.as_array().into_iter().flatten().enumerate();
            let entries = entries.map(|(index, entry)| (Some(index), entry));
            for (index, json) in entries
                .chain([(None, value)])
                .filter(|(_, json)| json.is_object())
            {
                let index = index.map(|index| format!("[{index}]")).unwrap_or_default();
                // Bounded, since a long key would otherwise be copied for each entry below it.
                let path = format!("{}.{key:.64}{index}", self.path);
                inner.push(Self {
                    path,
                    depth: self.depth + 1,
                    json,
                });
            }
        }
        inner
    }
}
