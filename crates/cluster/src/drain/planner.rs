//! Planning drains, and holding the room that they need.

use std::{collections::BTreeSet, sync::Arc};

use super::{Drain, DrainPlan, Fate, HeldDrain, Move, NoSuchNode, Verdict, plan::Place};
use crate::{
    Ledger, ObjectKey,
    placement::Board,
    records::{Demand, Owner, PodRecord},
};

impl Drain {
    /// The fate of a pod that needs no room, or `None` if it does.
    fn fate_without_room(&self, pod: &PodRecord) -> Option<Fate> {
        match pod.owner {
            _ if self.spared.contains(&pod.key) => Some(Fate::Stays),
            Owner::NodeBound => Some(Fate::Stays),
            Owner::Nobody => Some(Fate::NotReplaced),
            Owner::Prompt if pod.terminating => Some(Fate::AlreadyReplaced),
            Owner::Prompt | Owner::Other => None,
        }
    }

    pub(super) fn pods<'a>(
        &'a self,
        ledger: &'a Ledger,
    ) -> impl Iterator<Item = (&'a Arc<str>, &'a Arc<PodRecord>)> {
        let hosts = self
            .nodes
            .iter()
            .filter_map(|node| Some((node, ledger.hosts.get(node)?.1)));
        hosts.flat_map(|(node, host)| host.pods.values().map(move |pod| (node, pod)))
    }

    /// The pods whose endpoints are lost for a while.
    pub(super) fn evicted<'a>(&'a self, ledger: &'a Ledger) -> impl Iterator<Item = &'a ObjectKey> {
        let pods = self.pods(ledger).map(|(_, pod)| pod);
        pods.filter(|pod| self.fate_without_room(pod) != Some(Fate::Stays))
            .map(|pod| &pod.key)
            .filter(|key| !self.overlapped.contains(key))
    }
}

impl Move {
    pub(super) fn destination(&self) -> Option<&Arc<str>> {
        match &self.fate {
            Fate::Replaced(placement) => placement.node(),
            _ => None,
        }
    }
}

impl Ledger {
    /// Works out where the pods of a drain would go. Nothing changes.
    ///
    /// Leases and [held drains](Self::hold_drain) take room, and the nodes of held drains offer none.
    /// What is held for these very nodes is planned afresh, not counted twice.
    ///
    /// # Errors
    ///
    /// If one of the nodes doesn't exist.
    pub fn plan_drain(&self, drain: &Drain) -> Result<DrainPlan, NoSuchNode> {
        self.plan_drain_without(drain, &BTreeSet::new())
    }

    /// Plans a drain and holds the room that it needs, so that no other drain or lease counts on it.
    ///
    /// Whatever has a place is held, whatever the verdict: to hold only what fits in full, ask
    /// [`plan_drain`](Self::plan_drain) first. A call with the same key replaces the hold. So call again
    /// as pods leave, to free the room that their replacements now take themselves, and call once for
    /// each drain in progress to rebuild the holds after a restart.
    ///
    /// # Errors
    ///
    /// If one of the nodes doesn't exist. An earlier hold of this key then stays.
    pub fn hold_drain(&mut self, key: &str, drain: &Drain) -> Result<DrainPlan, NoSuchNode> {
        self.require_nodes(drain)?;
        self.drains.remove(key);
        let plan = self.plan_drain(drain)?;

        let mut displaced = plan.displaced.iter();
        for held in self.drains.values_mut() {
            held.places
                .retain(|place| !drain.nodes.contains(&place.from));
            // One that found no other node keeps its place, to be counted again by the next plan.
            for place in held
                .places
                .iter_mut()
                .filter(|place| drain.nodes.contains(&place.to))
            {
                if let Some(to) = displaced.next().and_then(Move::destination) {
                    place.to = to.clone();
                }
            }
        }
        let places = (drain.pods(self).zip(&plan.moves))
            .filter_map(|((from, pod), planned)| {
                Some(Place {
                    pod: pod.clone(),
                    from: from.clone(),
                    to: planned.destination()?.clone(),
                })
            })
            .collect();
        self.drains.insert(
            key.to_owned(),
            HeldDrain {
                drain: drain.clone(),
                places,
            },
        );
        Ok(plan)
    }

    /// Ends the hold of a drain and returns the drain, if it was held.
    pub fn release_drain(&mut self, key: &str) -> Option<Drain> {
        self.drains.remove(key).map(|held| held.drain)
    }

    /// The drains that are held, by key. Their keys are separate from those of leases.
    pub fn held_drains(&self) -> impl Iterator<Item = (&str, &Drain)> {
        self.drains
            .iter()
            .map(|(key, held)| (key.as_str(), &held.drain))
    }

    /// `down` are pods whose endpoints are to be taken as lost already.
    pub(super) fn plan_drain_without(
        &self,
        drain: &Drain,
        down: &BTreeSet<ObjectKey>,
    ) -> Result<DrainPlan, NoSuchNode> {
        self.require_nodes(drain)?;
        let (displaced, kept): (Vec<&Place>, Vec<&Place>) =
            (self.drains.values().flat_map(|held| &held.places))
                .filter(|place| !drain.nodes.contains(&place.from))
                .partition(|place| drain.nodes.contains(&place.to));

        let own = drain
            .pods(self)
            .map(|(from, pod)| (from, pod, drain.fate_without_room(pod)));
        let pods: Vec<_> = own
            .chain(
                displaced
                    .iter()
                    .map(|place| (&place.from, &place.pod, None)),
            )
            .collect();
        let demands: Vec<_> = pods
            .iter()
            .filter(|(.., fate)| fate.is_none())
            .map(|(_, pod, _)| Demand { pod, node: None })
            .collect();
        let reservations = self
            .leased_places()
            .chain(kept.iter().map(|place| (&*place.to, &*place.pod)));
        let mut placements = Board::new(self, reservations, drain.nodes())
            .place(&demands)
            .into_iter();

        let mut moves: Vec<_> = (pods.into_iter())
            .filter_map(|(from, pod, fate)| {
                let fate = fate.or_else(|| placements.next().map(Fate::Replaced))?;
                Some(Move {
                    pod: pod.key.clone(),
                    from: from.clone(),
                    fate,
                })
            })
            .collect();
        let verdict = Verdict::of(&moves);
        let displaced = moves.split_off(moves.len() - displaced.len());
        let services_at_risk = self.services_at_risk(drain, down);
        let routes = self
            .routes()
            .filter(|route| services_at_risk.binary_search(&route.service).is_ok());
        Ok(DrainPlan {
            verdict,
            moves,
            displaced,
            routes_at_risk: routes.cloned().collect(),
            services_at_risk,
        })
    }

    fn require_nodes(&self, drain: &Drain) -> Result<(), NoSuchNode> {
        let missing = drain.nodes().find(|node| self.hosts.get(node).is_none());
        missing.map_or(Ok(()), |node| {
            Err(NoSuchNode {
                node: node.to_owned(),
            })
        })
    }
}
