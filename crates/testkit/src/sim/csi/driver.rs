//! The driver, and its record of disks.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PersistentVolume;
use kube::Client;
use serde_json::json;
use tokio::sync::watch;

use crate::{Result, Wait, apply::apply};

/// Whether a simulated disk is still there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DiskState {
    /// It was created, and has not been deleted.
    Exists,
    /// It was deleted. With real storage, its data would be gone.
    Deleted,
}

/// The simulated CSI driver, from [`Cluster::csi`](crate::Cluster::csi), with its record of disks.
///
/// A disk is named by its volume handle, and outlives a volume object that is deleted without it.
#[derive(Clone, Debug)]
pub struct SimulatedCsi {
    pub(super) disks: watch::Sender<BTreeMap<String, DiskState>>,
    /// A handle once for each [`DetachHold`] on it.
    pub(super) holds: watch::Sender<Vec<String>>,
}

impl SimulatedCsi {
    /// The driver's name, for a storage class's `provisioner` or a volume's `csi.driver`.
    pub const DRIVER: &str = "sim.csi.windlass.dev";

    pub(in crate::sim) fn new() -> Self {
        Self {
            disks: watch::Sender::default(),
            holds: watch::Sender::default(),
        }
    }

    /// The handle of the simulated disk behind a volume, if it is one of this driver's.
    pub fn handle_of(volume: &PersistentVolume) -> Option<&str> {
        let csi = volume.spec.as_ref()?.csi.as_ref()?;
        (csi.driver == Self::DRIVER).then_some(&csi.volume_handle)
    }

    /// The state of one disk, or `None` if there never was one with this handle.
    pub fn disk(&self, handle: &str) -> Option<DiskState> {
        self.disks.borrow().get(handle).copied()
    }

    /// Every disk that there ever was, by handle.
    pub fn disks(&self) -> BTreeMap<String, DiskState> {
        self.disks.borrow().clone()
    }

    /// Creates a disk, for a volume that the test writes itself.
    pub fn create_disk(&self, handle: &str) {
        self.record(handle, DiskState::Exists);
    }

    /// Waits until a disk has been deleted.
    ///
    /// # Errors
    ///
    /// After 60 s.
    pub async fn wait_deleted(&self, handle: &str) -> Result<()> {
        let check = || {
            let state = self.disk(handle);
            std::future::ready(if state == Some(DiskState::Deleted) {
                Ok(())
            } else {
                Err(state)
            })
        };
        Wait::new()
            .eventually(&format!("disk {handle} to be deleted"), check)
            .await
    }

    /// Keeps a disk attached, whatever Kubernetes asks, until the hold is dropped.
    pub fn hold_detach(&self, handle: &str) -> DetachHold {
        self.holds
            .send_modify(|holds| holds.push(handle.to_owned()));
        DetachHold {
            holds: self.holds.clone(),
            handle: handle.to_owned(),
        }
    }

    pub(super) fn record(&self, handle: &str, state: DiskState) {
        self.disks
            .send_if_modified(|disks| disks.insert(handle.to_owned(), state) != Some(state));
    }
}

/// Delays the detaching of a disk for as long as it lives. See [`SimulatedCsi::hold_detach`].
#[derive(Debug)]
#[must_use = "dropping the hold ends it"]
pub struct DetachHold {
    holds: watch::Sender<Vec<String>>,
    handle: String,
}

impl Drop for DetachHold {
    fn drop(&mut self) {
        self.holds.send_modify(|holds| {
            if let Some(index) = holds.iter().position(|handle| *handle == self.handle) {
                holds.swap_remove(index);
            }
        });
    }
}

pub(in crate::sim) async fn register(client: &Client) -> Result<()> {
    let driver = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSIDriver",
        "metadata": {"name": SimulatedCsi::DRIVER},
        "spec": {"attachRequired": true},
    });
    apply(client, "default", &driver.to_string())
        .await
        .map(drop)
}
