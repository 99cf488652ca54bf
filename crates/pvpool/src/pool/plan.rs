use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::{batch::v1::Job, core::v1::PersistentVolumeClaim},
    jiff::Timestamp,
};
use kube::ResourceExt;
use rand::{Rng, seq::IndexedRandom};
use windlass_api::{
    child_name,
    pvpool::{InitBackoff, Pool, PoolStatus},
};
use windlass_health::meta;

use super::{
    backoff,
    census::Census,
    coverage::{self, Coverage},
    rush,
    state::PoolState,
    status::Report,
};
use crate::{
    marks,
    refusal::Request,
    replica::{Init, PoolReplica},
    shape,
    waiter::Waiter,
};

/// One write that brings a pool closer to its spec.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum PoolAction {
    /// Put the finalizer on the pool.
    AddFinalizer,
    /// Let the pool go.
    RemoveFinalizer,
    /// Create a spare, and its Job if the pool has an `initJob`.
    #[non_exhaustive]
    CreateSpare {
        /// The claim's name.
        name: String,
        /// What the waiter that it is made for needs, if it is made for one.
        made_for: Option<String>,
        /// The node at which to provision it, if it matters.
        node: Option<String>,
    },
    /// Ask the scheduler to choose another node for a waiting claim's pod.
    #[non_exhaustive]
    Reschedule {
        /// The claim that waits.
        claim: Arc<PersistentVolumeClaim>,
        /// The name of the spare that couldn't be filled at the node.
        spare: String,
    },
    /// Create this spare's Job.
    StartJob(Arc<PersistentVolumeClaim>),
    /// Write on the spare that its Job succeeded, or why it failed.
    RecordResult(Arc<PersistentVolumeClaim>, Result<(), String>),
    /// Take our finalizer off a Job whose result is recorded.
    ReleaseJob(Arc<Job>),
    /// Release a Job, and delete it with its pods.
    RemoveJob(Arc<Job>),
    /// Offer the spare for checkout.
    MarkAvailable(Arc<PersistentVolumeClaim>),
    /// Give a spare that pvpool made the present revision, so that later changes replace it.
    Stamp(Arc<PersistentVolumeClaim>),
    /// Write on the spare that, from now, no node can mount it.
    MarkStranded(Arc<PersistentVolumeClaim>),
    /// Take that note off a spare that a node can mount again.
    UnmarkStranded(Arc<PersistentVolumeClaim>),
    /// Delete the spare. Its Job is removed once it is terminating.
    DeleteSpare(Arc<PersistentVolumeClaim>),
    /// Make the pool the owner again of a spare that was restored from a backup.
    AdoptSpare(Arc<PersistentVolumeClaim>),
}

impl PoolAction {
    pub(super) fn is_creation(&self) -> bool {
        matches!(self, Self::CreateSpare { .. } | Self::StartJob(_))
    }
}

/// What to do about a pool now, and what its status should say.
#[derive(Clone, Debug)]
#[must_use]
pub struct PoolPlan {
    pub(super) pool: Arc<Pool>,
    pub(super) default_init_image: String,
    pub(super) actions: Vec<PoolAction>,
    pub(super) unmarked: Vec<Arc<PersistentVolumeClaim>>,
    pub(super) report: Report,
    recheck_after: Option<Duration>,
}

impl PoolPlan {
    /// The writes. None depends on another.
    pub fn actions(&self) -> &[PoolAction] {
        &self.actions
    }

    /// The status that the pool should have.
    pub fn status(&self) -> PoolStatus {
        let mut status = self.pool.status.clone().unwrap_or_default();
        self.report.write_to(&mut status);
        status
    }

    /// When to plan again even if nothing changes.
    pub fn recheck_after(&self) -> Option<Duration> {
        self.recheck_after
    }
}

