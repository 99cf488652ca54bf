//! What a kubelet writes about its own node: the registration, the status and the lease.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::{
    api::{
        coordination::v1::{Lease, LeaseSpec},
        core::v1::{Node, NodeAddress, NodeCondition, NodeStatus, NodeSystemInfo},
        storage::v1::{CSINode, CSINodeDriver, CSINodeSpec},
    },
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api, Resource as _, ResourceExt as _,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use tokio::time::{MissedTickBehavior, interval};

use super::{Machine, SimulatedCsi, World, feed::changed, node_options::HOSTNAME, stamp, truth};
use crate::{Installer, apply::FIELD_MANAGER};

pub(super) async fn register(world: &World, machine: &Machine) -> kube::Result<()> {
    let mut node = machine.options.to_node();
    node.status = Some(status(world, machine, NodeStatus::default()));
    let node = world.all().create(&PostParams::default(), &node).await?;
    let driver = CSINodeDriver {
        name: SimulatedCsi::DRIVER.to_owned(),
        node_id: node.name_any(),
        topology_keys: Some(vec![HOSTNAME.to_owned()]),
        ..CSINodeDriver::default()
    };
    let mut csi_node = CSINode {
        metadata: owned_by(&node),
        ..CSINode::default()
    };
    csi_node.spec = CSINodeSpec {
        drivers: vec![driver],
    };
    world
        .all::<CSINode>()
        .patch(&node.name_any(), &forced(), &Patch::Apply(csi_node))
        .await
        .map(drop)
}

/// Sends heartbeats, and repairs the status when it is out of date, until the node is removed.
pub(super) async fn keep_alive(world: Arc<World>, first: Machine) {
    let name = &first.options.name;
    let mut mounts = world.mounts.subscribe();
    let mut beats = interval(world.heartbeat);
    beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut reported = None;
    loop {
        let beat = tokio::select! {
            _ = beats.tick() => true,
            () = changed(&mut mounts) => false,
        };
        let _writing = first.writing.lock().await;
        let current = world
            .machine(name)
            .filter(|machine| Arc::ptr_eq(&machine.writing, &first.writing));
        let Some(machine) = current else { return };
        // The mirror may not show our last write yet, so it can't tell whether mounts have changed.
        let in_use = volumes_in_use(&world, name);
        let remounted = in_use != reported;
        if !machine.reachable || !(beat || remounted) {
            continue;
        }
        let seen = world.nodes.borrow().get(None, name).cloned();
        let drifted = seen
            .as_ref()
            .and_then(|node| node.status.as_ref())
            .is_some_and(|seen| status(&world, &machine, seen.clone()) != *seen);
        // A write that fails is made good by the next beat.
        if (remounted || drifted) && publish(&world, &machine).await.is_ok() {
            reported = in_use;
        }
        if beat && let Some(node) = seen {
            let _ = renew_lease(&world, &node).await;
        }
    }
}

/// Brings the status up to date. Like a kubelet, it doesn't bring back a deleted Node.
pub(super) async fn publish(world: &World, machine: &Machine) -> kube::Result<()> {
    let (nodes, name) = (world.all::<Node>(), &machine.options.name);
    while let Some(mut node) = nodes.get_opt(name).await? {
        node.status = Some(status(world, machine, node.status.unwrap_or_default()));
        match nodes
            .replace_status(name, &PostParams::default(), &node)
            .await
        {
            Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => {}
            outcome => return outcome.map(drop),
        }
    }
    Ok(())
}

async fn renew_lease(world: &World, node: &Node) -> kube::Result<Lease> {
    let lease = Lease {
        metadata: owned_by(node),
        spec: Some(LeaseSpec {
            holder_identity: Some(node.name_any()),
            lease_duration_seconds: Some(40),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        }),
    };
    let leases = Api::namespaced(world.client.clone(), "kube-node-lease");
    leases
        .patch(&node.name_any(), &forced(), &Patch::Apply(lease))
        .await
}

fn forced() -> PatchParams {
    PatchParams::apply(FIELD_MANAGER).force()
}

fn owned_by(node: &Node) -> ObjectMeta {
    ObjectMeta {
        name: node.metadata.name.clone(),
        owner_references: node.owner_ref(&()).map(|owner| vec![owner]),
        ..ObjectMeta::default()
    }
}

fn volumes_in_use(world: &World, name: &str) -> Option<Vec<String>> {
    let mounts = world.mounts.borrow();
    let here = mounts.iter().filter(|((node, _), _)| node == name);
    let volumes: BTreeSet<_> = here
        .flat_map(|(_, volumes)| volumes.iter().cloned())
        .collect();
    (!volumes.is_empty()).then(|| volumes.into_iter().collect())
}

/// Updates what a kubelet owns, and keeps what others wrote, such as `volumesAttached`.
fn status(world: &World, machine: &Machine, mut status: NodeStatus) -> NodeStatus {
    let options = &machine.options;
    status
        .capacity
        .get_or_insert_with(|| options.allocatable.clone());
    status
        .allocatable
        .get_or_insert_with(|| options.allocatable.clone());
    status.addresses = Some(vec![
        NodeAddress {
            type_: "InternalIP".to_owned(),
            address: machine.address.to_string(),
        },
        NodeAddress {
            type_: "Hostname".to_owned(),
            address: options.name.clone(),
        },
    ]);
    status.node_info = Some(NodeSystemInfo {
        architecture: "amd64".to_owned(),
        boot_id: machine.boot_id.clone(),
        container_runtime_version: "simulated://1".to_owned(),
        kubelet_version: format!("v{}", Installer::KUBERNETES_VERSION),
        operating_system: "linux".to_owned(),
        os_image: "Simulated by windlass-testkit".to_owned(),
        ..NodeSystemInfo::default()
    });
    status.volumes_in_use = volumes_in_use(world, &options.name);
    let conditions = status.conditions.get_or_insert_default();
    for (type_, holds, reason) in [
        ("MemoryPressure", false, "KubeletHasSufficientMemory"),
        ("DiskPressure", false, "KubeletHasNoDiskPressure"),
        ("PIDPressure", false, "KubeletHasSufficientPID"),
        (
            "Ready",
            machine.ready,
            if machine.ready {
                "KubeletReady"
            } else {
                "KubeletNotReady"
            },
        ),
    ] {
        let now = Some(stamp(Timestamp::now()));
        let wanted = NodeCondition {
            type_: type_.to_owned(),
            status: truth(holds),
            reason: Some(reason.to_owned()),
            message: Some("reported by a simulated kubelet".to_owned()),
            last_heartbeat_time: now.clone(),
            last_transition_time: now,
        };
        match conditions
            .iter_mut()
            .find(|condition| condition.type_ == type_)
        {
            Some(condition) if condition.status == wanted.status => {}
            Some(condition) => *condition = wanted,
            None => conditions.push(wanted),
        }
    }
    status
}
