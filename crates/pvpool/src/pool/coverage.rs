//! Which waiters the spares will serve, and what is made for the others.

use std::{collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::{
    api::core::v1::{Node, PersistentVolumeClaim},
    jiff::Timestamp,
};
use kube::ResourceExt;
use rand::{Rng, seq::IndexedRandom};

use super::{census::Census, state::PoolState};
use crate::{
    deadline::time_left,
    marks,
    replica::PoolReplica,
    waiter::{self, Asker, Waiter},
};

/// If a spare doesn't suit the waiter that it was made for, the next wouldn't either. So none is made
/// for that wish until the spare is this old, or is taken.
const RETRY_AFTER_MISS: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct Coverage<'a> {
    /// How many waiters no available spare serves.
    pub(super) waiting: usize,
    /// How many waiters have a spare, will have one, or could have one made.
    pub(super) servable: usize,
    /// Those for whom no spare is on its way, from the first in line.
    pub(super) unmet: Vec<&'a Waiter>,
    /// How many of them are left even if every spare that has yet to be provisioned comes out right.
    pub(super) lacking: usize,
    /// The spares that no waiter can use, from the least valuable.
    pub(super) idle: Vec<&'a PoolReplica>,
    /// The claims whose pods should try another node, each with the spare that couldn't be filled there.
    pub(super) misplaced: Vec<(&'a Arc<PersistentVolumeClaim>, &'a PoolReplica)>,
    pub(super) recheck_after: Option<Duration>,
}

impl PoolState {
    pub(super) fn coverage<'a>(&'a self, census: &Census<'a>, now: Timestamp) -> Coverage<'a> {
        if self.waiters.is_empty() {
            return Coverage::default();
        }
        let mut unmet: Vec<_> = self.waiters.iter().collect();
        let mut available = [&census.outdated[..], &census.current].concat();
        available.sort_by_key(|spare| spare.age_order());
        let served = waiter::pair(&mut unmet, &mut available, Waiter::can_use).len();
        let waiting = unmet.len();

        // A node that came back after the spares were read.
        let is_back =
            |waiter: &Waiter, spare: &PoolReplica| waiter.nodes.is_some() && waiter.can_use(spare);
        let returning = waiter::pair(&mut unmet, &mut census.stranded.clone(), is_back).len();
        let mut filling = census.initializing.clone();
        let expected = waiter::pair(&mut unmet, &mut filling, |waiter, spare| {
            if spare.volume.is_some() {
                waiter.can_use(spare)
            } else {
                waiter.nodes.is_none() || spare.made_for() == Some(&waiter.wish)
            }
        });
        let (mut idle, unplaced): (Vec<_>, Vec<_>) = filling
            .into_iter()
            .partition(|spare| spare.volume.is_some());
        idle.extend(available);

        let misses = misses(&unmet, census, now);
        let failed = census.failed.iter().map(|(spare, _)| *spare);
        let mut setbacks: HashMap<_, _> = failed
            .filter_map(|spare| Some((spare.made_for()?, spare)))
            .collect();
        setbacks.extend(&misses);
        let misplaced = unmet.iter().filter_map(|&waiter| {
            let (Asker::Claim(claim), Some(_)) = (&waiter.asker, &waiter.nodes) else {
                return None;
            };
            let spare = *setbacks.get(waiter.wish.as_str())?;
            // Once for each spare: the scheduler may well choose the same node.
            (marks::get(&**claim, marks::RESCHEDULED_AFTER) != Some(spare.name()))
                .then_some((claim, spare))
        });
        let misplaced = misplaced.collect();

        idle.retain(|spare| {
            spare
                .made_for()
                .is_none_or(|wish| !misses.contains_key(wish))
        });
        unmet.retain(|waiter| {
            !misses.contains_key(waiter.wish.as_str())
                && waiter.nodes.as_ref().is_none_or(|nodes| !nodes.is_empty())
        });
        Coverage {
            waiting,
            servable: served + returning + expected.len() + unmet.len(),
            lacking: unmet.len().saturating_sub(unplaced.len()),
            unmet,
            idle,
            misplaced,
            recheck_after: misses
                .values()
                .filter_map(|spare| until_retry(spare, now))
                .min(),
        }
    }
}

/// For each wish of these waiters, a spare that was made for it lately and doesn't suit.
fn misses<'a>(
    waiters: &[&'a Waiter],
    census: &Census<'a>,
    now: Timestamp,
) -> HashMap<&'a str, &'a PoolReplica> {
    let by_wish: HashMap<_, _> = waiters
        .iter()
        .map(|waiter| (waiter.wish.as_str(), *waiter))
        .collect();
    let miss = |&spare: &&'a PoolReplica| {
        let (wish, waiter) = by_wish.get_key_value(spare.made_for()?)?;
        let is_recent = !spare.is_available() || until_retry(spare, now).is_some();
        (spare.volume.is_some() && !waiter.can_use(spare) && is_recent).then_some((*wish, spare))
    };
    census.kept().filter_map(miss).collect()
}

fn until_retry(spare: &PoolReplica, now: Timestamp) -> Option<Duration> {
    let created = spare.claim.creation_timestamp()?.0;
    Some(time_left(created, RETRY_AFTER_MISS, now)).filter(|left| !left.is_zero())
}

/// The node at which to provision the waiter's spare: if possible, one that any init Job can run on.
pub(super) fn node_for(waiter: &Waiter, rng: &mut impl Rng) -> Option<String> {
    let nodes = waiter.nodes.as_ref()?;
    let is_open = |node: &&Arc<Node>| {
        let mut taints = node.spec.iter().flat_map(|spec| &spec.taints).flatten();
        taints.all(|taint| taint.effect == "PreferNoSchedule")
    };
    let open: Vec<_> = nodes.iter().filter(is_open).collect();
    let node = open.choose(rng).copied().or_else(|| nodes.choose(rng))?;
    Some(node.name_any())
}
