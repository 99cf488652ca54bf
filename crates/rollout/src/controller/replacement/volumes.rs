//! The volumes that must detach from a drained node.

use std::collections::BTreeSet;

use k8s_openapi::api::{
    core::v1::{Pod, Volume},
    storage::v1::VolumeAttachment,
};
use windlass_health::{allocation::AllocVolumes, pod::volumes};
use windlass_runtime::Key;

use crate::{
    controller::inventory::Inventory,
    objects::{borrowed, inline_disk_id},
};

/// The pod's volumes, of any type: an in-tree one gets a `VolumeAttachment` too once CSI serves it.
pub(super) fn of(inventory: &Inventory, pod: &Pod) -> Vec<String> {
    let bound = AllocVolumes::claim_names(pod).filter_map(|name| {
        let claim = inventory.claims.get(&Key::beside(pod, name))?;
        claim.spec.as_ref()?.volume_name.clone()
    });
    bound.chain(volumes(pod).filter_map(inline_disk)).collect()
}

/// The evicted pods' volumes that the node still has, apart from those of a pod that stays.
pub(super) fn still_attached(
    inventory: &Inventory,
    evicted: &[String],
    node: &str,
    pods: &[&Pod],
) -> BTreeSet<String> {
    let in_use: BTreeSet<_> = pods.iter().flat_map(|pod| of(inventory, pod)).collect();
    borrowed(&inventory.attachments_by_node.get(node))
        .into_iter()
        .filter_map(attached_volume)
        .filter(|volume| evicted.contains(volume) && !in_use.contains(volume))
        .collect()
}

fn attached_volume(attachment: &VolumeAttachment) -> Option<String> {
    let source = &attachment.spec.source;
    let inline = || {
        Some(disk(
            &source
                .inline_volume_spec
                .as_ref()?
                .csi
                .as_ref()?
                .volume_handle,
        ))
    };
    source.persistent_volume_name.clone().or_else(inline)
}

/// An in-tree disk that the pod names itself, without a claim.
fn inline_disk(volume: &Volume) -> Option<String> {
    inline_disk_id(volume).map(|id| disk(id))
}

/// The translation to a CSI handle changes the path before a disk's name, and keeps the name.
fn disk(id: &str) -> String {
    format!("disk/{}", id.rsplit('/').next().unwrap_or(id))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn an_inline_disk_is_recognised_in_its_attachment() {
        let azure = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/data";
        for (volume, handle) in [
            (
                json!({ "awsElasticBlockStore": { "volumeID": "aws://eu-west-1a/vol-0a1" } }),
                "vol-0a1",
            ),
            (
                json!({ "gcePersistentDisk": { "pdName": "data" } }),
                "projects/UNSPECIFIED/zones/UNSPECIFIED/disks/data",
            ),
            (
                json!({ "azureDisk": { "diskName": "data", "diskURI": azure } }),
                azure,
            ),
            (json!({ "cinder": { "volumeID": "7c1f" } }), "7c1f"),
        ] {
            let attached = |handle: &str| {
                let source = json!({ "inlineVolumeSpec": { "csi": { "volumeHandle": handle } } });
                attached_volume(&from_value(json!({ "spec": { "source": source } })).unwrap())
                    .unwrap()
            };
            let name = inline_disk(&from_value(volume).unwrap()).unwrap();
            assert_eq!(name, attached(handle));
            assert_ne!(name, attached("another"));
        }
    }
}
