//! The rules of external-attacher.

use std::sync::Arc;

use k8s_openapi::api::{core::v1::PersistentVolume, storage::v1::VolumeAttachment};
use kube::{
    ResourceExt as _,
    api::{Patch, PatchParams},
};
use serde_json::json;
use windlass_health::meta::has_finalizer;

use super::{
    driver::{DiskState, SimulatedCsi},
    finalizer::set_finalizer,
};
use crate::sim::{
    feed::{Feed, changed},
    world::World,
};

pub(super) const FINALIZER: &str = "external-attacher/sim-csi-windlass-dev";

pub(super) fn is_attached(world: &World, volume: &str) -> bool {
    let attachments = world.attachments.borrow();
    attachments
        .objects
        .iter()
        .any(|attachment| attachment.spec.source.persistent_volume_name.as_deref() == Some(volume))
}

/// Carries out one attachment that the attach-detach controller asked for, and then its end.
pub(in crate::sim) async fn attach(world: Arc<World>, mut feed: Feed<VolumeAttachment>) {
    if feed.latest().spec.attacher != SimulatedCsi::DRIVER {
        return;
    }
    loop {
        let mut holds = world.csi.holds.subscribe();
        let mut disks = world.csi.disks.subscribe();
        let mut volumes = world.volumes.subscribe();
        let outcome = sync(&world, &feed.latest()).await;
        let other = async {
            tokio::select! {
                () = changed(&mut holds) => {}
                () = changed(&mut disks) => {}
                () = changed(&mut volumes) => {}
            }
        };
        if !feed.next(outcome, other).await {
            return;
        }
    }
}

async fn sync(world: &World, attachment: &VolumeAttachment) -> kube::Result<()> {
    let attachments = world.all();
    let name = attachment
        .spec
        .source
        .persistent_volume_name
        .as_deref()
        .unwrap_or_default();
    let volume: Option<PersistentVolume> = world.volumes.borrow().get(None, name).cloned();
    let handle = volume
        .as_ref()
        .and_then(SimulatedCsi::handle_of)
        .unwrap_or_default();
    if attachment.metadata.deletion_timestamp.is_some() {
        let held = world.csi.holds.borrow().iter().any(|held| held == handle);
        return if held {
            Ok(())
        } else {
            set_finalizer(&attachments, attachment, FINALIZER, false).await
        };
    }
    let status = attachment.status.clone().unwrap_or_default();
    let Some(volume) = volume.as_ref().filter(|_| !status.attached) else {
        return Ok(());
    };
    if !has_finalizer(attachment, FINALIZER) {
        return set_finalizer(&attachments, attachment, FINALIZER, true).await;
    }
    let refusal = if volume.metadata.deletion_timestamp.is_some() {
        Some(format!("volume {name} is being deleted"))
    } else {
        (world.csi.disk(handle) != Some(DiskState::Exists))
            .then(|| format!("disk {handle} does not exist"))
    };
    if refusal.is_none() {
        set_finalizer(&world.all(), volume, FINALIZER, true).await?;
    } else if status.attach_error.and_then(|error| error.message) == refusal {
        return Ok(());
    }
    let patch = json!({
        "metadata": {"resourceVersion": attachment.resource_version()},
        "status": {"attached": refusal.is_none(), "attachError": refusal.map(|message| json!({"message": message}))},
    });
    attachments
        .patch_status(
            &attachment.name_any(),
            &PatchParams::default(),
            &Patch::Merge(patch),
        )
        .await
        .map(drop)
}
