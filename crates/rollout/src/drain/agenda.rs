//! The requests that a drain has found due, and what came of the earlier ones.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use k8s_openapi::{
    api::{core::v1::Pod, policy::v1::PodDisruptionBudget},
    jiff::Timestamp,
};
use kube::ResourceExt;
use windlass_health::{
    meta::uid,
    pod::{has_finished, is_ready},
};
use windlass_runtime::{Connection, ErrorExt, time};

use super::{
    budget,
    eviction::{self, Attempts, Circumstances, RETRIES, Relabelings},
    filter::Options,
    guard::{Move, Survivor},
    progress::{PodRef, Wait},
    release::Release,
};

/// How many requests of one kind are in flight at once.
const CONCURRENCY: usize = 32;

/// How long an eviction counts against a budget that hasn't changed since.
const BUDGET_LAG: Duration = Duration::from_millis(500);

type Evictions = Vec<(PodRef, Circumstances)>;

#[derive(Debug, Default)]
pub(super) struct Agenda {
    attempts: Attempts,
    relabelings: Relabelings,
    /// By the pod that they rely on.
    evictions: BTreeMap<Option<Survivor>, Evictions>,
    /// How many of those each budget covers, by its UID.
    claims: BTreeMap<String, usize>,
    /// The accepted evictions that the budgets may not show yet, each with the time up to which it counts.
    spent: Vec<(Circumstances, Timestamp)>,
    /// A pod that has its release already is put back.
    surges: Vec<(Pod, Release)>,
}

impl Agenda {
    pub(super) fn clear(&mut self) {
        self.evictions.clear();
        self.claims.clear();
        self.surges.clear();
    }

    pub(super) fn has_evicted(&self, pod: &Pod) -> bool {
        self.attempts.was_accepted(uid(pod))
    }

    /// Notes the move's request, unless sending it again can't help yet. Returns why the pod is still
    /// there, and the time after which that may change by itself.
    pub(super) fn add(
        &mut self,
        pod: &Pod,
        planned: Move,
        budgets: &[&PodDisruptionBudget],
        now: Timestamp,
    ) -> (Wait, Option<Duration>) {
        let survivor = match planned {
            Move::Stay(wait, until) => {
                return (wait, until.map(|at| time::until(at, now)));
            }
            Move::Surge(release) | Move::PutBack(release) => {
                let version = pod.resource_version();
                if let Some(last) = self.relabelings.holding(uid(pod), &version, now) {
                    return (last.error.clone(), last.retry_after(now));
                }
                self.surges.push((pod.clone(), release));
                let last = self.relabelings.last(uid(pod));
                return (
                    last.map_or(Wait::Replacing(None), |last| last.error.clone()),
                    None,
                );
            }
            Move::EvictBeside(survivor) => Some(survivor),
            Move::Evict | Move::Outage(..) => None,
        };
        let circumstances = Circumstances::of(pod, budgets);
        let (wait, timer) = self.attempts.last(uid(pod), &circumstances, now);
        if self.attempts.is_due(uid(pod), &circumstances, now) {
            match self.obstacle(pod, &circumstances, budgets, now) {
                Some(obstacle) => return obstacle,
                None => (self.evictions.entry(survivor).or_default())
                    .push((PodRef::of(pod), circumstances)),
            }
        }
        (wait, timer.filter(|left| !left.is_zero()))
    }

    /// Of a budget's ready pods, only as many are sent as it lets go. The server would refuse the
    /// rest, and take half a second over it if they came at once.
    fn obstacle(
        &mut self,
        pod: &Pod,
        present: &Circumstances,
        budgets: &[&PodDisruptionBudget],
        now: Timestamp,
    ) -> Option<(Wait, Option<Duration>)> {
        let covering = budget::covering(pod, budgets);
        let ([only], true) = (&covering[..], is_ready(pod) && !has_finished(pod)) else {
            return None;
        };
        self.spent.retain(|(_, until)| now < *until);
        let unseen = self.spent.iter().filter(|(then, _)| then == present);
        let claims = self.claims.entry(uid(*only).into()).or_default();
        *claims += 1;
        let timer = unseen.clone().map(|(_, until)| *until).min();
        (*claims + unseen.count() > budget::disruptions_allowed(only)).then(|| {
            let timer = timer.map(|until| time::until(until, now));
            (Wait::Budget(Some(only.name_any())), timer)
        })
    }

    /// Sends what is due, and returns whether there are new answers.
    pub(super) async fn send(&mut self, connection: &Connection, options: &Options) -> bool {
        let evictions = (std::mem::take(&mut self.evictions).into_iter())
            .map(|(survivor, pods)| evict(connection, options, survivor, pods));
        let surges = stream::iter(std::mem::take(&mut self.surges))
            .map(|(pod, release)| relabel(connection, pod, release))
            .buffer_unordered(CONCURRENCY);
        let (evictions, surges) = tokio::join!(join_all(evictions), surges.collect::<Vec<_>>());

        let (mut has_answers, now) = (!surges.is_empty(), Timestamp::now());
        for (pod, circumstances, answer) in evictions.into_iter().flatten() {
            if answer.is_ok() {
                self.spent.push((circumstances.clone(), now + BUDGET_LAG));
            }
            self.attempts.record(pod.uid, &answer, circumstances, now);
            has_answers = true;
        }
        for (pod, answer) in surges {
            // After a conflict too, a watch will show a newer version of the pod.
            let (wait, delays) = match answer.err().filter(|error| !error.is_conflict()) {
                Some(error) => (Wait::SurgeFailed(error.describe()), Some(RETRIES)),
                None => (Wait::Replacing(None), None),
            };
            (self.relabelings).record(uid(&pod).into(), pod.resource_version(), wait, delays, now);
        }
        has_answers
    }
}

async fn relabel(connection: &Connection, pod: Pod, release: Release) -> (Pod, kube::Result<()>) {
    let client = connection.client();
    let answer = match Release::on(&pod) {
        Some(_) => release.undo(&client, &pod).await,
        None => release.apply(&client, &pod).await,
    };
    (pod, answer)
}

/// Evicts nothing if the survivor has stopped serving, which a watch is then about to show.
async fn evict(
    connection: &Connection,
    options: &Options,
    survivor: Option<Survivor>,
    mut pods: Evictions,
) -> Vec<(PodRef, Circumstances, kube::Result<()>)> {
    let _turn = match survivor {
        None => None,
        Some(survivor) => match survivor.confirm(connection.client()).await {
            Ok(None) => return Vec::new(),
            Ok(turn) => turn,
            Err(error) => {
                let first = pods.drain(..).next();
                return Vec::from_iter(first.map(|(pod, seen)| (pod, seen, Err(error))));
            }
        },
    };
    stream::iter(pods)
        .map(|(pod, circumstances)| async move {
            let answer = eviction::send(connection.no_retry_client(), &pod, options).await;
            (pod, circumstances, answer)
        })
        .buffer_unordered(CONCURRENCY)
        .collect()
        .await
}
