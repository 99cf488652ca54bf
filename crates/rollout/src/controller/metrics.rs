//! How work on nodes ends, and what the cluster has.

use std::sync::Arc;

use windlass_api::navarchos::{NodeReplacement, NodeRollout, Phase};
use windlass_cluster::{Quantity, Resource};
use windlass_health::meta::uid;
use windlass_runtime::Manager;

use super::{capacity::Capacity, checkpoint::ReplacementCheckpoint, inventory::Inventory};

const OUTCOMES: [(Phase, &str); 2] = [(Phase::Completed, "completed"), (Phase::Failed, "failed")];

/// Extended resources are left out: their names are anyone's to choose.
const RESOURCES: [(Resource, &str); 4] = [
    (Resource::Cpu, "cpu"),
    (Resource::Memory, "memory"),
    (Resource::Storage, "ephemeral-storage"),
    (Resource::Pods, "pods"),
];

pub(super) fn mount(manager: &mut Manager, inventory: &Inventory, capacity: &Arc<Capacity>) {
    manager.report_readiness("NodeRollout", NodeRollout::conditions);
    manager.report_readiness("NodeReplacement", NodeReplacement::conditions);
    manager.report_states("NodeRollout", NodeRollout::conditions);
    manager.report_states("NodeReplacement", NodeReplacement::conditions);
    let metrics = manager.metrics().clone();

    let help = "Node replacements that completed or failed";
    let outcomes = metrics.counter("windlass_node_outcomes", help, ["outcome"]);
    for (_, outcome) in OUTCOMES {
        outcomes.add([outcome], 0);
    }
    inventory.replacements.on_change(move |before, after| {
        if let Some((before, after)) = before.zip(after)
            && uid(before) == uid(after)
            && before.phase() != after.phase()
            && ReplacementCheckpoint::pending(before).is_none()
            && let Some((_, outcome)) = OUTCOMES.iter().find(|(end, _)| *end == after.phase())
        {
            outcomes.add([outcome], 1);
        }
    });

    let (name, help) = (
        "windlass_cluster_nodes",
        "Nodes. An open one is ready and not cordoned",
    );
    let ledger = capacity.clone();
    manager.keep(metrics.gauge(name, help, ["state"], move || {
        let totals = ledger.totals();
        let count = |nodes| f64::from(u32::try_from(nodes).unwrap_or(u32::MAX));
        [
            (["open"], count(totals.open_nodes)),
            (["closed"], count(totals.nodes - totals.open_nodes)),
        ]
    }));

    let (name, help) = (
        "windlass_cluster_resources",
        "Cores, bytes and pod slots of all nodes",
    );
    let ledger = capacity.clone();
    manager.keep(metrics.gauge(name, help, ["resource", "state"], move || {
        let usage = ledger.totals().usage;
        RESOURCES.into_iter().flat_map(move |(resource, name)| {
            [
                (
                    [name, "allocatable"],
                    units(usage.allocatable.get(&resource)),
                ),
                ([name, "requested"], units(usage.requested.get(&resource))),
            ]
        })
    }));
}

#[expect(clippy::cast_precision_loss, reason = "Prometheus stores floats")]
fn units(amount: Quantity) -> f64 {
    amount.millis() as f64 / 1000.0
}
