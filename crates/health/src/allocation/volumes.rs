//! The CSI volumes of a pod, in a form that outlives it.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim, Pod, Volume},
    storage::v1::{CSINode, VolumeAttachment},
};
use serde::{Deserialize, Serialize};

/// The CSI volumes that a pod uses through claims.
///
/// Store this before evicting the pod, to know afterwards which volumes have yet to detach.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct AllocVolumes {
    /// The volumes, by their name in the pod's spec.
    pub csi_volumes: BTreeMap<String, CsiVolumeStub>,
}

/// What is worth remembering about one CSI volume.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct CsiVolumeStub {
    /// The name of the `PersistentVolume`.
    pub volume_id: String,
    /// The storage system's handle for the volume.
    pub volume_external_id: String,
    /// The name of the CSI driver.
    pub plugin_id: String,
    /// The storage system's name for the node. See [`AllocVolumes::with_node_ids`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_node_id: Option<String>,
    /// Where the first container that uses the volume sees it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mount_info: Option<MountInfo>,
}

/// Where a container sees a volume.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct MountInfo {
    /// The mount point or device path inside the container.
    pub path: String,
    /// Whether the volume is a raw block device.
    pub is_device: bool,
}

impl AllocVolumes {
    /// The names of the claims that a pod uses, those of generic ephemeral volumes included.
    pub fn claim_names(pod: &Pod) -> impl Iterator<Item = String> {
        crate::pod::volumes(pod).filter_map(|volume| claim_name(pod, volume))
    }

    /// Follows the pod's volumes through `claims` to `volumes`. Both may hold unrelated objects.
    ///
    /// Claims that are missing or unbound are left out, and so are volumes that aren't CSI.
    pub fn of<'a>(
        pod: &Pod,
        claims: impl IntoIterator<Item = &'a PersistentVolumeClaim>,
        volumes: impl IntoIterator<Item = &'a PersistentVolume>,
    ) -> Self {
        let bindings: BTreeMap<_, _> = claims
            .into_iter()
            .filter(|claim| claim.metadata.namespace == pod.metadata.namespace)
            .filter_map(|claim| {
                Some((
                    claim.metadata.name.as_ref()?,
                    claim.spec.as_ref()?.volume_name.as_ref()?,
                ))
            })
            .collect();
        let sources: BTreeMap<_, _> = volumes
            .into_iter()
            .filter_map(|volume| {
                Some((
                    volume.metadata.name.as_ref()?,
                    volume.spec.as_ref()?.csi.as_ref()?,
                ))
            })
            .collect();
        let stubs = crate::pod::volumes(pod).filter_map(|volume| {
            let volume_id = *bindings.get(&claim_name(pod, volume)?)?;
            let source = sources.get(volume_id)?;
            let stub = CsiVolumeStub {
                volume_id: volume_id.clone(),
                volume_external_id: source.volume_handle.clone(),
                plugin_id: source.driver.clone(),
                external_node_id: None,
                mount_info: mount_info(pod, &volume.name),
            };
            Some((volume.name.clone(), stub))
        });
        Self {
            csi_volumes: stubs.collect(),
        }
    }

    /// Fills in each driver's name for the node, from the `CSINode` of the pod's node.
    #[must_use]
    pub fn with_node_ids(mut self, node: &CSINode) -> Self {
        for stub in self.csi_volumes.values_mut() {
            let driver = node
                .spec
                .drivers
                .iter()
                .find(|driver| driver.name == stub.plugin_id);
            stub.external_node_id = driver.map(|driver| driver.node_id.clone());
        }
        self
    }
}

impl CsiVolumeStub {
    /// Whether `attachment` holds this volume on `node`. The volume has detached once none does.
    pub fn is_held_by(&self, attachment: &VolumeAttachment, node: &str) -> bool {
        attachment.spec.node_name == node
            && attachment.spec.source.persistent_volume_name.as_ref() == Some(&self.volume_id)
    }
}

fn claim_name(pod: &Pod, volume: &Volume) -> Option<String> {
    if volume.ephemeral.is_some() {
        return Some(format!("{}-{}", pod.metadata.name.as_ref()?, volume.name));
    }
    Some(volume.persistent_volume_claim.as_ref()?.claim_name.clone())
}

fn mount_info(pod: &Pod, volume: &str) -> Option<MountInfo> {
    let spec = pod.spec.as_ref()?;
    let mut containers = spec
        .containers
        .iter()
        .chain(spec.init_containers.iter().flatten());
    containers.find_map(|container| {
        if let Some(mount) = container
            .volume_mounts
            .iter()
            .flatten()
            .find(|mount| mount.name == volume)
        {
            return Some(MountInfo {
                path: mount.mount_path.clone(),
                is_device: false,
            });
        }
        let device = container
            .volume_devices
            .iter()
            .flatten()
            .find(|device| device.name == volume)?;
        Some(MountInfo {
            path: device.device_path.clone(),
            is_device: true,
        })
    })
}
