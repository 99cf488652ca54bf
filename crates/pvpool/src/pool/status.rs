use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, core::Selector};
use windlass_api::pvpool::{InitBackoff, Pool, PoolStatus, RecentDemand};
use windlass_conditions as conditions;
use windlass_conditions::{READY, Status, Summary, Update};
use windlass_health::meta;

use super::{ageing::STRANDED_GRACE, census::Census, state::PoolState};
use crate::{
    refusal::Request,
    replica::{Init, PoolReplica},
};

/// After this many failed attempts in a row, waiting is unlikely to help.
const FAILURES_UNTIL_STALLED: u32 = 3;

const INVALID: &str = "Invalid";
const CLAIM_REFUSED: &str = "ClaimRefused";
const JOB_REFUSED: &str = "InitJobRefused";

/// Our part of a pool's status.
#[derive(Clone, Debug)]
pub(super) struct Report {
    generation: Option<i64>,
    replicas: usize,
    available: usize,
    pub(super) waiting: usize,
    pub(super) recent_demand: Option<RecentDemand>,
    selector: Option<String>,
    pub(super) backoff: Option<InitBackoff>,
    availability: Update,
    pub(super) summary: Summary,
    pub(super) now: Timestamp,
}

impl Report {
    pub(super) fn write_to(&self, status: &mut PoolStatus) {
        status.replicas = self.replicas.try_into().unwrap_or(u32::MAX);
        status.available_replicas = self.available.try_into().unwrap_or(u32::MAX);
        status.waiting = self.waiting.try_into().unwrap_or(u32::MAX);
        status.recent_demand.clone_from(&self.recent_demand);
        status.selector.clone_from(&self.selector);
        status.init_backoff.clone_from(&self.backoff);

        let availability = self
            .availability
            .clone()
            .observed_generation(self.generation);
        conditions::set(&mut status.conditions, availability, self.now);
        self.summary.write_status(status, self.generation, self.now);
    }
}

impl PoolState {
    pub(super) fn report(
        &self,
        census: &Census<'_>,
        backoff: Option<InitBackoff>,
        is_creating: bool,
        now: Timestamp,
    ) -> Report {
        let available = census.current.len() + census.outdated.len();
        let (reason, message) = match (
            available,
            census.wanted.max(self.pool.spec.replicas as usize),
        ) {
            (1.., _) => ("MinimumReplicasAvailable", "a spare can be checked out"),
            (0, 0) => ("NoReplicasRequested", "the pool asks for no spares"),
            (0, _) => ("NoReplicasAvailable", "no spare can be checked out"),
        };
        let availability = Update::new(Pool::AVAILABLE, available > 0, reason).message(message);
        let settlement = self
            .stored_refusal()
            .filter(|_| is_creating)
            .unwrap_or_else(|| self.settlement(census, backoff.as_ref(), now));
        let ready = if !meta::is_terminating(&*self.pool) && (available > 0 || census.wanted == 0) {
            availability.restated(READY, true)
        } else {
            settlement.update().restated(READY, false)
        };
        Report {
            generation: self.pool.metadata.generation,
            replicas: available + census.initializing.len() + census.stranded.len(),
            available,
            waiting: 0,
            recent_demand: None,
            selector: Selector::try_from(self.pool.spec.selector.clone())
                .ok()
                .map(|selector| selector.to_string()),
            availability,
            summary: settlement.with_ready(ready),
            backoff,
            now,
        }
    }

    fn settlement(
        &self,
        census: &Census<'_>,
        backoff: Option<&InitBackoff>,
        now: Timestamp,
    ) -> Summary {
        let open =
            |reason, message: &str| Summary::of(Pool::SETTLEMENT, Status::Unknown, reason, message);
        if meta::is_terminating(&*self.pool) {
            let blocker = census.unwanted.first().map_or_else(String::new, |spare| {
                format!("; claim {} goes once no pod uses it", spare.name())
            });
            return open("Deleting", &format!("removing the spares{blocker}"));
        }
        if census.current.len() == census.wanted {
            return Summary::of(
                Pool::SETTLEMENT,
                true,
                "Settled",
                "every spare is available",
            );
        }
        match (&self.refusal, backoff) {
            (Some(refusal), _) if refusal.is_invalid => {
                Summary::of(Pool::SETTLEMENT, false, INVALID, &refusal.message).stalled_if(true)
            }
            (Some(refusal), _) => {
                let reason = if refusal.request == Request::CreateJob {
                    JOB_REFUSED
                } else {
                    CLAIM_REFUSED
                };
                open(reason, &refusal.message).warning_if(true)
            }
            (None, Some(backoff)) => open(
                "InitJobFailed",
                &format!("{} (attempt {})", backoff.message, backoff.failures),
            )
            .warning_if(true)
            .stalled_if(backoff.failures >= FAILURES_UNTIL_STALLED),
            (None, None) => {
                let reason = if census.outdated.is_empty() {
                    "Filling"
                } else {
                    "Replacing"
                };
                let progress = format!(
                    "{} of {} spares are ready",
                    census.current.len(),
                    census.wanted
                );
                let unready = census.stranded.first().or(census.initializing.first());
                let blocker = match self.restore_wait(now) {
                    Some(_) => Some("waiting for the spares to be restored too".into()),
                    None => unready.and_then(|spare| self.blocker(spare)),
                };
                match blocker {
                    Some(blocker) => open(reason, &format!("{blocker} ({progress})")),
                    None => open(reason, &progress),
                }
            }
        }
    }

    /// A refusal that only the status remembers, as after a restart. It stands until the request is
    /// made again, or `Stalled` would flicker.
    fn stored_refusal(&self) -> Option<Summary> {
        let stored = conditions::get(self.pool.conditions(), Pool::SETTLEMENT)?;
        let stands = self.refusal.is_none()
            && stored.observed_generation == self.pool.metadata.generation
            && [INVALID, CLAIM_REFUSED, JOB_REFUSED].contains(&stored.reason.as_str());
        let summary = Summary::of(
            Pool::SETTLEMENT,
            stored.status,
            &stored.reason,
            &stored.message,
        );
        stands.then(|| {
            summary
                .warning_if(true)
                .stalled_if(stored.reason == INVALID)
        })
    }

    /// What the spare waits for.
    fn blocker(&self, spare: &PoolReplica) -> Option<String> {
        let name = spare.name();
        if spare.is_stranded {
            return Some(format!(
                "no node matches the node affinity of spare {name}; it is replaced if that lasts {} minutes",
                STRANDED_GRACE.as_secs() / 60
            ));
        }
        if spare.awaits_rebinding() {
            return Some(format!("waiting for restored claim {name} to be bound"));
        }
        if !spare.is_bound() && self.class_of(spare).is_none() {
            return Some(match Self::class_name(spare) {
                Some(class) => format!("storage class {class} doesn't exist"),
                None => {
                    "the template names no storage class, and the cluster has no default".into()
                }
            });
        }
        if let Init::Running(trouble) = spare.init() {
            return Some(match trouble {
                Some(why) => format!("init Job {name}: {why}"),
                None => format!("waiting for init Job {name}"),
            });
        }
        if let Some(pod) = spare.init_pods.first() {
            return Some(format!(
                "waiting for pod {} of the init Job to be deleted",
                pod.name_any()
            ));
        }
        let provisioner = &self.class_of(spare)?.provisioner;
        (!spare.is_bound()).then(|| format!("waiting for {provisioner} to provision claim {name}"))
    }
}
