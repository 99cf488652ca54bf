//! A ledger that follows a cluster and is shared between tasks.

use std::{fmt::Debug, pin::pin};

use futures::{FutureExt, StreamExt, future};
use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod},
    discovery::v1::EndpointSlice,
    networking::v1::{Ingress, IngressClass},
    storage::v1::VolumeAttachment,
};
use kube::{
    Api, Client,
    api::ListParams,
    runtime::{WatchStreamExt, watcher},
};
use serde::de::DeserializeOwned;
use tokio::{sync::watch, time::Instant};

use crate::{InvalidObject, Kind, Lease, LeaseError, LeaseRequest, Ledger, Tracked};

/// Bounds how many whole objects are in memory at once.
const PAGE_SIZE: u32 = 500;

/// A handle to one [`Ledger`], which answers nothing until every kind has been listed once.
///
/// Feed it with [`follow`](Self::follow), or from your own watches with [`apply`](Self::apply).
///
/// ```no_run
/// # async fn example(client: kube::Client) -> Result<(), Box<dyn std::error::Error>> {
/// use windlass_cluster::{Drain, SharedLedger};
///
/// let ledger = SharedLedger::new();
/// tokio::spawn(ledger.follow(client));
/// ledger.synced().await;
/// let plan = ledger.read(|ledger| ledger.plan_drain(&Drain::of(["node-1"])))??;
/// println!("{}", plan.verdict);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct SharedLedger(watch::Sender<Ledger>);

/// The ledger has not yet seen the whole cluster.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the ledger is still waiting for its first list of these kinds: {kinds:?}")]
#[non_exhaustive]
pub struct NotSynced {
    /// The kinds that are missing. If one stays so, check the right to list and watch it.
    pub kinds: Vec<Kind>,
}

