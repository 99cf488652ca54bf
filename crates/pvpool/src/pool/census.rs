//! Which spares a pool keeps, and how many it lacks.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use rand::{Rng, seq::SliceRandom};
use windlass_health::meta;

use super::{ageing, state::PoolState};
use crate::replica::{PoolReplica, ReplicaState, Staleness};

/// The spares, sorted by what is to become of them. Each list runs from the oldest.
#[derive(Default)]
pub(super) struct Census<'a> {
    /// How many there should be, once they are fitted to a size.
    pub(super) wanted: usize,
    pub(super) current: Vec<&'a PoolReplica>,
    /// Available, but made from other templates, or too old.
    pub(super) outdated: Vec<&'a PoolReplica>,
    pub(super) initializing: Vec<&'a PoolReplica>,
    /// They keep their place while they wait: a class that provisions where there is no node would
    /// otherwise be asked for volumes without end.
    pub(super) stranded: Vec<&'a PoolReplica>,
    pub(super) failed: Vec<(&'a PoolReplica, String)>,
    pub(super) unwanted: Vec<&'a PoolReplica>,
}

impl<'a> Census<'a> {
    /// All but the failed and the unwanted.
    pub(super) fn kept(&self) -> impl Iterator<Item = &&'a PoolReplica> {
        [
            &self.current,
            &self.outdated,
            &self.initializing,
            &self.stranded,
        ]
        .into_iter()
        .flatten()
    }
}

impl PoolState {
    pub(super) fn census(&self, now: Timestamp) -> Census<'_> {
        let mut census = Census::default();
        if meta::is_terminating(&*self.pool) {
            // With `--cascade=orphan` the user asks for the spares to stay.
            if !meta::has_finalizer(&*self.pool, "orphan") {
                census.unwanted.extend(&self.replicas);
            }
            return census;
        }
        let is_over = |left: Option<Duration>| left.is_some_and(|left| left.is_zero());
        for spare in &self.replicas {
            match (spare.state(), spare.is_of_revision(&self.revision)) {
                (ReplicaState::Promised, _) => {}
                (ReplicaState::Available, true) if !is_over(self.life_left(spare, now)) => {
                    census.current.push(spare);
                }
                (ReplicaState::Available, _) => census.outdated.push(spare),
                (ReplicaState::Stranded, true) if !is_over(ageing::grace_left(spare, now)) => {
                    census.stranded.push(spare);
                }
                (ReplicaState::Initializing, true) => census.initializing.push(spare),
                (ReplicaState::Stale(Staleness::InitFailed(why)), true) => {
                    census.failed.push((spare, why));
                }
                // Marked available, so only our view of its volume or its Job lags.
                (ReplicaState::Initializing, false) if spare.is_marked_available() => {
                    census.initializing.push(spare);
                }
                _ => census.unwanted.push(spare),
            }
        }
        census
    }

    /// The time until the census changes by itself.
    pub(super) fn next_deadline(&self, census: &Census<'_>, now: Timestamp) -> Option<Duration> {
        let lives = census
            .current
            .iter()
            .map(|spare| self.life_left(spare, now));
        let graces = census
            .stranded
            .iter()
            .map(|spare| ageing::grace_left(spare, now));
        lives.chain(graces).flatten().min()
    }
}

impl Census<'_> {
    /// Moves the surplus to `unwanted`, and returns how many spares are missing.
    pub(super) fn fit_to_size(&mut self, wanted: usize, rng: &mut impl Rng) -> usize {
        self.wanted = wanted;
        // Only more than are wanted are ever dropped, which is why a replacement can't empty the pool.
        if self.current.len() > wanted {
            self.current.shuffle(rng);
            self.unwanted.extend(self.current.drain(wanted..));
        }
        let surplus = (self.current.len() + self.outdated.len()).saturating_sub(wanted);
        self.unwanted.extend(self.outdated.drain(..surplus));

        // Outdated spares are replaced a quarter of the pool at a time.
        let replacing = self.outdated.len().min(wanted.div_ceil(4));
        let room = wanted - self.current.len() - self.outdated.len() + replacing;
        [&mut self.initializing, &mut self.stranded]
            .into_iter()
            .fold(room, |room, unready| {
                self.unwanted
                    .extend(unready.drain(room.min(unready.len())..));
                room - unready.len()
            })
    }

    /// Gives up a spare, to make room for one that a waiter can use.
    pub(super) fn give_up(&mut self, spare: &PoolReplica) {
        for kept in [
            &mut self.current,
            &mut self.outdated,
            &mut self.initializing,
        ] {
            let found = kept.extract_if(.., |other| other.name() == spare.name());
            self.unwanted.extend(found);
        }
    }
}
