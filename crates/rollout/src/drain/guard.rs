//! Decides how each pod leaves, so that its workload keeps a ready pod. No I/O.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use k8s_openapi::{
    api::{core::v1::Pod, policy::v1::PodDisruptionBudget},
    jiff::Timestamp,
};
use kube::ResourceExt;
use windlass_health::{
    allocation::State,
    meta::{controller, is_terminating, uid},
    pod::{self, node_name},
};

use super::{
    budget,
    filter::Options,
    mobility::{cannot_overlap, is_tied_to},
    progress::{PodRef, Wait},
    record::Target,
    release::{HASH, Parent, Release},
    surroundings::Surroundings,
    veto::{Veto, exclusive_volume},
    workload::{Workload, WorkloadId},
};
use crate::objects::borrowed;

/// The next step for a pod that is due to leave.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Move {
    /// Its workload doesn't depend on it, or its budget is the judge.
    Evict,
    /// Evict it, provided that this other pod is still ready.
    EvictBeside(Survivor),
    /// Evict it, although its workload then has no ready pod.
    Outage(WorkloadId, Veto),
    /// Release it, so that its set starts another.
    Surge(Release),
    /// It was released, and no longer may or need be.
    PutBack(Release),
    /// Leave it for now. If a timer ends the wait, this has its time.
    Stay(Wait, Option<Timestamp>),
}

/// The pod that serves while others of its workload are evicted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Survivor {
    pub(super) workload: WorkloadId,
    pub(super) pod: PodRef,
}

pub(crate) struct Guard<'a> {
    pub(crate) around: &'a Surroundings,
    pub(crate) options: &'a Options,
    /// The pods that the drain has had to deal with so far.
    pub(crate) targets: &'a [Target],
    /// The UIDs of the pods whose eviction was accepted, which a cache may not show yet.
    pub(crate) evicted: HashSet<&'a str>,
    pub(crate) now: Timestamp,
}

impl<'a> Guard<'a> {
    /// The move of each pod of `due`, by UID. `residents` are all pods of their nodes, and may be
    /// newer than their copies in the surroundings.
    pub(crate) fn plan(&self, residents: &[&'a Pod], due: &[&'a Pod]) -> BTreeMap<&'a str, Move> {
        let local: HashSet<_> = residents.iter().map(|pod| uid(*pod)).collect();
        let mut others = borrowed(&self.around.pods);
        others.retain(|pod| !local.contains(uid(*pod)));
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for &pod in residents.iter().chain(&others) {
            if let Some(id) = WorkloadId::among(pod, self.around) {
                members.entry(id).or_default().push(pod);
            }
        }

