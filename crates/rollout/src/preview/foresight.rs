//! What the drain's guard would do with the pods of a wave.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::Resource;
use windlass_cluster::{ObjectKey, Simulation};
use windlass_health::{
    meta::{is_terminating, uid},
    pod,
};

use super::snapshot::Snapshot;
use crate::drain::{
    Options, Surroundings, Treatment, Wait,
    guard::{Guard, Move},
    workload::{WorkloadId, is_bound_to},
};

/// How a pod would leave.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Departure {
    Evicted,
    /// It is replaced first.
    Surged,
    /// It goes once one of these others is ready again on another node.
    After(Vec<ObjectKey>),
    /// Its workload has no ready pod for a while, for this reason.
    Outage(String),
}

pub(super) struct Foresight {
    departures: BTreeMap<ObjectKey, Departure>,
    tied: BTreeSet<ObjectKey>,
}

impl Foresight {
    /// `residents` are the wave's nodes, each with the pods that the simulation has put there.
    pub(super) fn of(
        snapshot: &Snapshot,
        simulation: &Simulation,
        residents: &[(&str, &[&Pod])],
        options: &Options,
        now: Timestamp,
    ) -> Self {
        let mut leaving = Vec::new();
        for &(node, pods) in residents {
            for &pod in pods {
                if options.treatment_at(pod, now) == Treatment::Evict && !is_terminating(pod) {
                    let mut moved = pod.clone();
                    moved.spec.get_or_insert_default().node_name = Some(node.into());
                    leaving.push(moved);
                }
            }
        }
        let leaving = Vec::from_iter(&leaving);
        let around = surroundings(snapshot, simulation, &leaving, options);
        let guard = Guard {
            around: &around,
            options,
            targets: &[],
            evicted: HashSet::new(),
            now,
        };
        let moves = guard.plan(&leaving, &leaving);
        let ready_kin = |pod: &Pod| {
            let own = WorkloadId::among(pod, &around);
            let kin = leaving.iter().filter(|other| {
                uid(**other) != uid(pod)
                    && pod::is_ready(other)
                    && WorkloadId::among(other, &around) == own
            });
            kin.map(|other| ObjectKey::of(&other.metadata)).collect()
        };
        let departure = |pod: &Pod| match &moves[uid(pod)] {
            Move::Surge(_) | Move::Stay(Wait::Replacing(_) | Wait::Queued, _) => Departure::Surged,
            Move::Stay(..) => Departure::After(ready_kin(pod)),
            Move::Outage(workload, veto) => Departure::Outage(format!(
                "{} {} has no other ready pod, and {veto}",
                workload.kind, workload.name
            )),
            Move::Evict | Move::EvictBeside(_) | Move::PutBack(_) => Departure::Evicted,
        };
        let key = |pod: &Pod| ObjectKey::of(&pod.metadata);
        let is_tied =
            |pod: &&&Pod| is_bound_to(pod::node_name(pod).unwrap_or_default(), pod, &around);
        Self {
            departures: leaving
                .iter()
                .map(|pod| (key(pod), departure(pod)))
                .collect(),
            tied: leaving.iter().filter(is_tied).map(|pod| key(pod)).collect(),
        }
    }

    pub(super) fn departure(&self, pod: &Pod) -> &Departure {
        let known = self.departures.get(&ObjectKey::of(&pod.metadata));
        known.unwrap_or(&Departure::Evicted)
    }

    pub(super) fn is_tied(&self, pod: &Pod) -> bool {
        self.tied.contains(&ObjectKey::of(&pod.metadata))
    }

    /// The pods that serve until another has taken over.
    pub(super) fn overlapping(&self) -> impl Iterator<Item = ObjectKey> {
        (self.departures.iter())
            .filter(|(_, how)| matches!(how, Departure::Surged | Departure::After(_)))
            .map(|(pod, _)| pod.clone())
    }
}

/// The namespaces of those pods, without the pods that earlier waves left pending.
fn surroundings(
    snapshot: &Snapshot,
    simulation: &Simulation,
    pods: &[&Pod],
    options: &Options,
) -> Surroundings {
    fn within<K: Resource>(all: &[Arc<K>], namespaces: &BTreeSet<&str>) -> Vec<Arc<K>> {
        let is_inside = |object: &&Arc<K>| {
            namespaces.contains(object.meta().namespace.as_deref().unwrap_or_default())
        };
        all.iter().filter(is_inside).cloned().collect()
    }
    let namespaces = pods
        .iter()
        .filter_map(|pod| pod.metadata.namespace.as_deref())
        .collect();
    let (all, pending) = (
        &snapshot.around,
        simulation.pending().collect::<BTreeSet<_>>(),
    );
    let budgets: &[_] = if options.disable_eviction {
        &[]
    } else {
        &all.budgets
    };
    let mut around = Surroundings {
        nodes: all.nodes.clone(),
        pods: Vec::new(),
        deployments: within(&all.deployments, &namespaces),
        replica_sets: within(&all.replica_sets, &namespaces),
        stateful_sets: within(&all.stateful_sets, &namespaces),
        budgets: within(budgets, &namespaces),
        services: within(&all.services, &namespaces),
        claims: within(&all.claims, &namespaces),
        volumes: all.volumes.clone(),
    };
    for &namespace in &namespaces {
        let neighbours = (snapshot.pods.range(ObjectKey::new(namespace, "")..))
            .take_while(|(key, _)| key.namespace() == namespace)
            .filter(|(key, _)| !pending.contains(key));
        around.pods.extend(neighbours.map(|(_, pod)| pod.clone()));
    }
    around
}
