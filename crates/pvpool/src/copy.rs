//! Creates the read-only copy of a reserved volume, and deletes the original.

use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{ObjectReference, PersistentVolume},
    storage::v1::VolumeAttachment,
};
use kube::{
    Api, ResourceExt,
    api::{ListParams, ObjectMeta, PropagationPolicy},
};
use windlass_api::pvpool::AccessMode;
use windlass_conditions::shorten;
use windlass_health::meta;
use windlass_runtime::{ErrorExt, Key};

use crate::{
    error::Error,
    handover,
    inventory::{self, Inventory},
    marks,
    read_only::RETAIN,
    read_only::copy_name,
    read_only::recipient,
};

/// Begins the finalizer that a volume gets before its first attachment, and keeps from then on.
const ATTACHER: &str = "external-attacher/";

impl Inventory {
    /// If the volume is reserved for a read-only checkout, creates its copy and deletes it.
    ///
    /// A loop of your own must call this for every volume that changes.
    ///
    /// # Errors
    /// If a request fails, the volume is still attached, or a foreign volume has the copy's name.
    /// Call it again later.
    pub async fn finish_read_only_copy(&self, original: &PersistentVolume) -> Result<(), Error> {
        let is_ours = |claim: &ObjectReference| {
            (self.claims.namespaces()).contains(claim.namespace.as_deref().unwrap_or_default())
        };
        let Some(recipient) = recipient(original).filter(is_ours) else {
            return Ok(());
        };
        // The original can linger, as while it is detached, and so outlive its copy and the disk.
        if marks::get(original, marks::COPIED).is_none()
            && let Err(error) = self.create_copy(original, recipient).await
        {
            let lasting_cause = match &error {
                Error::Request(source) => source.is_refusal().then(|| source.describe()),
                Error::StillAttached(_) => None,
                other => Some(other.to_string()),
            };
            // For the Checkout's status. Only once: the write wakes us, so with a text that differs
            // each time we would never back off.
            if let Some(cause) = lasting_cause
                && marks::get(original, marks::COPY_BLOCKED).is_none()
            {
                let note =
                    |volume: &mut _| marks::set(volume, marks::COPY_BLOCKED, shorten(&cause, 2048));
                self.volumes.patch(original, note).await?;
            }
            return Err(error);
        }
        let retire = |volume: &mut PersistentVolume| {
            marks::set(volume, marks::COPIED, "true");
            // Retained again, in case someone changed it: with any other policy this deletes the disk.
            volume
                .spec
                .get_or_insert_default()
                .persistent_volume_reclaim_policy = Some(RETAIN.into());
        };
        if let Some(retired) = self.volumes.patch(original, retire).await?
            && !meta::is_terminating(&*retired)
        {
            self.volumes
                .delete(&retired, PropagationPolicy::Background)
                .await?;
        }
        Ok(())
    }

    async fn create_copy(
        &self,
        original: &PersistentVolume,
        recipient: ObjectReference,
    ) -> Result<(), Error> {
        let key = Key::cluster(copy_name(original));
        self.volumes.settle(None).await?;
        let copied = if let Some(copied) = self.volumes.get(&key) {
            copied
        } else if let Some(attachment) = self.attachment_of(original).await? {
            return Err(Error::StillAttached(attachment.spec.node_name.clone()));
        } else {
            let copy = copy(original, recipient.clone());
            self.volumes.create(&key, &copy).await?
        };
        if !handover::claim_ref(&copied).is_some_and(|holder| handover::covers(&recipient, holder))
        {
            return Err(Error::CopyNameTaken(key.name));
        }
        Ok(())
    }

    async fn attachment_of(
        &self,
        volume: &PersistentVolume,
    ) -> kube::Result<Option<Arc<VolumeAttachment>>> {
        let name = volume.name_any();
        let known = self.attachments_by_volume.get(&name).pop();
        let was_attached = (volume.finalizers().iter()).any(|f| f.starts_with(ATTACHER));
        if known.is_some() || !was_attached {
            return Ok(known);
        }
        // The cache may not have seen it yet.
        let is_its =
            |attachment: &VolumeAttachment| inventory::attached_volume(attachment) == Some(&name);
        let live = inventory::find(
            &Api::all(self.client.clone()),
            ListParams::default(),
            is_its,
        )
        .await?;
        Ok(live.map(Arc::new))
    }
}

fn copy(original: &PersistentVolume, recipient: ObjectReference) -> PersistentVolume {
    let mut annotations = original.annotations().clone();
    let policy = annotations.remove(marks::RECLAIM_POLICY);
    annotations.remove(marks::COPY_FOR);
    annotations.remove(marks::RESERVED_AS);
    annotations.remove(marks::COPY_BLOCKED);
    annotations.remove(marks::BOUND_BY_CONTROLLER);

    let mut spec = original.spec.clone().unwrap_or_default();
    spec.access_modes = Some(vec![AccessMode::ReadOnlyMany.as_str().into()]);
    spec.claim_ref = Some(recipient);
    spec.persistent_volume_reclaim_policy = policy;
    if let Some(csi) = &mut spec.csi {
        csi.read_only = Some(true);
    }
    let metadata = ObjectMeta {
        name: Some(copy_name(original)),
        labels: original.metadata.labels.clone(),
        annotations: Some(annotations),
        ..ObjectMeta::default()
    };
    PersistentVolume {
        metadata,
        spec: Some(spec),
        status: None,
    }
}
