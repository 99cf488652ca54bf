//! Drains one node, as `kubectl drain` does. It needs none of our resources.
//!
//! Call [`Drain::run`] to wait for the end, or [`Drain::advance`] from a reconciler. The connection
//! needs the rights of [`rules`].

mod budget;
mod eviction;
mod filter;
mod mark;
mod progress;
mod record;
mod run;
mod treatment;

use futures::{StreamExt, stream};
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
use windlass_health::{meta::uid, node::is_cordoned};
use windlass_runtime::{Connection, ErrorExt, rule};

#[cfg(feature = "controller")]
pub(crate) use self::budget::{covering, disruptions_allowed, lets_unready_go};
use self::eviction::{Attempts, Circumstances};
pub use self::{
    filter::Options,
    mark::Mark,
    progress::{Outcome, PodRef, Progress, Wait},
    record::{Record, Target},
    treatment::{Exemption, Objection, Treatment},
};

/// How many evictions are in flight at once.
const CONCURRENCY: usize = 32;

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
}

fn failed_to(action: &'static str) -> impl Fn(kube::Error) -> Error {
    move |source| Error::Request { action, source }
}

/// The rights that a drain uses, in every namespace.
pub fn rules() -> Vec<PolicyRule> {
    vec![
        rule("", &["nodes"], &["get", "list", "watch", "patch"]),
        rule("", &["pods"], &["list", "watch"]),
        rule("", &["pods/eviction"], &["create"]),
        rule("policy", &["poddisruptionbudgets"], &["list", "watch"]),
    ]
}

/// The drain of one node. It only ever evicts: no pod is deleted past its budget.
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
    attempts: Attempts,
    /// The evictions that the last observation found worth sending.
    due: Vec<(PodRef, Circumstances)>,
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
            attempts: Attempts::default(),
            due: Vec::new(),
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

    /// Cordons the node, reads its pods, and sends the evictions that are due. It waits for nothing.
    ///
    /// Call it again when a pod of the node or a budget changes, and after [`Progress::recheck_after`].
    ///
    /// # Errors
    /// If the node is gone, or it or its pods can't be read, or it can't be cordoned.
    pub async fn advance(&mut self) -> Result<Progress, Error> {
        self.cordon().await?;
        let (client, everything) = (self.connection.client(), ListParams::default());
        let pods = list_pods(&self.connection, &self.node)
            .await
            .map_err(failed_to("list the node's pods"))?;
        let budgets = Api::<PodDisruptionBudget>::all(client)
            .list(&everything)
            .await;
        let budgets = budgets.map_err(failed_to("list the disruption budgets"))?;
        let (pods, budgets) = (Vec::from_iter(&pods), Vec::from_iter(&budgets));
        Ok(self.advance_on(&pods, &budgets).await)
    }

    /// The first half of [`advance`](Self::advance), for a caller with caches: takes in the pods of
    /// the cordoned node and the budgets of their namespaces. It does no I/O.
    ///
    /// Store the [`record`](Self::record) before you [`evict`](Self::evict). Give it pods fresh from
    /// the server the first time, and again before you believe [`Outcome::Drained`].
    pub fn observe(
        &mut self,
        pods: &[&Pod],
        budgets: &[&PodDisruptionBudget],
        now: Timestamp,
    ) -> Progress {
        let is_first_look = self.record.is_none();
        let record = self
            .record
            .get_or_insert_with(|| Record::new(now, Vec::new()));
        let mut progress = record.take_in(pods, &self.options, is_first_look, now);
        let deadline = record
            .started_at
            .checked_add(self.options.timeout)
            .unwrap_or(Timestamp::MAX);

        self.due.clear();
        let end_of_stay =
            (progress.recheck_after.take()).and_then(|left| now.checked_add(left).ok());
        let mut wake = deadline.min(end_of_stay.unwrap_or(deadline));
        for (pod, wait) in progress
            .waiting
            .iter_mut()
            .filter(|(_, wait)| *wait == Wait::Due)
        {
            let Some(live) = pods.iter().find(|live| uid(**live) == pod.uid) else {
                continue;
            };
            let circumstances = Circumstances::of(live, budgets);
            let retry_after;
            (*wait, retry_after) = self.attempts.last(&pod.uid, &circumstances, now);
            if let Some(at) = retry_after.and_then(|delay| now.checked_add(delay).ok()) {
                wake = wake.min(at);
            }
            if self.attempts.is_due(&pod.uid, &circumstances, now) {
                self.due.push((pod.clone(), circumstances));
            }
        }

        progress.outcome = if !progress.refused.is_empty() {
            Outcome::Refused
        } else if progress.waiting.is_empty() {
            Outcome::Drained
        } else if now >= deadline {
            Outcome::TimedOut
        } else {
            progress.recheck_after = Some(now.duration_until(wake).try_into().unwrap_or_default());
            return progress;
        };
        self.due.clear();
        progress
    }

    /// The second half of [`advance`](Self::advance): sends the evictions that the last
    /// [`observe`](Self::observe) found due, concurrently. Returns whether there were any:
    /// if so, observe again to see the answers.
    pub async fn evict(&mut self) -> bool {
        let (client, grace) = (
            self.connection.no_retry_client(),
            self.options.grace_period_seconds,
        );
        let answers: Vec<_> = stream::iter(std::mem::take(&mut self.due))
            .map(|(pod, circumstances)| {
                let client = client.clone();
                async move {
                    (
                        eviction::send(client, &pod, grace).await,
                        pod,
                        circumstances,
                    )
                }
            })
            .buffer_unordered(CONCURRENCY)
            .collect()
            .await;
        let has_sent = !answers.is_empty();
        for (answer, pod, circumstances) in answers {
            self.attempts
                .record(pod.uid, &answer, circumstances, Timestamp::now());
        }
        has_sent
    }

    async fn advance_on(&mut self, pods: &[&Pod], budgets: &[&PodDisruptionBudget]) -> Progress {
        self.observe(pods, budgets, Timestamp::now());
        self.evict().await;
        self.observe(pods, budgets, Timestamp::now())
    }

    async fn cordon(&self) -> Result<(), Error> {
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
