//! The handle by which a test reads the record of requests and injects faults.

use std::{collections::BTreeSet, fmt, time::Duration};

use kube::{
    Client, Config,
    client::{ClientBuilder, retry::RetryPolicy},
};
use tokio::time::timeout;
use tower::retry::RetryLayer;

use super::{
    request::{Outcome, RecordedRequest, Verb},
    rule::{CrashPoint, Fault, Injection, Match, Tripwire},
    state::{Rule, State, WatchRule},
};
use crate::{Error, Result, wait::DEFAULT_LIMIT};

/// A longer trace keeps its start and its end.
const TRACE_LINES: usize = 100;

/// A [`tower::Layer`] for any kube client, and the handle that controls it. Clones share one state.
///
/// ```no_run
/// use windlass_testkit::{Cluster, Fault, Faults, Match};
///
/// # async fn run_controller(_: kube::Client) {}
/// # async fn example(cluster: &Cluster) -> windlass_testkit::Result<()> {
/// let faults = Faults::new();
/// let lost = faults.inject(Match::writes().resource("jobs").once(), Fault::LoseReply);
/// tokio::spawn(run_controller(faults.client(cluster.config())?));
///
/// lost.hit().await?;
/// faults.quiet_for(std::time::Duration::from_secs(1)).await?;
/// let created = faults.writes().into_iter().filter(|write| write.status() == Some(201));
/// assert_eq!(created.count(), 1, "{}", faults.trace());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Faults(pub(super) tokio::sync::watch::Sender<State>);

impl Faults {
    /// A layer that only records.
    pub fn new() -> Self {
        Self::default()
    }

    /// A client with this layer beneath kube's retries, where a real fault would be.
    ///
    /// # Errors
    ///
    /// If `config` is not valid.
    pub fn client(&self, mut config: Config) -> Result<Client> {
        let retries = std::mem::take(&mut config.default_retry);
        let builder = ClientBuilder::try_from(config)?.with_layer(self);
        Ok(if retries {
            builder
                .with_layer(&RetryLayer::new(RetryPolicy::server_retry()))
                .build()
        } else {
            builder.build()
        })
    }

    /// The requests so far, in the order in which they were made.
    pub fn requests(&self) -> Vec<RecordedRequest> {
        self.0.borrow().log.clone()
    }

    /// The [writes](RecordedRequest::is_write) so far, whether or not they succeeded.
    pub fn writes(&self) -> Vec<RecordedRequest> {
        self.0
            .borrow()
            .log
            .iter()
            .filter(|request| request.is_write())
            .cloned()
            .collect()
    }

    /// The [writes](Self::writes) so far in one namespace, apart from Events.
    pub fn writes_in(&self, namespace: &str) -> Vec<RecordedRequest> {
        let mut writes = self.writes();
        writes.retain(|write| {
            write.namespace.as_deref() == Some(namespace) && write.resource != "events"
        });
        writes
    }

    /// The requests so far as text, one a line, with the writes numbered.
    pub fn trace(&self) -> String {
        let mut writes = 0;
        let line = |request: &RecordedRequest| {
            writes += usize::from(request.is_write());
            let number = if request.is_write() {
                format!("#{writes}")
            } else {
                String::new()
            };
            format!("{number:>6} {request}")
        };
        let mut lines: Vec<_> = self.0.borrow().log.iter().map(line).collect();
        if lines.len() > TRACE_LINES {
            let middle = TRACE_LINES / 2..lines.len() - TRACE_LINES / 2;
            let note = format!("       ({} more)", middle.len());
            lines.splice(middle, [note]);
        }
        lines.join("\n")
    }

    /// Forgets the requests so far. The next write is number 1 again.
    pub fn clear(&self) {
        self.update(State::clear);
    }

    /// Neither records nor counts these requests from now on: lease renewals, say.
    pub fn ignore(&self, requests: Match) {
        self.update(|state| state.ignored.push(requests));
    }

    /// Makes the matching requests go wrong. Where several injections match, the oldest applies.
    pub fn inject(&self, requests: Match, fault: Fault) -> Injection {
        let (wire, injection) = Tripwire::new();
        self.update(|state| {
            state.rules.push(Rule {
                requests,
                fault,
                wire,
            });
        });
        injection
    }

    /// Delivers each event of every watch on a resource, such as `pods`, this much later.
    pub fn delay_watch(&self, resource: &str, lag: Duration) -> Injection {
        self.slow_watch(resource, Some(lag))
    }

    /// Holds back the events of every watch on a resource, so that its cache stays stale.
    pub fn hold_watch(&self, resource: &str) -> Injection {
        self.slow_watch(resource, None)
    }

