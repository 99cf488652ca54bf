use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
    runtime::{WatchStreamExt, watcher},
};
use tokio::{
    sync::{oneshot, watch},
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout_at},
};

use crate::{Connection, ErrorExt, Key};

/// Elects one leader among processes that name the same Lease. It interoperates with client-go.
///
/// Every write of the Lease is a compare-and-swap. The holder's timestamps are never read: a lease
/// has run out when this process has seen it unchanged for its whole duration, on its own monotonic
/// clock.
///
/// ```no_run
/// use windlass_runtime::{Connection, Election, Manager};
///
/// # async fn run(connection: Connection) -> Result<(), Box<dyn std::error::Error>> {
/// let leadership = Election::new(&connection, "shop", "shop-controller", "pod-1").win().await?;
/// let manager = Manager::new(leadership.connection().clone(), "example.com/shop");
/// manager.run(leadership.lost()).await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Election {
    connection: Connection,
    key: Key,
    identity: String,
    lease_seconds: u16,
}

/// Why this process can't stand for election.
#[derive(Debug, thiserror::Error)]
#[error("can't use the Lease {lease} for leader election")]
pub struct ElectionError {
    lease: Key,
    source: kube::Error,
}

/// Being the leader. Dropping it stops the renewals, and leaves the lease to run out.
#[derive(Debug)]
#[must_use = "the lease is renewed only while this is kept"]
pub struct Leadership {
    fenced: Connection,
    deadline: Arc<watch::Sender<Instant>>,
    resign: Option<oneshot::Sender<()>>,
    renewals: JoinSet<()>,
}

/// A record of another holder, and when it was first seen.
type Sighting = Option<(Option<LeaseSpec>, Instant)>;

enum Attempt {
    Won(Box<Lease>, Instant),
    HeldUntil(Instant),
}

impl Election {
    /// An election on that Lease. A random suffix is added to `candidate`, such as a pod's name, so
    /// that a restarted process isn't taken for its predecessor.
    pub fn new(connection: &Connection, namespace: &str, lease: &str, candidate: &str) -> Self {
        Self {
            connection: connection.clone(),
            key: Key::namespaced(namespace, lease),
            identity: format!("{candidate}_{:08x}", rand::random::<u32>()),
            lease_seconds: 15,
        }
    }

    /// Sets how long others wait for a silent leader. The default is 15 s, and the least is 1 s.
    ///
    /// A leader that can't renew stops writing after two thirds of it. The last third is for
    /// requests that are under way, and for clocks that run at different speeds.
    pub fn lease_seconds(mut self, seconds: u16) -> Self {
        self.lease_seconds = seconds.max(1);
        self
    }

    /// What the Lease's `holderIdentity` is while this process leads.
    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// Waits until this process is the leader. An outage of the server is waited out.
    ///
    /// # Errors
    /// If the server refuses to read or write the Lease, or its namespace doesn't exist.
    pub async fn win(self) -> Result<Leadership, ElectionError> {
        let only_ours =
            watcher::Config::default().fields(&format!("metadata.name={}", self.key.name));
        let mut changes = watcher(self.leases(), only_ours).default_backoff().boxed();
        let mut sighting = None;
        loop {
            let look_again = match self.attempt(&mut sighting).await {
                Ok(Attempt::Won(lease, asked_at)) => return Ok(self.lead(*lease, asked_at)),
                Ok(Attempt::HeldUntil(expiry)) => expiry,
                Err(source) if source.is_refusal() || source.is_not_found() => {
                    return Err(ElectionError {
                        lease: self.key,
                        source,
                    });
                }
                Err(error) => {
                    tracing::debug!(cause = error.describe(), "can't take the lease yet");
                    Instant::now() + self.retry_period()
                }
            };
            // The watch is what makes a hand-over immediate.
            let _ = timeout_at(look_again, changes.next()).await;
        }
    }

