use std::{
    fmt,
    net::Ipv4Addr,
    sync::{Arc, atomic::Ordering},
};

use k8s_openapi::api::core::v1::Node;
use kube::api::DeleteParams;

use super::{
    node_options::NodeOptions,
    node_status,
    world::{Machine, World},
};
use crate::{Error, Result, wait_for};

/// Whether a machine's Node object has yet to be created.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Registration {
    Needed,
    Done,
}

/// A handle on a simulated node. Dropping it leaves the node running.
///
/// Every method fails if the node has been [removed](Self::remove) or the server refuses a write.
#[derive(Clone)]
pub struct SimulatedNode {
    world: Arc<World>,
    name: String,
}

#[expect(
    clippy::missing_errors_doc,
    reason = "the type's documentation covers them all"
)]
impl SimulatedNode {
    pub(super) fn new(world: Arc<World>, name: &str) -> Self {
        Self {
            world,
            name: name.to_owned(),
        }
    }

    pub(super) async fn add(
        world: Arc<World>,
        options: NodeOptions,
        registration: Registration,
    ) -> Result<Self> {
        let node = Self::new(Arc::clone(&world), &options.name);
        if world.machine(&node.name).is_some() {
            return Err(Error::Invalid(format!(
                "there is a simulated node named {} already",
                node.name
            )));
        }
        // On loopback, because `kubectl logs` makes the API server dial this address.
        let first = Ipv4Addr::new(127, 1, 0, 0).to_bits();
        let machine = Machine {
            options: Arc::new(options),
            address: Ipv4Addr::from_bits(first + world.addresses.fetch_add(1, Ordering::Relaxed)),
            boot_id: new_boot_id(),
            reachable: true,
            ready: true,
            writing: Arc::default(),
        };
        if registration == Registration::Needed {
            node_status::register(&world, &machine).await?;
        }
        world
            .machines
            .send_modify(|machines| drop(machines.insert(node.name.clone(), machine.clone())));
        world
            .runtime
            .spawn(node_status::keep_alive(Arc::clone(&world), machine));
        // Admission taints every new node, and the controller manager lifts that once it is ready.
        wait_for(&world.all::<Node>(), &node.name, |node| {
            let mut taints = node
                .spec
                .iter()
                .flat_map(|spec| spec.taints.iter().flatten());
            taints.all(|taint| taint.key != "node.kubernetes.io/not-ready")
        })
        .await?;
        Ok(node)
    }

    /// The node's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Cuts the node off, or connects it again.
    ///
    /// While cut off, it sends no heartbeat, and starts, finishes and removes no pod. The controller
    /// manager notices after the [grace period](crate::ClusterBuilder::node_monitor_grace_period).
    pub async fn set_reachable(&self, reachable: bool) -> Result<()> {
        self.change(|machine| machine.reachable = reachable).await
    }

    /// Reports the node as ready or not. One that is not ready starts no pod, but goes on with the
    /// pods that it has.
    pub async fn set_ready(&self, ready: bool) -> Result<()> {
        self.change(|machine| machine.ready = ready).await
    }

    /// Brings the node up, reachable and ready, with a new boot ID. Its running containers have
    /// exited with code 255, and restart if their policy says so. If its Node object was deleted,
    /// it registers again.
    pub async fn reboot(&self) -> Result<()> {
        self.change(|machine| {
            machine.boot_id = new_boot_id();
            machine.reachable = true;
            machine.ready = true;
        })
        .await?;
        if self
            .world
            .all::<Node>()
            .get_metadata_opt(&self.name)
            .await?
            .is_none()
        {
            node_status::register(&self.world, &self.machine()?).await?;
        }
        Ok(())
    }

    /// Stops the node for good and deletes its Node object. Kubernetes removes its pods about a
    /// minute later.
    pub async fn remove(&self) -> Result<()> {
        let _writing = self.machine()?.writing.lock_owned().await;
        self.world
            .machines
            .send_modify(|machines| drop(machines.remove(&self.name)));
        match self
            .world
            .all::<Node>()
            .delete(&self.name, &DeleteParams::default())
            .await
        {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            outcome => Ok(outcome.map(drop)?),
        }
    }

    async fn change(&self, change: impl FnOnce(&mut Machine)) -> Result<()> {
        let _writing = self.machine()?.writing.lock_owned().await;
        self.world
            .machines
            .send_modify(|machines| machines.get_mut(&self.name).map_or((), change));
        let machine = self.machine()?;
        if machine.reachable {
            node_status::publish(&self.world, &machine).await?;
        }
        Ok(())
    }

    fn machine(&self) -> Result<Machine> {
        let removed =
            || Error::Invalid(format!("the simulated node {} has been removed", self.name));
        self.world.machine(&self.name).ok_or_else(removed)
    }
}

fn new_boot_id() -> String {
    let id = format!("{:032x}", rand::random::<u128>());
    [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-")
}

impl fmt::Debug for SimulatedNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SimulatedNode").field(&self.name).finish()
    }
}