impl PoolState {
    /// Decides what to do. `rng` names new spares, picks those to drop, and spreads retries.
    pub fn plan(&self, now: Timestamp, rng: &mut impl Rng) -> PoolPlan {
        let mut census = self.census(now);
        let coverage = self.coverage(&census, now);
        let size = self.size(&census, &coverage, now);
        let missing = census.fit_to_size(size.wanted, rng);
        // The next plan fills their places, so the pool never has more than its size. While fills
        // fail, it would only get emptier.
        let stored = self
            .pool
            .status
            .as_ref()
            .and_then(|status| status.init_backoff.as_ref());
        let can_fill = census.failed.is_empty()
            && stored.is_none_or(|backoff| backoff.revision != self.revision)
            && self.refusal.as_ref().is_none_or(|refusal| !refusal.holds);
        for spare in coverage
            .idle
            .iter()
            .take(coverage.lacking.saturating_sub(missing))
            .filter(|_| can_fill)
        {
            census.give_up(spare);
        }
        let mut actions: Vec<_> = census
            .initializing
            .iter()
            .filter_map(|spare| self.advance(spare))
            .collect();
        let backoff = self.backoff(&census, &actions, missing, now, rng);
        let pause = backoff
            .as_ref()
            .and_then(|backoff| backoff::remaining(backoff, now));

        // The latest failure stays until the next attempt, so that its pod's log can be read.
        if let Some((kept, _)) = pause.and_then(|_| census.failed.pop()) {
            actions.extend(keep_failed(kept));
        }
        census
            .unwanted
            .extend(census.failed.drain(..).map(|(spare, _)| spare));
        actions.extend(census.unwanted.iter().filter_map(|spare| discard(spare)));
        let unstamped = census
            .current
            .iter()
            .filter(|spare| marks::get(&*spare.claim, marks::REVISION).is_none());
        actions.extend(unstamped.map(|spare| PoolAction::Stamp(spare.claim.clone())));
        actions.extend(record_stranding(&census));
        actions.extend(self.adoptions());
        actions.extend(reschedulings(&coverage));

        let restore_wait = self.restore_wait(now).filter(|_| missing > 0);
        let hold = rush::pause(&self.pending_claims, now)
            .filter(|_| missing > 0 && coverage.unmet.is_empty());
        let hold = restore_wait.or(hold);
        let allowed = match &backoff {
            _ if hold.is_some() || self.adoptions().next().is_some() => 0,
            _ if self.refusal.as_ref().is_some_and(|refusal| refusal.holds) => 0,
            Some(backoff) => {
                let is_trying = census
                    .initializing
                    .iter()
                    .any(|spare| spare.attempt() >= backoff.failures);
                usize::from(pause.is_none() && !is_trying)
            }
            None => missing,
        };
        // A trial after a failure is made for nobody, so that one waiter's bad node can't hold up the pool.
        let mut unmet = coverage.unmet.iter().filter(|_| backoff.is_none());
        actions
            .extend((0..missing.min(allowed)).map(|_| self.new_spare(unmet.next().copied(), rng)));

        let has_finalizer = meta::has_finalizer(&*self.pool, Pool::FINALIZER);
        if meta::is_terminating(&*self.pool) {
            if has_finalizer && census.unwanted.is_empty() {
                actions = vec![PoolAction::RemoveFinalizer];
            }
        } else if !has_finalizer {
            actions = vec![PoolAction::AddFinalizer];
        }
        let is_creating = actions.iter().any(PoolAction::is_creation);
        let mut report = self.report(&census, backoff, is_creating, now);
        (report.waiting, report.recent_demand) = (coverage.waiting, size.recent_demand);
        PoolPlan {
            pool: self.pool.clone(),
            default_init_image: self.default_init_image.clone(),
            report,
            actions,
            unmarked: self.unmarked(&census),
            recheck_after: pause
                .into_iter()
                .chain(hold)
                .chain(size.recheck_after)
                .chain(coverage.recheck_after)
                .chain(self.next_deadline(&census, now))
                .min(),
        }
    }

    fn new_spare(&self, waiter: Option<&Waiter>, rng: &mut impl Rng) -> PoolAction {
        PoolAction::CreateSpare {
            name: child_name(&self.pool.name_any(), &random_id(rng)),
            made_for: waiter.map(|waiter| waiter.wish.clone()),
            node: waiter.and_then(|waiter| coverage::node_for(waiter, rng)),
        }
    }

