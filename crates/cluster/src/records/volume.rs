//! Claims, volumes and attachments.

use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim},
    storage::v1::VolumeAttachment,
};

use super::{Shared, selector::NodeAffinity};
use crate::{Quantity, QuantityError};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClaimRecord {
    /// Set once the claim is bound.
    pub(crate) volume: Option<Arc<str>>,
    pub(crate) single_pod: bool,
}

impl ClaimRecord {
    pub(crate) fn of(claim: &PersistentVolumeClaim) -> Self {
        let spec = claim.spec.as_ref();
        let bound = claim
            .status
            .as_ref()
            .is_some_and(|status| status.phase.as_deref() == Some("Bound"));
        let mut modes = spec
            .iter()
            .flat_map(|spec| spec.access_modes.iter().flatten());
        Self {
            volume: spec
                .and_then(|spec| spec.volume_name.as_deref())
                .filter(|_| bound)
                .map(Arc::from),
            single_pod: modes.any(|mode| mode == "ReadWriteOncePod"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct VolumeRecord {
    pub(crate) capacity: Quantity,
    pub(crate) affinity: Option<NodeAffinity>,
    /// The volume gives its zone in the old way, by labels alone.
    pub(crate) zoned_by_labels: bool,
}

impl VolumeRecord {
    pub(crate) fn of(volume: &PersistentVolume) -> Result<Self, QuantityError> {
        let spec = volume.spec.as_ref();
        let capacity = spec.and_then(|spec| spec.capacity.as_ref()?.get("storage"));
        let affinity = NodeAffinity::of_volume(volume);
        let zoned = volume.metadata.labels.iter().flatten().any(|(key, _)| {
            key.starts_with("topology.kubernetes.io/")
                || key.starts_with("failure-domain.beta.kubernetes.io/")
        });
        Ok(Self {
            capacity: capacity
                .map(Quantity::amount)
                .transpose()?
                .unwrap_or_default(),
            zoned_by_labels: zoned && affinity.is_none(),
            affinity,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AttachmentRecord {
    pub(crate) volume: Option<Arc<str>>,
    pub(crate) node: Arc<str>,
}

impl AttachmentRecord {
    pub(crate) fn of(attachment: &VolumeAttachment, shared: &mut Shared) -> Self {
        Self {
            volume: attachment
                .spec
                .source
                .persistent_volume_name
                .as_deref()
                .map(Arc::from),
            node: shared.strings.share(attachment.spec.node_name.as_str()),
        }
    }
}
