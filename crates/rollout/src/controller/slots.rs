//! The one object through which every node's start must pass.
//!
//! A slot is granted for one version of a replacement, and the start is a compare-and-swap on that
//! version. So a grant is void once its replacement has changed in any other way, and a leader that
//! was replaced can't use it later.

use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass_api::navarchos::NodeReplacement;
use windlass_health::meta::uid;

use crate::marks::{SLOTS, SLOTS_LEASE};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Slot {
    pub(super) node: String,
    pub(super) replacement: String,
    pub(super) uid: String,
    pub(super) version: String,
}

impl Slot {
    pub(super) fn for_version_of(replacement: &NodeReplacement) -> Self {
        Self {
            node: replacement.spec.node_name.clone(),
            replacement: replacement.name_any(),
            uid: uid(replacement).to_owned(),
            version: replacement.resource_version().unwrap_or_default(),
        }
    }
}

/// One version of the record.
pub(super) struct Slots {
    pub(super) taken: Vec<Slot>,
    pub(super) version: Option<String>,
}

impl Slots {
    pub(super) async fn read(leases: &Api<Lease>) -> kube::Result<Self> {
        let lease = leases.get_opt(SLOTS_LEASE).await?;
        let record = lease
            .as_ref()
            .and_then(|lease| lease.annotations().get(SLOTS));
        Ok(Self {
            // A record that is lost or damaged is rebuilt from the replacements in progress.
            taken: record
                .and_then(|record| serde_json::from_str(record).ok())
                .unwrap_or_default(),
            version: lease.and_then(|lease| lease.metadata.resource_version),
        })
    }

    /// Replaces exactly this version of the record, if `taken` differs from it. Returns its version then.
    pub(super) async fn swap(
        self,
        leases: &Api<Lease>,
        taken: &[Slot],
    ) -> kube::Result<Option<String>> {
        if taken == self.taken {
            return Ok(self.version);
        }
        let metadata = ObjectMeta {
            name: Some(SLOTS_LEASE.into()),
            resource_version: Some(self.version.clone().unwrap_or_else(|| "1".into())),
            annotations: Some([(SLOTS.into(), json!(taken).to_string())].into()),
            ..ObjectMeta::default()
        };
        let lease = Lease {
            metadata,
            ..Lease::default()
        };
        let (params, patch) = match self.version {
            Some(_) => (PatchParams::default(), Patch::Merge(lease)),
            // With a version that nothing has, an apply only creates. Unlike a POST, it names the
            // Lease to the authorizer, so we need no right on any other.
            None => (PatchParams::apply("windlass"), Patch::Apply(lease)),
        };
        let written = leases.patch(SLOTS_LEASE, &params, &patch).await?;
        Ok(written.metadata.resource_version)
    }
}