        let mut moves: BTreeMap<_, _> = due.iter().map(|pod| (uid(*pod), Move::Evict)).collect();
        for (id, pods) in members {
            let mut leaving = pods.clone();
            leaving.retain(|pod| moves.contains_key(uid(*pod)) && self.serves(pod));
            // The first is the last to go: a released one, or a StatefulSet's lowest ordinal.
            leaving.sort_by_cached_key(|pod| (Release::on(pod).is_none(), pod.name_any()));
            let workload = Workload::new(id, pods, self.around);
            let planned = self.plan_workload(&workload, &leaving);
            moves.extend(leaving.iter().map(|pod| uid(*pod)).zip(planned));
        }
        moves
    }

    /// `leaving` are its ready pods that are due.
    fn plan_workload(&self, workload: &Workload, leaving: &[&Pod]) -> Vec<Move> {
        let is_leaving = |pod: &Pod| leaving.iter().any(|other| uid(*other) == uid(pod));
        let mut staying = workload.pods.clone();
        staying.retain(|pod| self.serves(pod) && !is_leaving(pod));
        staying.sort_by_cached_key(|pod| (Release::on(pod).is_some(), pod.name_any()));
        let beside = |pod: &Pod| {
            Move::EvictBeside(Survivor {
                workload: workload.id.clone(),
                pod: PodRef::of(pod),
            })
        };

        let (mut survivor, mut is_surging) = (staying.first().copied(), false);
        let mut moves = Vec::new();
        for &pod in leaving {
            let budgets = budget::covering(pod, &borrowed(&self.around.budgets));
            let surge = self.surge(pod, workload, &budgets);
            let planned = if let Some(release) = Release::on(pod) {
                match surge {
                    Ok(_) => self.await_replacement(workload, &staying, &budgets, beside),
                    Err(_) => Move::PutBack(release),
                }
            } else if let Some(planned) = by_budget(workload, &budgets, &surge, is_surging) {
                planned
            } else {
                match (surge, survivor) {
                    (Err(Veto::TiedToNode), Some(_)) => Move::Evict,
                    (_, Some(survivor)) => beside(survivor),
                    (Ok(release), None) => Move::Surge(release),
                    (Err(veto), None) => self.last_pod(pod, workload, &budgets, veto),
                }
            };
            if matches!(planned, Move::Surge(_) | Move::Stay(..) | Move::PutBack(_)) {
                survivor = survivor.or(Some(pod));
            }
            is_surging |= matches!(planned, Move::Surge(_)) || Release::on(pod).is_some();
            moves.push(planned);
        }
        // A later pod may have turned out to stay.
        for planned in moves.iter_mut().filter(|_| survivor.is_some()) {
            if matches!(planned, Move::Outage(..)) {
                *planned = Move::Evict;
            }
        }
        moves
    }

    fn serves(&self, pod: &Pod) -> bool {
        pod::is_ready(pod) && !is_terminating(pod) && !self.evicted.contains(uid(pod))
    }

    /// The release that would have the pod replaced first, or why there is none.
    fn surge(
        &self,
        pod: &Pod,
        workload: &Workload,
        budgets: &[&PodDisruptionBudget],
    ) -> Result<Release, Veto> {
        let node = node_name(pod).unwrap_or_default();
        if workload.names_a_node() || is_tied_to(node, pod, self.around) {
            return Err(Veto::TiedToNode);
        } else if let Some(veto) = Veto::of(pod, workload, budgets, self.around) {
            return Err(veto);
        } else if cannot_overlap(node, pod, self.around) {
            return Err(Veto::Affinity);
        } else if !self.options.surge {
            return Err(Veto::Disabled);
        }
        let new = || {
            let owner = controller(pod)?;
            let set = workload.sets.iter().find(|set| uid(**set) == owner.uid)?;
            Some(Release {
                hash: pod.labels().get(HASH)?.clone(),
                replica_set: Parent::of(owner),
                deployment: Parent::of(controller(*set)?),
                by: self.options.on_behalf_of.clone(),
            })
        };
        (Release::on(pod).or_else(new))
            .filter(|_| workload.replicas != Some(0))
            .ok_or(Veto::NoDeployment)
    }

    /// A released pod goes once a pod that its set controls is available, and its budget has counted that.
    fn await_replacement(
        &self,
        workload: &Workload,
        staying: &[&Pod],
        budgets: &[&PodDisruptionBudget],
        beside: impl Fn(&Pod) -> Move,
    ) -> Move {
        let min_ready = workload.deployment.and_then(|spec| spec.min_ready_seconds);
        let min_ready = Duration::from_secs(min_ready.unwrap_or(0).unsigned_abs().into());
        let available_at = |pod: &Pod| match State::of(pod).ready_since {
            Some(since) if !min_ready.is_zero() => since.checked_add(min_ready).ok(),
            _ => None,
        };
        let mut heirs = staying.to_vec();
        heirs.retain(|pod| Release::on(pod).is_none());
        let is_short = heirs.len() < workload.replicas.unwrap_or(1);
        let is_refused = is_short
            && budgets
                .iter()
                .any(|one| budget::disruptions_allowed(one) == 0);
        let first = heirs.into_iter().min_by_key(|pod| available_at(pod));
        let later = first.and_then(available_at).filter(|at| *at > self.now);
        match first {
            Some(heir) if later.is_none() && !is_refused => beside(heir),
            _ => Move::Stay(Wait::Replacing(workload.fault()), later),
        }
    }

    /// The only ready pod, which can't be replaced first, stays if another can become ready.
    fn last_pod(
        &self,
        pod: &Pod,
        workload: &Workload,
        budgets: &[&PodDisruptionBudget],
        veto: Veto,
    ) -> Move {
        let owner = controller(pod).map(|owner| &owner.uid);
        let had = (self.targets.iter())
            .filter(|target| !target.late && target.controller.as_ref() == owner)
            .count();
        let replicas = workload.replicas.unwrap_or(workload.pods.len().max(had));
        let node = node_name(pod).unwrap_or_default();
        let tied = (workload.pods.iter())
            .filter(|other| uid(**other) != uid(pod) && cannot_overlap(node, other, self.around));
        // The pods of a set share its claims, and no other node can attach one that this pod holds.
        let holds_disk = !workload.sets.is_empty() && exclusive_volume(pod, self.around).is_some();
        if budgets.is_empty()
            && veto != Veto::TiedToNode
            && !holds_disk
            && replicas > 1 + tied.count()
        {
            Move::Stay(Wait::LastReady(workload.fault()), None)
        } else {
            Move::Outage(workload.id.clone(), veto)
        }
    }
}

/// The move of a pod whose budget settles the matter.
fn by_budget(
    workload: &Workload,
    budgets: &[&PodDisruptionBudget],
    surge: &Result<Release, Veto>,
    is_surging: bool,
) -> Option<Move> {
    let replicas = workload.replicas.unwrap_or(workload.pods.len());
    match (budgets, surge) {
        ([], _) => None,
        // One at a time, since the budget lets only one go for each that is added.
        ([_], Ok(_)) if is_surging => Some(Move::Stay(Wait::Queued, None)),
        ([only], Ok(release)) if budget::needs_one_more(only, replicas) => {
            Some(Move::Surge(release.clone()))
        }
        ([only], _) => budget::keeps_one_of(only, replicas).then_some(Move::Evict),
        _ => Some(Move::Evict),
    }
}

#[cfg(test)]
mod tests;
