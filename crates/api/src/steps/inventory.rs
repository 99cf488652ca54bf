//! The record of a step's many objects.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Objects of one kind in one namespace, which a step with `manifestsFrom` may have applied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ObjectGroup {
    /// Their group and version.
    #[serde(default)]
    pub api_version: String,

    /// Their kind.
    #[serde(default)]
    pub kind: String,

    /// Their namespace. It means nothing for a cluster-scoped kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,

    /// Their names, separated by slashes.
    // The server validates a list item by item on each write. No name can have a slash.
    #[serde(default)]
    names: String,

    /// Whether they stay when they are pruned or torn down.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep: bool,

    /// The fingerprint of which fields we manage in them. It is empty until one is applied.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fields_hash: String,
}

impl ObjectGroup {
    /// The names of the objects.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.split('/').filter(|name| !name.is_empty())
    }

    /// Adds an object.
    pub fn push(&mut self, name: &str) {
        if !self.names.is_empty() {
            self.names.push('/');
        }
        self.names.push_str(name);
    }

    /// Keeps the objects whose names pass the test, and returns whether any is left.
    pub fn retain(&mut self, mut test: impl FnMut(&str) -> bool) -> bool {
        let left: Vec<_> = self.names().filter(|name| test(name)).collect();
        self.names = left.join("/");
        !self.names.is_empty()
    }
}
