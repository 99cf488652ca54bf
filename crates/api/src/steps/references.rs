//! The objects that a step reads, and never writes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema;

/// Names an object to wait for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, bon::Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct WaitFor {
    /// Its group and version.
    #[schemars(length(min = 1, max = 317))]
    pub api_version: String,

    /// Its kind.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,

    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,

    /// Its namespace. Defaults to the resource's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(schema::DNS_LABEL))]
    pub namespace: Option<String>,
}

/// A Secret or a ConfigMap with manifests.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.secretRef) != has(self.configMapRef)",
    "message": "give either secretRef or configMapRef",
}]))]
#[non_exhaustive]
pub struct ManifestSource {
    /// A Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SourceName>,

    /// A ConfigMap.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_ref: Option<SourceName>,
}

/// Names an object in the resource's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SourceName {
    /// Its name.
    #[schemars(length(min = 1, max = 253), pattern(schema::DNS_SUBDOMAIN))]
    pub name: String,
}

impl ManifestSource {
    /// The Secret of that name.
    pub fn secret(name: impl Into<String>) -> Self {
        Self {
            secret_ref: Some(SourceName { name: name.into() }),
            config_map_ref: None,
        }
    }

    /// The ConfigMap of that name.
    pub fn config_map(name: impl Into<String>) -> Self {
        Self {
            secret_ref: None,
            config_map_ref: Some(SourceName { name: name.into() }),
        }
    }
}
