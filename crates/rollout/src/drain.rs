//! Drains one node as `kubectl drain` does, but without an outage. It needs none of our resources.
//!
//! - A Deployment's pod is replaced before it is evicted, where the eviction would leave no ready pod
//!   or its budget would never allow it. [`Options::surge`] turns that off.
//! - A workload that has several pods and no budget keeps one of them ready.
//! - Critical pods go last.
//!
//! Call [`Drain::run`] to wait for the end, or [`Drain::advance`] from a reconciler. The connection
//! needs the rights of [`rules`].

mod agenda;
pub(crate) mod budget;
pub(crate) mod caches;
mod eviction;
mod filter;
pub(crate) mod guard;
mod mark;
pub(crate) mod mobility;
mod progress;
mod record;
pub(crate) mod release;
mod run;
mod surroundings;
mod survivor;
mod treatment;
pub(crate) mod veto;
pub(crate) mod watches;
pub(crate) mod workload;

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::{
    api::{
        core::v1::{Node, Pod},
        policy::v1::PodDisruptionBudget,
        rbac::v1::PolicyRule,
    },
    jiff::Timestamp,
};
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;
use windlass_health::{
    meta::{is_terminating, uid},
    node::is_cordoned,
};
use windlass_runtime::{Connection, ErrorExt, WatchError, rule, time};

use self::{agenda::Agenda, filter::is_critical, guard::Guard, release::Release};
pub use self::{
    filter::Options,
    mark::Mark,
    progress::{Outcome, PodRef, Progress, Wait},
    record::{Record, Target},
    release::SURGED,
    surroundings::Surroundings,
    treatment::{Exemption, Objection, Treatment},
};
use crate::objects::borrowed;

/// Why a drain didn't get to its end.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The node is deleted. Another may have its name, and is left alone.
    #[error("node {0} is gone")]
    NodeGone(String),
    /// A request failed. A failed eviction is no error: it shows in the [`Progress`].
    #[error("can't {action}")]
    #[non_exhaustive]
    Request {
        /// What was tried.
        action: &'static str,
        /// What went wrong.
        source: kube::Error,
    },
    /// [`Drain::run`] ended with [`Outcome::Refused`] or [`Outcome::TimedOut`].
    #[error("{0}")]
    Unfinished(Box<Progress>),
    /// [`Drain::run_until`] was stopped, when the drain stood like this.
    #[error("the drain was stopped while {0}")]
    Stopped(Box<Progress>),
    /// A kind that the drain follows can't be listed.
    #[error(transparent)]
    Watch(#[from] WatchError),
}

pub(crate) fn failed_to(action: &'static str) -> impl Fn(kube::Error) -> Error {
    move |source| Error::Request { action, source }
}

/// The rights that a drain uses, in every namespace.
pub fn rules() -> Vec<PolicyRule> {
    vec![
        rule("", &["nodes"], &["get", "list", "watch", "patch"]),
        rule("", &["pods"], &["get", "list", "watch", "patch"]),
        rule("", &["pods/eviction"], &["create"]),
        rule("policy", &["poddisruptionbudgets"], &["list", "watch"]),
        rule(
            "",
            &["persistentvolumeclaims", "persistentvolumes", "services"],
            &["list", "watch"],
        ),
        rule(
            "apps",
            &["deployments", "replicasets", "statefulsets"],
            &["get", "list", "watch"],
        ),
    ]
}

/// The drain of one node. No pod is deleted past its budget, unless the options ask for that.
///
/// Keep it between calls, so that a refused eviction is sent again only when that can help. To
/// outlive a restart, store its [`record`](Self::record) and [resume](Self::resuming) from that.
///
/// ```no_run
/// use windlass_rollout::drain::{Drain, Error, Outcome};
/// use windlass_runtime::Next;
///
/// async fn reconcile(drain: &mut Drain) -> Result<Next, Error> {
///     let progress = drain.advance().await?;
///     if progress.outcome != Outcome::Draining {
///         println!("{progress}");
///     }
///     Ok(progress.recheck_after.into())
/// }
/// ```
#[derive(Debug)]
pub struct Drain {
    connection: Connection,
    node: String,
    node_uid: String,
    options: Options,
    record: Option<Record>,
    agenda: Agenda,
    /// The place of each pod that has left among those that did, by UID.
    departures: HashMap<String, usize>,
}

