//! Whether a pod's volumes are there, and which of them its node must report as in use.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt as _;
use sha2::{Digest as _, Sha256};

use crate::{SimulatedCsi, crypto::hex, sim::World};

/// A pod's hold on its CSI volumes. While it lasts, the attach-detach controller won't detach them.
pub(super) struct Mounts<'a> {
    world: &'a World,
    node: String,
    uid: String,
}

impl<'a> Mounts<'a> {
    pub(super) fn new(world: &'a World, node: &str, pod: &Pod) -> Self {
        Self {
            world,
            node: node.to_owned(),
            uid: pod.uid().unwrap_or_default(),
        }
    }

    /// Returns whether every claim is bound, and every simulated disk attached.
    pub(super) fn acquire(&self, pod: &Pod) -> bool {
        let Some(handles) = self.handles(pod) else {
            return false;
        };
        if !handles.is_empty() {
            let driver = SimulatedCsi::DRIVER;
            let names: Vec<_> = handles
                .iter()
                .map(|handle| format!("kubernetes.io/csi/{driver}^{handle}"))
                .collect();
            self.world
                .mounts
                .send_if_modified(|mounts| mounts.insert(self.key(), names.clone()) != Some(names));
        }
        handles.iter().all(|handle| self.is_attached(handle))
    }

    pub(super) fn release(&self) {
        self.world
            .mounts
            .send_if_modified(|mounts| mounts.remove(&self.key()).is_some());
    }

    fn key(&self) -> (String, String) {
        (self.node.clone(), self.uid.clone())
    }

    /// The simulated disks behind the pod's claims, or `None` while one of them is not bound.
    fn handles(&self, pod: &Pod) -> Option<Vec<String>> {
        let (claims, volumes) = (self.world.claims.borrow(), self.world.volumes.borrow());
        let mut handles = Vec::new();
        for volume in pod.spec.as_ref()?.volumes.iter().flatten() {
            let name = match (&volume.persistent_volume_claim, &volume.ephemeral) {
                (Some(source), _) => source.claim_name.clone(),
                (None, Some(_)) => format!("{}-{}", pod.name_any(), volume.name),
                (None, None) => continue,
            };
            let claim = claims.get(pod.metadata.namespace.as_deref(), &name)?;
            if claim.status.as_ref()?.phase.as_deref()? != "Bound"
                || claim.metadata.deletion_timestamp.is_some()
            {
                return None;
            }
            let volume = volumes.get(None, claim.spec.as_ref()?.volume_name.as_deref()?)?;
            if volume.spec.as_ref()?.claim_ref.as_ref()?.uid != claim.metadata.uid {
                return None;
            }
            handles.extend(SimulatedCsi::handle_of(volume).map(str::to_owned));
        }
        Some(handles)
    }

    /// Kubernetes names an attachment after the disk, so two volumes on one disk share it.
    fn is_attached(&self, handle: &str) -> bool {
        let digest = Sha256::digest(format!("{handle}{}{}", SimulatedCsi::DRIVER, self.node));
        let attachments = self.world.attachments.borrow();
        attachments
            .get(None, &format!("csi-{}", hex(&digest)))
            .is_some_and(|attachment| {
                attachment.metadata.deletion_timestamp.is_none()
                    && attachment
                        .status
                        .as_ref()
                        .is_some_and(|status| status.attached)
            })
    }
}

impl Drop for Mounts<'_> {
    fn drop(&mut self) {
        self.release();
    }
}