    /// The next step of a spare that isn't ready yet.
    fn advance(&self, spare: &PoolReplica) -> Option<PoolAction> {
        let claim = spare.claim.clone();
        let finish = || match spare.own_job() {
            Some(job) => remove(job),
            None => spare
                .is_ready_to_serve()
                .then(|| PoolAction::MarkAvailable(spare.claim.clone())),
        };
        match spare.init() {
            Init::Running(_) => None,
            Init::Unrecorded(result) => Some(PoolAction::RecordResult(claim, result)),
            Init::NotStarted if self.needs_job(spare) => {
                let is_held = self
                    .refusal
                    .as_ref()
                    .is_some_and(|r| r.holds && r.request == Request::CreateJob);
                // Pods without their Job are from an earlier run, which may still be writing.
                (!is_held && spare.init_pods.is_empty()).then_some(PoolAction::StartJob(claim))
            }
            Init::NotStarted | Init::Recorded(_) => finish(),
        }
    }

    fn needs_job(&self, spare: &PoolReplica) -> bool {
        let waits = self.class_of(spare).is_some_and(shape::binds_at_first_use);
        self.pool.spec.init_job.is_some() || (waits && !spare.is_bound())
    }

    fn backoff(
        &self,
        census: &Census<'_>,
        advances: &[PoolAction],
        missing: usize,
        now: Timestamp,
        rng: &mut impl Rng,
    ) -> Option<InitBackoff> {
        let is_success = |a: &PoolAction| {
            matches!(
                a,
                PoolAction::RecordResult(_, Ok(())) | PoolAction::MarkAvailable(_)
            )
        };
        if advances.iter().any(is_success) || missing + census.initializing.len() == 0 {
            return None;
        }
        let stored = self
            .pool
            .status
            .as_ref()
            .and_then(|status| status.init_backoff.clone());
        let stored = stored.filter(|backoff| backoff.revision == self.revision);
        match census
            .failed
            .iter()
            .max_by_key(|(spare, _)| spare.attempt())
        {
            Some((spare, why)) => Some(backoff::count(
                stored,
                (spare, why),
                &self.revision,
                now,
                rng,
            )),
            None => stored,
        }
    }
}

fn reschedulings(coverage: &Coverage<'_>) -> impl Iterator<Item = PoolAction> {
    (coverage.misplaced.iter()).map(|&(claim, spare)| PoolAction::Reschedule {
        claim: claim.clone(),
        spare: spare.name().into(),
    })
}

/// Keeps the start of each wait on the spare, so that a restart doesn't begin it again.
fn record_stranding<'a>(census: &'a Census<'a>) -> impl Iterator<Item = PoolAction> {
    let is_marked =
        |spare: &PoolReplica| marks::time(&*spare.claim, marks::STRANDED_SINCE).is_some();
    let begun = census
        .stranded
        .iter()
        .filter(move |spare| !is_marked(spare));
    let mountable = [&census.current, &census.outdated, &census.initializing];
    let ended = mountable
        .into_iter()
        .flatten()
        .filter(move |spare| is_marked(spare));
    begun
        .map(|spare| PoolAction::MarkStranded(spare.claim.clone()))
        .chain(ended.map(|spare| PoolAction::UnmarkStranded(spare.claim.clone())))
}

fn keep_failed(spare: &PoolReplica) -> Option<PoolAction> {
    match spare.init() {
        Init::Unrecorded(result) => Some(PoolAction::RecordResult(spare.claim.clone(), result)),
        _ => spare
            .own_job()
            .filter(|job| marks::is_held(job))
            .map(|job| PoolAction::ReleaseJob(job.clone())),
    }
}

/// The claim goes first: without its Job it would look like a spare that has yet to start one.
///
/// The Job can't be left to the garbage collector, which waits for the claim, which waits for the
/// Job's pods.
fn discard(spare: &PoolReplica) -> Option<PoolAction> {
    if meta::is_terminating(&*spare.claim) {
        remove(spare.own_job()?)
    } else {
        // A volume is reclaimed only if its claim is deleted after the binding.
        (!spare.awaits_rebinding()).then(|| PoolAction::DeleteSpare(spare.claim.clone()))
    }
}

fn remove(job: &Arc<Job>) -> Option<PoolAction> {
    (marks::is_held(job) || !meta::is_terminating(&**job))
        .then(|| PoolAction::RemoveJob(job.clone()))
}

/// Without vowels, as in Kubernetes' own generated names, so that it spells no word.
fn random_id(rng: &mut impl Rng) -> String {
    (0..10)
        .filter_map(|_| b"bcdfghjklmnpqrstvwxz2456789".choose(rng))
        .map(|&byte| char::from(byte))
        .collect()
}
