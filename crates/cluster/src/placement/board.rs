//! A scratch view of the nodes on which pods are placed, leaving the ledger untouched.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use super::{Objection, Placement, Refusal, Unmodelled, seat::Seat};
use crate::{
    Ledger, Quantity, Resource,
    records::{Demand, PodRecord, VolumeRecord},
};

pub(crate) struct Board<'a> {
    ledger: &'a Ledger,
    /// Sorted by name.
    seats: Vec<Seat<'a>>,
}

/// A demand with its claims looked up.
struct Resolved<'a> {
    demand: Demand<'a>,
    volumes: Vec<(&'a Arc<str>, &'a VolumeRecord)>,
    unmodelled: Option<Unmodelled>,
}

impl Ledger {
    /// The pods that leases and held drains expect, each with its node.
    pub(crate) fn reservations(&self) -> impl Iterator<Item = (&str, &PodRecord)> {
        let moves = self.drains.values().flat_map(|drain| &drain.places);
        self.leased_places()
            .chain(moves.map(|place| (&*place.to, &*place.pod)))
    }

    pub(crate) fn leased_places(&self) -> impl Iterator<Item = (&str, &PodRecord)> {
        self.leases
            .values()
            .map(|held| (&*held.lease.node, held.request.demand().pod))
    }
}

impl<'a> Board<'a> {
    /// The cluster with all its leases and held drains.
    pub(crate) fn current(ledger: &'a Ledger) -> Self {
        Self::new(ledger, ledger.reservations(), [])
    }

    /// The cluster with these reservations, and with `draining` closed beside the nodes of held drains.
    pub(crate) fn new(
        ledger: &'a Ledger,
        reservations: impl IntoIterator<Item = (&'a str, &'a PodRecord)>,
        draining: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let seats = ledger
            .hosts
            .iter()
            .map(|(name, node, host)| Seat::new(name, node, host))
            .collect();
        let mut board = Self { ledger, seats };
        for (node, pod) in reservations {
            if let Some(index) = board.index_of(node) {
                board.seats[index].reserve(pod);
            }
        }
        for node in draining
            .into_iter()
            .chain(ledger.drains.values().flat_map(|held| held.drain.nodes()))
        {
            if let Some(index) = board.index_of(node) {
                board.seats[index].draining = true;
            }
        }
        board
    }

    /// Places the demands together, and answers in their order.
    ///
    /// Those with the fewest choices go first, then the largest. Each takes the emptiest node that
    /// accepts it, as the default scheduler prefers to. Packing tighter would find room that the
    /// scheduler won't.
    pub(crate) fn place(mut self, demands: &[Demand<'a>]) -> Vec<Placement> {
        let only_volumes = demands
            .iter()
            .all(|d| d.pod.needs.requests.get(&Resource::Pods) == Quantity::ZERO);
        let measure: &[Resource] = if only_volumes {
            &[Resource::Storage]
        } else {
            &[Resource::Cpu, Resource::Memory]
        };
        let rank =
            |seat: &Seat<'_>, index| ((seat.node.avoided, Reverse(seat.headroom(measure))), index);
        let mut emptiest: BTreeSet<_> = self
            .seats
            .iter()
            .enumerate()
            .map(|(index, seat)| rank(seat, index))
            .collect();

        let mut queue: Vec<_> = demands
            .iter()
            .map(|demand| self.resolve(*demand))
            .enumerate()
            .collect();
        queue.sort_by_cached_key(|(_, wanted)| {
            // With as many choices as there are demands, the others can't take them all.
            let choices = self
                .seats
                .iter()
                .filter(|seat| wanted.accepted_by(seat))
                .take(demands.len())
                .count();
            let size = [Resource::Cpu, Resource::Memory, Resource::Storage]
                .map(|r| wanted.demand.pod.needs.requests.get(&r));
            (choices, Reverse(size))
        });

        let mut placements = Vec::with_capacity(queue.len());
        for (position, wanted) in queue {
            let chosen = emptiest
                .iter()
                .copied()
                .find(|(_, index)| wanted.accepted_by(&self.seats[*index]));
            let Some(entry @ (_, index)) = chosen else {
                placements.push((position, Placement::NoFit(self.refusal(&wanted))));
                continue;
            };
            let seat = &mut self.seats[index];
            seat.reserve(wanted.demand.pod);
            emptiest.remove(&entry);
            emptiest.insert(rank(seat, index));
            let node = seat.name.clone();
            placements.push((
                position,
                match wanted.unmodelled {
                    Some(constraint) => Placement::Unknown { node, constraint },
                    None => Placement::Fits(node),
                },
            ));
        }
        placements.sort_by_key(|(position, _)| *position);
        placements
            .into_iter()
            .map(|(_, placement)| placement)
            .collect()
    }

    fn index_of(&self, node: &str) -> Option<usize> {
        self.seats
            .binary_search_by(|seat| (**seat.name).cmp(node))
            .ok()
    }

    fn resolve(&self, demand: Demand<'a>) -> Resolved<'a> {
        let (ledger, pod) = (self.ledger, demand.pod);
        let mut unmodelled = pod.needs.unmodelled;
        let mut volumes = Vec::new();
        for claim in pod.claims.iter().map(|key| ledger.claims.get(key)) {
            let volume =
                claim.and_then(|claim| ledger.volumes.get_key_value(claim.volume.as_ref()?));
            let doubt = match (claim, volume) {
                (_, None) => Some(Unmodelled::UnboundClaim),
                (_, Some((_, volume))) if volume.zoned_by_labels => {
                    Some(Unmodelled::VolumeZoneLabels)
                }
                // A pod that moves is the claim's holder, and lets go of it.
                (Some(claim), _)
                    if claim.single_pod && ledger.hosts.node_of(&pod.key).is_none() =>
                {
                    Some(Unmodelled::ExclusiveVolume)
                }
                _ => None,
            };
            unmodelled = unmodelled.or(doubt);
            volumes.extend(volume);
        }
        let shunned = || {
            ledger
                .hosts
                .unmodelled_terms()
                .any(|term| term.selects(pod.key.namespace(), &pod.labels))
        };
        Resolved {
            demand,
            volumes,
            unmodelled: unmodelled.or_else(|| shunned().then_some(Unmodelled::AntiAffinity)),
        }
    }

    fn refusal(&self, wanted: &Resolved<'_>) -> Refusal {
        if let Some(missing) = wanted
            .demand
            .node
            .filter(|node| self.index_of(node).is_none())
        {
            return Refusal([(missing.into(), Objection::NoSuchNode)].into());
        }
        let considered = self.seats.iter().filter(|seat| wanted.considers(seat));
        Refusal(
            considered
                .filter_map(|seat| {
                    Some((
                        seat.name.clone(),
                        seat.objection(wanted.demand.pod, &wanted.volumes)?,
                    ))
                })
                .collect(),
        )
    }
}

impl Resolved<'_> {
    fn considers(&self, seat: &Seat<'_>) -> bool {
        self.demand.node.is_none_or(|node| node == &**seat.name)
    }

    fn accepted_by(&self, seat: &Seat<'_>) -> bool {
        self.considers(seat) && seat.objection(self.demand.pod, &self.volumes).is_none()
    }
}
