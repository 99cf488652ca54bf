//! The state that the simulated kubelets and the CSI driver share.

use std::{
    collections::BTreeMap,
    net::Ipv4Addr,
    sync::{Arc, atomic::AtomicU32},
    time::Duration,
};

use k8s_openapi::{
    api::{
        core::v1::{Node, PersistentVolume, PersistentVolumeClaim},
        storage::v1::VolumeAttachment,
    },
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::{Api, Client};
use tokio::{
    runtime::Handle,
    sync::{Mutex, watch},
};

use super::{csi::SimulatedCsi, node_options::NodeOptions};
use crate::view::View;

/// The latest state of all objects of a kind.
pub(super) type Mirror<K> = watch::Sender<View<K>>;

/// The state of the computer behind a Node object.
#[derive(Clone)]
pub(super) struct Machine {
    pub(super) options: Arc<NodeOptions>,
    pub(super) address: Ipv4Addr,
    pub(super) boot_id: String,
    pub(super) reachable: bool,
    pub(super) ready: bool,
    /// Held while writing for this node, so that no older state is written after a newer one.
    pub(super) writing: Arc<Mutex<()>>,
}

/// What the simulated parts share. There is one watch a kind, however many nodes there are.
pub(super) struct World {
    pub(super) client: Client,
    pub(super) runtime: Handle,
    pub(super) heartbeat: Duration,
    pub(super) machines: watch::Sender<BTreeMap<String, Machine>>,
    /// The CSI volumes that pods have mounted, by node and pod UID.
    pub(super) mounts: watch::Sender<BTreeMap<(String, String), Vec<String>>>,
    pub(super) addresses: AtomicU32,
    pub(super) csi: SimulatedCsi,
    pub(super) nodes: Mirror<Node>,
    pub(super) claims: Mirror<PersistentVolumeClaim>,
    pub(super) volumes: Mirror<PersistentVolume>,
    pub(super) attachments: Mirror<VolumeAttachment>,
}

impl World {
    pub(super) fn all<K: kube::Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    pub(super) fn machine(&self, name: &str) -> Option<Machine> {
        self.machines.borrow().get(name).cloned()
    }
}

/// The server keeps whole seconds. Anything finer would make an unchanged status look changed.
pub(super) fn stamp(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

pub(super) fn truth(holds: bool) -> String {
    if holds { "True" } else { "False" }.to_owned()
}
