//! Playing a series of drains on a copy of the ledger.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Drain, DrainPlan, Fate, NoSuchNode};
use crate::{
    Kind, Ledger, ObjectKey,
    placement::Board,
    records::{Demand, PodRecord, Taint},
};

/// A copy of a ledger in which drains take effect, to preview a whole rollout.
///
/// A replacement keeps the name of the pod that it replaces, and is ready at once.
#[derive(Clone, Debug)]
pub struct Simulation {
    ledger: Ledger,
    /// Replacements that found no node, and wait for one to open.
    pending: BTreeMap<ObjectKey, Arc<PodRecord>>,
    /// Evicted pods that have no running replacement.
    down: BTreeSet<ObjectKey>,
    avoided: BTreeSet<Arc<str>>,
}

impl Ledger {
    /// Starts a simulation from the present state. Leases carry over, and held drains don't.
    pub fn simulate(&self) -> Simulation {
        let mut ledger = self.clone();
        ledger.drains.clear();
        Simulation {
            ledger,
            pending: BTreeMap::new(),
            down: BTreeSet::new(),
            avoided: BTreeSet::new(),
        }
    }
}

impl Simulation {
    /// The simulated state.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// The replacements that have no node.
    pub fn pending(&self) -> impl Iterator<Item = &ObjectKey> {
        self.pending.keys()
    }

    /// Cordons the nodes and moves their pods, whatever the verdict. The nodes offer no room until
    /// they are [uncordoned](Self::uncordon).
    ///
    /// # Errors
    ///
    /// If one of the nodes doesn't exist.
    pub fn drain(&mut self, drain: &Drain) -> Result<DrainPlan, NoSuchNode> {
        let plan = self.ledger.plan_drain_without(drain, &self.down)?;
        let pods: Vec<_> = drain
            .pods(&self.ledger)
            .map(|(_, pod)| pod.clone())
            .collect();
        for (pod, planned) in pods
            .into_iter()
            .zip(&plan.moves)
            .filter(|(_, planned)| planned.fate != Fate::Stays)
        {
            if let Some(node) = planned.destination() {
                self.start(node, pod);
                continue;
            }
            self.ledger.hosts.remove_pod(&pod.key);
            self.down.insert(pod.key.clone());
            if matches!(planned.fate, Fate::Replaced(_)) {
                self.pending.insert(pod.key.clone(), pod);
            }
        }
        drain.nodes().try_for_each(|node| self.cordon(node))?;
        Ok(plan)
    }

    /// Closes a node to new pods.
    ///
    /// # Errors
    ///
    /// If the node doesn't exist.
    pub fn cordon(&mut self, node: &str) -> Result<(), NoSuchNode> {
        self.set_cordoned(node, true)
    }

    /// Opens a node again, and starts the pending pods that now fit.
    ///
    /// # Errors
    ///
    /// If the node doesn't exist.
    pub fn uncordon(&mut self, node: &str) -> Result<(), NoSuchNode> {
        self.set_cordoned(node, false)?;
        let pods: Vec<_> = self.pending.values().cloned().collect();
        let demands: Vec<_> = pods.iter().map(|pod| Demand { pod, node: None }).collect();
        for (pod, placement) in pods
            .iter()
            .zip(Board::current(&self.ledger).place(&demands))
        {
            if let Some(node) = placement.node() {
                self.start(node, pod.clone());
            }
        }
        Ok(())
    }

    /// Sends pods to these nodes only if no other can take them, as a `PreferNoSchedule` taint does.
    /// It replaces the nodes of the last call.
    pub fn avoid(&mut self, nodes: impl IntoIterator<Item = impl AsRef<str>>) {
        let nodes: BTreeSet<Arc<str>> =
            nodes.into_iter().map(|node| node.as_ref().into()).collect();
        for name in nodes.symmetric_difference(&self.avoided) {
            if let Some(node) = self.ledger.hosts.node_mut(name) {
                node.avoided = nodes.contains(name);
            }
        }
        self.avoided = nodes;
    }

    /// Deletes a node, and with it the pods that stayed there.
    pub fn delete_node(&mut self, node: &str) {
        let pods: Vec<_> = self.ledger.pods_on(node).cloned().collect();
        for pod in pods {
            self.ledger.remove(Kind::Pod, &pod);
            self.down.insert(pod);
        }
        self.ledger.remove(Kind::Node, &ObjectKey::new("", node));
    }

    fn start(&mut self, node: &Arc<str>, mut pod: Arc<PodRecord>) {
        self.pending.remove(&pod.key);
        self.down.remove(&pod.key);
        Arc::make_mut(&mut pod).terminating = false;
        self.ledger.hosts.set_pod(node.clone(), pod);
    }

    fn set_cordoned(&mut self, node: &str, cordoned: bool) -> Result<(), NoSuchNode> {
        let record = self.ledger.hosts.node_mut(node).ok_or_else(|| NoSuchNode {
            node: node.to_owned(),
        })?;
        record.cordoned = cordoned;
        // In a real cluster this taint follows the flag.
        record
            .taints
            .retain(|taint| &*taint.key != Taint::CORDONED.key);
        Ok(())
    }
}