    async fn attempt(&self, sighting: &mut Sighting) -> kube::Result<Attempt> {
        let (leases, params) = (self.leases(), PostParams::default());
        let found = leases.get_opt(&self.key.name).await?;
        // A Lease that was deleted is still its holder's, until that one finds out.
        if let Some(lease) = &found
            && sighting
                .as_ref()
                .is_none_or(|(spec, _)| *spec != lease.spec)
        {
            *sighting = Some((lease.spec.clone(), Instant::now()));
        }
        if let Some((Some(spec), seen_at)) = sighting
            && spec
                .holder_identity
                .as_deref()
                .is_some_and(|holder| !holder.is_empty() && holder != self.identity)
        {
            let seconds = spec
                .lease_duration_seconds
                .and_then(|seconds| u64::try_from(seconds).ok());
            let expiry = *seen_at + seconds.map_or(self.duration(), Duration::from_secs);
            if Instant::now() < expiry {
                return Ok(Attempt::HeldUntil(expiry));
            }
        }

        let now = Some(MicroTime(Timestamp::now()));
        let earlier = found.as_ref().and_then(|lease| lease.spec.as_ref());
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.lease_seconds.into()),
            acquire_time: now.clone(),
            renew_time: now,
            lease_transitions: Some(earlier.map_or(0, |spec| {
                spec.lease_transitions.unwrap_or(0).saturating_add(1)
            })),
            ..LeaseSpec::default()
        });
        let asked_at = Instant::now();
        let lease = if let Some(found) = found {
            leases
                .replace(&self.key.name, &params, &Lease { spec, ..found })
                .await?
        } else {
            let metadata = ObjectMeta {
                name: Some(self.key.name.clone()),
                ..ObjectMeta::default()
            };
            leases.create(&params, &Lease { metadata, spec }).await?
        };
        Ok(Attempt::Won(lease.into(), asked_at))
    }

    fn lead(self, lease: Lease, asked_at: Instant) -> Leadership {
        let deadline = Arc::new(watch::Sender::new(asked_at + self.tenure()));
        let (resign, resigned) = oneshot::channel();
        Leadership {
            fenced: self.connection.fenced(deadline.subscribe()),
            renewals: [self.hold(lease, deadline.clone(), resigned)]
                .into_iter()
                .collect(),
            resign: Some(resign),
            deadline,
        }
    }

    async fn hold(
        self,
        mut lease: Lease,
        deadline: Arc<watch::Sender<Instant>>,
        mut resigned: oneshot::Receiver<()>,
    ) {
        loop {
            tokio::select! {
                () = sleep(self.retry_period()) => {}
                _ = &mut resigned => break,
            }
            // Others start their clocks when they see the write, which is later than this.
            let (asked_at, limit) = (Instant::now(), *deadline.borrow());
            let renew = |spec: &mut LeaseSpec| spec.renew_time = Some(MicroTime(Timestamp::now()));
            match timeout_at(limit, self.edit_own(&mut lease, renew)).await {
                // A deadline that has passed stays passed: the caller may have acted on that.
                Ok(Ok(true)) => drop(deadline.send_if_modified(|deadline| {
                    let is_in_time = Instant::now() < *deadline;
                    if is_in_time {
                        *deadline = asked_at + self.tenure();
                    }
                    is_in_time
                })),
                Ok(Ok(false)) => {
                    deadline.send_replace(Instant::now());
                    return;
                }
                Ok(Err(error)) => tracing::warn!(cause = error.describe(), "can't renew the lease"),
                Err(_) => {}
            }
            if Instant::now() >= *deadline.borrow() {
                // Perhaps by a resignation during the renewal. Otherwise, a late one still helps.
                let _ = resigned.await;
                break;
            }
        }
        // As client-go releases a lease.
        let release = |spec: &mut LeaseSpec| {
            (spec.holder_identity, spec.lease_duration_seconds) = (Some(String::new()), Some(1));
        };
        if let Err(error) = self.edit_own(&mut lease, release).await {
            tracing::warn!(
                cause = error.describe(),
                "can't release the lease, so it will have to run out"
            );
        }
    }

    /// Edits the Lease if it is still ours, and returns whether it is.
    async fn edit_own(
        &self,
        lease: &mut Lease,
        edit: impl Fn(&mut LeaseSpec),
    ) -> kube::Result<bool> {
        let (leases, params) = (self.leases(), PostParams::default());
        let edited = |mut lease: Lease| {
            edit(lease.spec.get_or_insert_default());
            lease
        };
        *lease = match leases
            .replace(&self.key.name, &params, &edited(lease.clone()))
            .await
        {
            // It may only have got a label, or a write of ours whose reply was lost.
            Err(error) if error.is_conflict() || error.is_not_found() => {
                let is_ours = |live: &Lease| {
                    live.spec
                        .as_ref()
                        .and_then(|spec| spec.holder_identity.as_ref())
                        == Some(&self.identity)
                };
                let Some(live) = leases.get_opt(&self.key.name).await?.filter(is_ours) else {
                    return Ok(false);
                };
                leases
                    .replace(&self.key.name, &params, &edited(live))
                    .await?
            }
            written => written?,
        };
        Ok(true)
    }

    /// Without retries, and quick to give up: a renewal that hangs must leave time for another.
    fn leases(&self) -> Api<Lease> {
        let client = self
            .connection
            .with_time_limit(self.tenure() / 2)
            .no_retry_client();
        Api::namespaced(client, self.key.namespace.as_deref().unwrap_or_default())
    }

    fn duration(&self) -> Duration {
        Duration::from_secs(self.lease_seconds.into())
    }

    fn tenure(&self) -> Duration {
        self.duration() * 2 / 3
    }

    fn retry_period(&self) -> Duration {
        self.tenure() / 5
    }
}

impl Leadership {
    /// The connection to work with. After the deadline its clients start no write, nor retry one.
    pub fn connection(&self) -> &Connection {
        &self.fenced
    }

    /// Resolves when the deadline has passed without a renewal, or another has taken the Lease.
    pub async fn lost(&self) {
        let mut changes = self.deadline.subscribe();
        loop {
            let deadline = *changes.borrow_and_update();
            if Instant::now() >= deadline {
                return;
            }
            tokio::select! {
                () = sleep_until(deadline) => {}
                _ = changes.changed() => {}
            }
        }
    }

    /// Stops this leader's writes, and frees the Lease so that another takes over at once.
    ///
    /// Call it after your work has stopped: requests that are under way aren't recalled.
    pub async fn resign(mut self) {
        self.deadline.send_replace(Instant::now());
        drop(self.resign.take());
        self.renewals.join_next().await;
    }
}

impl Drop for Leadership {
    fn drop(&mut self) {
        self.deadline.send_replace(Instant::now());
    }
}