/// Why waiting for a lease ended without one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WaitError {
    /// The deadline came before the first sync.
    #[error(transparent)]
    NotSynced(#[from] NotSynced),
    /// There was still no room at the deadline, or the request is one that waiting can't help.
    #[error(transparent)]
    Lease(#[from] LeaseError),
}

/// Why [`Ledger::load`] failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// A list request failed.
    #[error("cannot list the objects of kind {0}")]
    List(Kind, #[source] Box<kube::Error>),
    /// An object can't be read.
    #[error(transparent)]
    Invalid(#[from] InvalidObject),
}

impl SharedLedger {
    /// An empty ledger that nothing feeds yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lists and watches every [`Kind`] until the future is dropped. Errors are logged and retried
    /// with backoff; meanwhile the ledger answers from what it last saw.
    pub fn follow(&self, client: Client) -> impl Future<Output = ()> + Send + use<> {
        let watches = [
            self.follow_kind::<Node>(client.clone()).boxed(),
            self.follow_kind::<Pod>(client.clone()).boxed(),
            self.follow_kind::<PersistentVolumeClaim>(client.clone())
                .boxed(),
            self.follow_kind::<PersistentVolume>(client.clone()).boxed(),
            self.follow_kind::<VolumeAttachment>(client.clone()).boxed(),
            self.follow_kind::<EndpointSlice>(client.clone()).boxed(),
            self.follow_kind::<IngressClass>(client.clone()).boxed(),
            self.follow_kind::<Ingress>(client).boxed(),
        ];
        future::join_all(watches).map(drop)
    }

    /// Like [`follow`](Self::follow), for one kind that you don't watch yourself.
    pub fn follow_kind<K>(&self, client: Client) -> impl Future<Output = ()> + Send + use<K>
    where
        K: Tracked + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let ledger = self.clone();
        async move {
            let config = watcher::Config::default().page_size(PAGE_SIZE);
            let mut events = pin!(watcher(Api::<K>::all(client), config).default_backoff());
            while let Some(event) = events.next().await {
                match event {
                    Ok(event) => ledger.apply(&event),
                    Err(error) => {
                        tracing::warn!(kind = %K::KIND, %error, "the ledger's watch failed");
                    }
                }
            }
        }
    }

    /// Feeds in one event of a watch on all objects of a kind. An object that can't be read is logged.
    pub fn apply<K: Tracked>(&self, event: &watcher::Event<K>) {
        self.feed(|ledger| match event {
            watcher::Event::Init => ledger.begin_relist::<K>(),
            watcher::Event::InitDone => ledger.finish_relist::<K>(),
            watcher::Event::Delete(object) => ledger.delete(object),
            watcher::Event::Apply(object) | watcher::Event::InitApply(object) => {
                if let Err(error) = ledger.set(object) {
                    tracing::warn!(?error, "the ledger passed over an object");
                }
            }
        });
    }

    /// Feeds the ledger through its own `set`, `delete` and relist calls, synced or not.
    pub fn feed(&self, change: impl FnOnce(&mut Ledger)) {
        self.0.send_modify(change);
    }

    /// Waits for the first sync.
    pub async fn synced(&self) {
        self.wait_until(|_| true).await;
    }

    /// Waits until the ledger is synced and `condition` holds, checking after every change.
    pub async fn wait_until(&self, mut condition: impl FnMut(&Ledger) -> bool) {
        // This can't fail: the channel stays open for as long as `self` lives.
        let _ = self
            .0
            .subscribe()
            .wait_for(|ledger| require_sync(ledger).is_ok() && condition(ledger))
            .await;
    }

    /// Asks the ledger something. It is locked meanwhile, so `question` must not use this handle.
    ///
    /// # Errors
    ///
    /// Before the first sync.
    pub fn read<T>(&self, question: impl FnOnce(&Ledger) -> T) -> Result<T, NotSynced> {
        let ledger = self.0.borrow();
        require_sync(&ledger).map(|()| question(&ledger))
    }

    /// Takes or releases leases and holds, as one atomic step. `change` must not use this handle.
    ///
    /// # Errors
    ///
    /// Before the first sync.
    pub fn write<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> Result<T, NotSynced> {
        self.modify(change, true)
    }

    /// Takes a lease as soon as there is room. Dropping the future takes nothing.
    ///
    /// # Errors
    ///
    /// At the deadline, with the last refusal, or at once if the request itself is at fault.
    pub async fn wait_for_lease(
        &self,
        key: &str,
        request: &LeaseRequest,
        deadline: Instant,
    ) -> Result<Lease, WaitError> {
        Ok(self
            .wait_for_leases(&[(key, request)], deadline)
            .await?
            .remove(0))
    }

    /// Takes all of these leases as soon as there is room for all, and holds none until then.
    ///
    /// Waiters aren't queued: a small request can pass a large one.
    ///
    /// # Errors
    ///
    /// As for [`wait_for_lease`](Self::wait_for_lease).
    pub async fn wait_for_leases(
        &self,
        requests: &[(&str, &LeaseRequest)],
        deadline: Instant,
    ) -> Result<Vec<Lease>, WaitError> {
        let mut changes = self.0.subscribe();
        loop {
            // Waking the others after each refusal would have the waiters keep one another spinning.
            let error =
                match self.modify(|ledger| ledger.lease_all(requests.iter().copied()), false) {
                    Ok(Ok(leases)) => {
                        self.feed(|_| {});
                        return Ok(leases);
                    }
                    Ok(Err(refused @ LeaseError::Refused { .. })) => refused.into(),
                    Ok(Err(hopeless)) => return Err(hopeless.into()),
                    Err(not_synced) => not_synced.into(),
                };
            // A busy cluster always has a change ready, so the timeout alone might never fire.
            if Instant::now() >= deadline
                || tokio::time::timeout_at(deadline, changes.changed())
                    .await
                    .is_err()
            {
                return Err(error);
            }
        }
    }

    fn modify<T>(
        &self,
        change: impl FnOnce(&mut Ledger) -> T,
        wake_waiters: bool,
    ) -> Result<T, NotSynced> {
        let mut outcome = Err(NotSynced { kinds: Vec::new() });
        self.0.send_if_modified(|ledger| {
            outcome = require_sync(ledger).map(|()| change(ledger));
            wake_waiters && outcome.is_ok()
        });
        outcome
    }
}

fn require_sync(ledger: &Ledger) -> Result<(), NotSynced> {
    let kinds: Vec<_> = ledger.unsynced().collect();
    if kinds.is_empty() {
        Ok(())
    } else {
        Err(NotSynced { kinds })
    }
}

impl Ledger {
    /// Lists the cluster once, for a tool that asks its questions and exits.
    ///
    /// # Errors
    ///
    /// If a kind can't be listed or an object can't be read.
    pub async fn load(client: &Client) -> Result<Self, LoadError> {
        let mut ledger = Self::new();
        ledger.load_kind::<Node>(client).await?;
        ledger.load_kind::<Pod>(client).await?;
        ledger.load_kind::<PersistentVolumeClaim>(client).await?;
        ledger.load_kind::<PersistentVolume>(client).await?;
        ledger.load_kind::<VolumeAttachment>(client).await?;
        ledger.load_kind::<EndpointSlice>(client).await?;
        ledger.load_kind::<IngressClass>(client).await?;
        ledger.load_kind::<Ingress>(client).await?;
        Ok(ledger)
    }

    async fn load_kind<K: Tracked + Clone + Debug + DeserializeOwned>(
        &mut self,
        client: &Client,
    ) -> Result<(), LoadError> {
        let api = Api::<K>::all(client.clone());
        let mut params = ListParams::default().limit(PAGE_SIZE);
        loop {
            let page = api
                .list(&params)
                .await
                .map_err(|error| LoadError::List(K::KIND, error.into()))?;
            page.iter().try_for_each(|object| self.set(object))?;
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                self.finish_relist::<K>();
                return Ok(());
            }
        }
    }
}