    /// Waits until there is a watch on a resource, and ends all such with `410 Gone`. Events that
    /// were held back are lost, so the controller learns of them only by listing again.
    ///
    /// # Errors
    ///
    /// If there is no such watch within 60 s.
    pub async fn expire_watch(&self, resource: &str) -> Result<()> {
        let open = |state: &State| -> Vec<_> {
            let watches = state
                .watches
                .iter()
                .filter(|(watched, end)| watched == resource && !end.is_cancelled());
            watches.map(|(_, end)| end.clone()).collect()
        };
        let watching = self.until(|state| !open(state).is_empty());
        self.in_time(&format!("a watch on {resource}"), DEFAULT_LIMIT, watching)
            .await?;
        for end in open(&self.0.borrow()) {
            end.cancel();
        }
        Ok(())
    }

    /// Stops the controller at this point, as if its process had died: from then on no request is
    /// sent, and no reply or event arrives. Its successor needs a `Faults` of its own.
    pub fn stop_at(&self, point: CrashPoint) {
        self.update(|state| state.crash_point = Some(point));
    }

    /// Stops the controller now. See [`stop_at`](Self::stop_at).
    pub fn stop(&self) {
        self.update(|state| state.stopped = true);
    }

    /// Whether the controller has been stopped.
    pub fn is_stopped(&self) -> bool {
        self.0.borrow().stopped
    }

    /// Waits until the controller has been stopped, and the server has handled all that it sent.
    ///
    /// # Errors
    ///
    /// After 60 s, with the trace.
    pub async fn stopped(&self) -> Result<()> {
        self.in_time(
            "the controller to stop",
            DEFAULT_LIMIT,
            self.until_stopped(),
        )
        .await
    }

    /// Waits until no request but a watch has been made, or been unanswered, for `period`.
    ///
    /// # Errors
    ///
    /// If no such period begins within 60 s, with the trace.
    pub async fn quiet_for(&self, period: Duration) -> Result<()> {
        let what = format!("{period:?} without a request");
        self.in_time(
            &what,
            DEFAULT_LIMIT.saturating_add(period),
            self.until_quiet(period),
        )
        .await
    }

    /// Loses the reply to this write, as numbered in the trace.
    pub(crate) fn lose_reply_to(&self, nth: usize) -> Injection {
        let (wire, injection) = Tripwire::new();
        self.update(|state| state.lost_write = Some((nth, wire)));
        injection
    }

    pub(crate) async fn until_stopped(&self) {
        self.until(|state| state.stopped && state.writes_in_flight == 0)
            .await;
    }

    pub(crate) async fn until_first_request(&self) {
        self.until(|state| state.used).await;
    }

    pub(crate) fn has_been_used(&self) -> bool {
        self.0.borrow().used
    }

    /// Every resource that has been watched, also before `clear`.
    pub(crate) fn watched(&self) -> BTreeSet<String> {
        self.0.borrow().watched.clone()
    }

    pub(crate) fn disarm(&self) {
        self.update(|state| state.crash_point = None);
    }

    pub(crate) async fn until_quiet(&self, period: Duration) {
        let busy = |request: &&RecordedRequest| request.verb != Verb::Watch;
        let count = |state: &State| state.log.iter().filter(busy).count();
        loop {
            self.until(|state| {
                state
                    .log
                    .iter()
                    .filter(busy)
                    .all(|request| request.outcome != Outcome::Pending)
            })
            .await;
            let before = count(&self.0.borrow());
            if timeout(period, self.until(|state| count(state) != before))
                .await
                .is_err()
            {
                return;
            }
        }
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        // It can't fail while we hold the sender.
        drop(self.0.subscribe().wait_for(holds).await);
    }

    async fn in_time(
        &self,
        what: &str,
        limit: Duration,
        wait: impl Future<Output = ()>,
    ) -> Result<()> {
        let outcome = timeout(limit, wait).await;
        outcome.map_err(|_| Error::Timeout {
            what: what.to_owned(),
            after: limit,
            report: self.trace(),
        })
    }

    fn slow_watch(&self, resource: &str, lag: Option<Duration>) -> Injection {
        let (wire, injection) = Tripwire::new();
        self.update(|state| {
            state.watch_rules.push(WatchRule {
                resource: resource.to_owned(),
                lag,
                wire,
            });
        });
        injection
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = None;
        self.0.send_modify(|state| result = Some(change(state)));
        result.expect("send_modify calls its closure")
    }
}

impl fmt::Debug for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Faults")
            .field("requests", &self.0.borrow().log.len())
            .finish_non_exhaustive()
    }
}