impl Drain {
    /// A drain of this very node, never of a namesake. Nothing is sent.
    pub fn new(connection: &Connection, node: &Node, options: Options) -> Self {
        Self {
            connection: connection.clone(),
            node: node.name_any(),
            node_uid: uid(node).to_owned(),
            options,
            record: None,
            agenda: Agenda::default(),
            departures: HashMap::new(),
        }
    }

    /// Goes on from the record of an earlier drain of the node.
    #[must_use]
    pub fn resuming(mut self, record: Record) -> Self {
        self.record = Some(record);
        self
    }

    /// What the drain must remember, once it has looked at the node.
    pub fn record(&self) -> Option<&Record> {
        self.record.as_ref()
    }

    /// Like [`observe_in`](Self::observe_in), knowing only the budgets. It evicts without regard to
    /// the pods' workloads, as kubectl does.
    pub fn observe(
        &mut self,
        pods: &[&Pod],
        budgets: &[&PodDisruptionBudget],
        now: Timestamp,
    ) -> Progress {
        let around = Surroundings {
            budgets: budgets.iter().map(|&one| Arc::new(one.clone())).collect(),
            ..Surroundings::default()
        };
        self.observe_in(pods, &around, now)
    }

    /// The first half of [`advance`](Self::advance), for a caller with caches: takes in the pods of
    /// the cordoned node, and their surroundings. It does no I/O.
    ///
    /// Store the [`record`](Self::record) before you [`evict`](Self::evict). Give it pods fresh from
    /// the server the first time, and again before you believe [`Outcome::Drained`]. If the drain
    /// ends in another way, or you give it up, call [`undo_surges`](Self::undo_surges).
    pub fn observe_in(&mut self, pods: &[&Pod], around: &Surroundings, now: Timestamp) -> Progress {
        let is_first_look = self.record.is_none();
        let record = self
            .record
            .get_or_insert_with(|| Record::new(now, Vec::new()));
        let mut progress = record.take_in(pods, &self.options, is_first_look, now);
        let deadline = record
            .started_at
            .checked_add(self.options.timeout)
            .unwrap_or(Timestamp::MAX);

        for pod in &progress.drained {
            let next = self.departures.len();
            self.departures.entry(pod.uid.clone()).or_insert(next);
        }
        progress
            .drained
            .sort_by_key(|pod| self.departures[&pod.uid]);
        self.agenda.clear();
        self.plan(pods, around, &mut progress, now);
        progress.outcome = if !progress.refused.is_empty() {
            Outcome::Refused
        } else if progress.waiting.is_empty() {
            Outcome::Drained
        } else if now >= deadline {
            Outcome::TimedOut
        } else {
            let left = time::until(deadline, now);
            progress.recheck_after = progress.recheck_after.into_iter().chain([left]).min();
            return progress;
        };
        progress.recheck_after = None;
        self.agenda.clear();
        progress
    }

