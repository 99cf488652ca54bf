use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PoolCondition;
use crate::schema;

/// Which pool to take a volume from, and the claim to hand it to.
#[derive(
    CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, bon::Builder,
)]
#[kube(
    group = "pvpool.puppet.com",
    version = "v1alpha1",
    kind = "Checkout",
    namespaced,
    status = "CheckoutStatus",
    derive = "PartialEq",
    category = "windlass",
    doc = "A Checkout takes one volume out of a Pool, and owns a claim that is bound to it.",
    validation = fixed_once_served("poolRef"),
    validation = fixed_once_served("claimName"),
    validation = fixed_once_served("accessModes"),
    validation = fixed_once_served("nodeSelector"),
    printcolumn(name = "Pool", type_ = "string", json_path = ".spec.poolRef.name"),
    printcolumn(name = "Claim", type_ = "string", json_path = ".status.volumeClaimRef.name"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Acquired\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Volume", type_ = "string", priority = 1, json_path = ".status.volumeName"),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = ".status.conditions[?(@.type==\"Acquired\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CheckoutSpec {
    /// The pool. Naming one needs the RBAC verb `use` on it.
    pub pool_ref: PoolRef,

    /// The name of the claim to create. Defaults to the Checkout's own name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(schema::DNS_SUBDOMAIN))]
    #[builder(into)]
    pub claim_name: Option<String>,

    /// The claim's access modes. They may allow no more writers than those of the pool's template.
    /// `ReadOnlyMany` alone is always allowed.
    #[serde(default = "read_write_once")]
    #[schemars(length(max = 4), extend("x-kubernetes-validations" = [{
        "rule": "!('ReadWriteOncePod' in self) || size(self) == 1",
        "message": "ReadWriteOncePod can't be combined with other modes",
    }]))]
    #[builder(default = read_write_once(), into)]
    pub access_modes: Vec<AccessMode>,

    /// Take only a volume that a node with all of these labels can mount.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::labels")]
    #[builder(default)]
    pub node_selector: BTreeMap<String, String>,

    /// Delete the Checkout, and so its claim, this long after it was acquired, or as soon after that
    /// as no pod uses the claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = i32::MAX), extend("format" = "int32"))]
    pub ttl_seconds: Option<u32>,
}

fn read_write_once() -> Vec<AccessMode> {
    vec![AccessMode::ReadWriteOnce]
}

fn fixed_once_served(field: &str) -> kube::core::Rule {
    let rule = format!(
        "!has(oldSelf.status) || !has(oldSelf.status.volumeName) || oldSelf.status.volumeName == '' || \
         (has(self.spec.{field}) ? has(oldSelf.spec.{field}) && self.spec.{field} == oldSelf.spec.{field} : \
         !has(oldSelf.spec.{field}))"
    );
    kube::core::Rule::new(rule)
        .message("is immutable while status.volumeName is set")
        .field_path(format!(".spec.{field}"))
}

/// Names a pool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PoolRef {
    /// The pool's name.
    #[schemars(length(min = 1, max = 253), pattern(schema::DNS_SUBDOMAIN))]
    pub name: String,

    /// The pool's namespace. Defaults to the Checkout's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(schema::DNS_LABEL))]
    pub namespace: Option<String>,
}

impl PoolRef {
    /// A pool in the Checkout's own namespace.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            namespace: None,
        }
    }

    /// The pool of that name in another namespace.
    #[must_use]
    pub fn within(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }
}

/// How a volume may be mounted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum AccessMode {
    /// For writing, by one node.
    ReadWriteOnce,
    /// For reading, by many nodes.
    ReadOnlyMany,
    /// For writing, by many nodes.
    ReadWriteMany,
    /// For writing, by one pod.
    ReadWriteOncePod,
}

impl AccessMode {
    /// The spelling on the wire.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::ReadWriteOnce => "ReadWriteOnce",
            Self::ReadOnlyMany => "ReadOnlyMany",
            Self::ReadWriteMany => "ReadWriteMany",
            Self::ReadWriteOncePod => "ReadWriteOncePod",
        }
    }
}

/// The volume that the Checkout holds, or what it waits for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = schema::unobserved_status()))]
#[non_exhaustive]
pub struct CheckoutStatus {
    /// The generation that this status is about, or -1 before the operator has seen the Checkout.
    #[serde(default = "schema::unobserved")]
    pub observed_generation: i64,

    /// The volume, from the start of its hand-over.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub volume_name: Option<String>,

    /// The claim, once it is bound and ready for use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_claim_ref: Option<ClaimRef>,

    /// Acquired, Ready, and Stalled while a person must act.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<PoolCondition>,
}

/// Names a claim in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ClaimRef {
    /// The claim's name.
    // pvpool stores `{}` while there is no claim.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253))]
    pub name: String,
}

impl ClaimRef {
    /// The claim of that name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into() }
    }
}

impl Checkout {
    /// The condition that is true while the claim is bound to a volume from the pool.
    pub const ACQUIRED: &str = "Acquired";

    /// The name of the claim, with the default applied.
    pub fn claim_name(&self) -> &str {
        or_else(
            self.spec.claim_name.as_deref(),
            self.metadata.name.as_deref(),
        )
    }

    /// The namespace of the pool, with the default applied.
    pub fn pool_namespace(&self) -> &str {
        or_else(
            self.spec.pool_ref.namespace.as_deref(),
            self.metadata.namespace.as_deref(),
        )
    }

    /// The access modes, with the default applied.
    pub fn access_modes(&self) -> &[AccessMode] {
        if self.spec.access_modes.is_empty() {
            &[AccessMode::ReadWriteOnce]
        } else {
            &self.spec.access_modes
        }
    }

    /// The conditions, which are none without a status.
    pub fn conditions(&self) -> &[PoolCondition] {
        self.status
            .as_ref()
            .map_or(&[], |status| &status.conditions)
    }
}

/// Go clients spell an absent string as an empty one.
fn or_else<'a>(value: Option<&'a str>, default: Option<&'a str>) -> &'a str {
    value
        .filter(|value| !value.is_empty())
        .or(default)
        .unwrap_or_default()
}
