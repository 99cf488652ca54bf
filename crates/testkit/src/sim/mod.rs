//! Stand-ins for the kubelets and for one CSI driver. Everything else in a cluster is real.

mod csi;
mod feed;
mod node;
mod node_options;
mod node_status;
mod pod;
mod world;

use std::{
    sync::{Arc, atomic::AtomicU32},
    time::Duration,
};

use kube::Client;
use tokio::{runtime::Handle, sync::watch};

pub use self::{
    csi::{DetachHold, DiskState, SimulatedCsi},
    node::SimulatedNode,
    node_options::NodeOptions,
    pod::PodBehavior,
};
use self::{
    node::Registration,
    world::{Machine, Mirror, World, stamp, truth},
};
use crate::Result;

pub(crate) struct Simulator(Arc<World>);

impl Simulator {
    /// Starts on the current runtime, and runs as long as that does.
    pub(crate) async fn start(client: Client, heartbeat: Duration) -> Result<Self> {
        csi::register(&client).await?;
        let world = Arc::new(World {
            runtime: Handle::current(),
            heartbeat,
            machines: watch::Sender::default(),
            mounts: watch::Sender::default(),
            addresses: AtomicU32::new(2),
            csi: SimulatedCsi::new(),
            nodes: Mirror::default(),
            claims: Mirror::default(),
            volumes: Mirror::default(),
            attachments: Mirror::default(),
            client,
        });
        feed::follow(&world, None, Some(&world.nodes), |_, _| async {});
        feed::follow(&world, Some("spec.nodeName!="), None, pod::run);
        feed::follow(&world, None, Some(&world.claims), csi::provision);
        feed::follow(&world, None, Some(&world.volumes), csi::reclaim);
        feed::follow(&world, None, Some(&world.attachments), csi::attach);
        Ok(Self(world))
    }

    pub(crate) async fn add_node(&self, options: NodeOptions) -> Result<SimulatedNode> {
        SimulatedNode::add(Arc::clone(&self.0), options, Registration::Needed).await
    }

    /// Stands in for the kubelet of a Node that exists already.
    pub(crate) async fn adopt_node(&self, options: NodeOptions) -> Result<SimulatedNode> {
        SimulatedNode::add(Arc::clone(&self.0), options, Registration::Done).await
    }

    pub(crate) fn node(&self, name: &str) -> Option<SimulatedNode> {
        self.0
            .machine(name)
            .map(|_| SimulatedNode::new(Arc::clone(&self.0), name))
    }

    pub(crate) fn nodes(&self) -> Vec<SimulatedNode> {
        let machines = self.0.machines.borrow();
        machines
            .keys()
            .map(|name| SimulatedNode::new(Arc::clone(&self.0), name))
            .collect()
    }

    pub(crate) fn csi(&self) -> &SimulatedCsi {
        &self.0.csi
    }
}