    /// Puts the pods that are due on the agenda, and says in `progress` what each waits for.
    fn plan(
        &mut self,
        pods: &[&Pod],
        around: &Surroundings,
        progress: &mut Progress,
        now: Timestamp,
    ) {
        let live = |pod: &PodRef| pods.iter().copied().find(|live| uid(*live) == pod.uid);
        let mut waiting: Vec<_> = (progress.waiting.iter_mut())
            .filter_map(|(pod, wait)| Some((live(pod)?, wait)))
            .collect();
        let has_ordinary = waiting.iter().any(|(pod, _)| !is_critical(pod));
        waiting.retain_mut(|(pod, wait)| {
            if **wait == Wait::Due && has_ordinary && is_critical(pod) {
                **wait = Wait::Critical;
            }
            **wait == Wait::Due
        });

        let unguarded = self.options.disable_eviction.then(|| Surroundings {
            budgets: Vec::new(),
            ..around.clone()
        });
        let around = unguarded.as_ref().unwrap_or(around);
        let evicted = pods.iter().filter(|pod| self.agenda.has_evicted(pod));
        let guard = Guard {
            around,
            options: &self.options,
            targets: self.record.as_ref().map_or(&[], |record| &record.targets),
            evicted: evicted.map(|pod| uid(*pod)).collect(),
            now,
        };
        let due: Vec<_> = waiting.iter().map(|(pod, _)| *pod).collect();
        let (mut moves, budgets) = (guard.plan(pods, &due), borrowed(&around.budgets));
        for (pod, wait) in waiting {
            if let Some(planned) = moves.remove(uid(pod)) {
                let timer;
                (*wait, timer) = self.agenda.add(pod, planned, &budgets, now);
                progress.recheck_after = progress.recheck_after.into_iter().chain(timer).min();
            }
        }
    }

    /// The second half of [`advance`](Self::advance): sends the evictions, and starts the surges, that
    /// the last observation found due. Returns whether there were any: if so, observe again to see
    /// the answers.
    pub async fn evict(&mut self) -> bool {
        self.agenda.send(&self.connection, &self.options).await
    }

    /// Puts the node's pods that are being replaced back into their `ReplicaSet`, which then removes
    /// the surplus. Returns those pods. It also finds the pods that an earlier process left.
    ///
    /// # Errors
    /// If the node's pods can't be read, or one can't be put back.
    pub async fn undo_surges(&self) -> Result<Vec<PodRef>, Error> {
        (undo_surges(&self.connection, &self.node).await)
            .map_err(failed_to("put pods back into their ReplicaSets"))
    }

    pub(crate) async fn cordon(&self) -> Result<(), Error> {
        let nodes = Api::<Node>::all(self.connection.client());
        let gone = || Error::NodeGone(self.node.clone());
        let node = nodes
            .get_opt(&self.node)
            .await
            .map_err(failed_to("read the node"))?;
        if is_cordoned(
            &node
                .filter(|node| uid(node) == self.node_uid)
                .ok_or_else(gone)?,
        ) {
            return Ok(());
        }
        // The UID is immutable, so a namesake refuses this.
        let patch =
            json!({ "metadata": { "uid": self.node_uid }, "spec": { "unschedulable": true } });
        match nodes
            .patch(&self.node, &PatchParams::default(), &Patch::Merge(patch))
            .await
        {
            Err(error) if error.is_not_found() => Err(gone()),
            outcome => outcome.map(drop).map_err(failed_to("cordon the node")),
        }
    }
}

fn on_node(node: &str) -> String {
    format!("spec.nodeName={node}")
}

/// The pods of a node, fresh from the server.
pub(crate) async fn list_pods(connection: &Connection, node: &str) -> kube::Result<Vec<Pod>> {
    let params = ListParams::default().fields(&on_node(node));
    Ok(Api::all(connection.client()).list(&params).await?.items)
}

pub(crate) async fn undo_surges(connection: &Connection, node: &str) -> kube::Result<Vec<PodRef>> {
    /// A released pod is changed by its `ReplicaSet` once, and by its kubelet now and then.
    const MOST_CONFLICTS: usize = 8;
    let (client, mut undone, mut conflicts) = (connection.client(), Vec::new(), 0);
    loop {
        let mut failure = None;
        for pod in list_pods(connection, node).await? {
            if let Some(release) = Release::on(&pod).filter(|_| !is_terminating(&pod)) {
                match release.undo(&client, &pod).await {
                    Ok(()) => undone.push(PodRef::of(&pod)),
                    Err(error) => failure = Some(error),
                }
            }
        }
        match failure {
            Some(error) if error.is_conflict() && conflicts < MOST_CONFLICTS => conflicts += 1,
            Some(error) => return Err(error),
            None => return Ok(undone),
        }
    }
}
