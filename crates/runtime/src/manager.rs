use std::{any::Any, error::Error, fmt::Display, hash::Hash, pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use kube::{Resource, core::PartialObjectMetaExt};
use tokio::{sync::watch, task::JoinSet};
use windlass_conditions::{Condition, EventType, READY, STALLED, is_true};

use crate::{
    Cache, Cacheable, Connection, Events, Key, Next, Queue, View, WatchError,
    attempt::Attempts,
    metrics::{Gauge, Metrics, Trend},
};

/// How long running reconciles get to finish at shutdown. Kubernetes kills a pod after 30 s.
const GRACE: Duration = Duration::from_secs(10);

/// The states of a resource in the metrics, from the most urgent.
const STATES: [&str; 3] = ["stalled", "progressing", "ready"];

/// Runs reconcilers on shared caches: one watch for each [`View`] of a kind, however many read it.
///
/// The caches hold the connection's [namespaces](Connection::confined_to). The [crate's
/// documentation](crate) has an example.
///
/// Dropping the future of [`run`](Self::run) stops everything at once, as a crash would.
pub struct Manager {
    connection: Connection,
    events: Events,
    publisher: BoxFuture<'static, ()>,
    caches: Vec<Managed>,
    controllers: Vec<BoxFuture<'static, ()>>,
    gauges: Vec<Gauge>,
    started: watch::Sender<bool>,
    stopping: watch::Sender<bool>,
    resync_period: Duration,
}

impl Manager {
    /// A manager without controllers. `name` is the reporter of its Events.
    pub fn new(connection: Connection, name: &str) -> Self {
        let (events, publisher) = Events::new(connection.client(), name);
        Self {
            connection,
            events,
            publisher: publisher.boxed(),
            caches: Vec::new(),
            controllers: Vec::new(),
            gauges: Vec::new(),
            started: watch::Sender::new(false),
            stopping: watch::Sender::new(false),
            resync_period: Duration::from_mins(10),
        }
    }

    /// Sets how often everything is reconciled although nothing changed. The default is 10 minutes.
    pub fn set_resync_period(&mut self, period: Duration) {
        self.resync_period = period;
    }

    /// The connection that it was made with.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// The recorder of Events.
    pub fn events(&self) -> Events {
        self.events.clone()
    }

    /// The connection's metrics. The manager adds those of its reconciles.
    pub fn metrics(&self) -> &Metrics {
        self.connection.metrics()
    }

    /// Reports the gauge for as long as the manager lives.
    pub fn keep(&mut self, gauge: Gauge) {
        self.gauges.push(gauge);
    }

    /// Counts the objects of a kind in the gauge `windlass_resources`, as `stalled`, `ready` or
    /// `progressing`.
    pub fn report_readiness<K: Cacheable<DynamicType = ()>, C: Condition + 'static>(
        &mut self,
        kind: &'static str,
        conditions: fn(&K) -> &[C],
    ) {
        let cache = self.cache::<K>();
        let read = move || {
            let mut counts = [0.0; 3];
            for object in cache.all() {
                counts[state(conditions(&object))] += 1.0;
            }
            let states = STATES.map(|state| [kind, state]);
            states.into_iter().zip(counts)
        };
        let (name, help) = ("windlass_resources", "Resources, by their conditions");
        self.keep(self.metrics().gauge(name, help, ["kind", "state"], read));
    }

    /// Gives each object of a kind a series in the gauge `windlass_resource_state`, so that an alert
    /// can name it. Past [`MAX_OBJECTS`](crate::metrics::MAX_OBJECTS), the ready ones are left out
    /// first, and the stalled ones last.
    pub fn report_states<K: Cacheable<DynamicType = ()>, C: Condition + 'static>(
        &mut self,
        kind: &'static str,
        conditions: fn(&K) -> &[C],
    ) {
        let cache = self.cache::<K>();
        let read = move || {
            let of = |object: Arc<K>| (state(conditions(&object)), Key::of(&*object));
            let mut all: Vec<_> = cache.all().into_iter().map(of).collect();
            all.sort();
            (all.into_iter()).map(move |(state, key)| (key, [kind, STATES[state]], 1.0))
        };
        let (name, help) = ("windlass_resource_state", "1 for the state of a resource");
        let labels = ["kind", "state"];
        self.keep(
            self.metrics()
                .by_object(name, help, Trend::Varying, labels, read),
        );
    }

    /// Resolves once the caches are filled and reconciling begins, as a readiness probe needs to
    /// know. It never resolves if the manager ends before that.
    pub fn started(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut started = self.started.subscribe();
        async move {
            if started.wait_for(|&started| started).await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    /// The shared cache of a kind's whole objects. It is filled before any reconciler starts.
    ///
    /// An object that doesn't decode gets a warning Event that says why.
    pub fn cache<K: Cacheable<DynamicType = ()>>(&mut self) -> Cache<K> {
        self.cache_of(View::whole())
    }

    /// Like [`cache`](Self::cache), for a view. It is shared with those who ask for the same view.
    pub fn cache_of<K: Cacheable<DynamicType = ()>>(&mut self, mut view: View<K>) -> Cache<K> {
        view.namespaces
            .get_or_insert_with(|| self.connection.namespaces().clone());
        let mut of_kind = (self.caches.iter())
            .filter_map(|cache| (&*cache.0 as &dyn Any).downcast_ref::<Cache<K>>());
        if let Some(cache) = of_kind.find(|cache| cache.share(&view)) {
            return cache.clone();
        }
        let cache = Cache::of(self.connection.client(), (), view);
        let events = self.events();
        cache.on_undecodable(move |invalid| {
            let about = invalid
                .metadata
                .clone()
                .into_response_partial::<K>()
                .object_ref(&());
            let note = format!("This object is ignored until it is corrected: {invalid}");
            events.record(about, EventType::Warning, "Undecodable", &note);
        });
        self.caches.push(Managed(Box::new(cache.clone())));
        cache
    }

    /// Calls `reconcile` for the keys of `queue`. A key that fails is retried with backoff.
    pub fn add_controller<T, F, Fut, E>(
        &mut self,
        name: &'static str,
        queue: &Queue<T>,
        reconcile: F,
    ) where
        T: Clone + Display + Eq + Hash + Send + Sync + 'static,
        F: Fn(T) -> Fut + Send + 'static,
        Fut: Future<Output = Result<Next, E>> + Send + 'static,
        E: Error + Send + 'static,
    {
        let mut stopping = self.stopping.subscribe();
        let stop = async move { drop(stopping.wait_for(|&stopping| stopping).await) };
        let attempts = Attempts::new(name, self.metrics());
        self.controllers
            .push(queue.clone().work(attempts, reconcile, stop).boxed());
    }

    /// Fills the caches, then reconciles until `shutdown` resolves, then lets running work finish.
    ///
    /// # Errors
    /// If a kind can't be listed at the start. Later outages are waited out.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), WatchError> {
        let mut watches: JoinSet<_> = self.caches.iter().map(|cache| cache.0.watch()).collect();
        let outcome = self.run_on(&mut watches, shutdown).await;
        // An aborted task runs on until it next yields, and could log after the caller's last line.
        watches.shutdown().await;
        outcome
    }

    async fn run_on(
        self,
        watches: &mut JoinSet<WatchError>,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), WatchError> {
        let mut shutdown = pin!(shutdown);
        let synced = futures::future::join_all(self.caches.iter().map(|cache| cache.0.synced()));
        tokio::select! {
            () = &mut shutdown => return Ok(()),
            Some(Ok(error)) = watches.join_next() => return Err(error),
            _ = synced => tracing::info!(server = self.connection.server(), "caches are filled; reconciling"),
        }

        self.started.send_replace(true);
        let mut publisher: JoinSet<_> = [self.publisher].into_iter().collect();
        let controllers: JoinSet<_> = self.controllers.into_iter().collect();
        loop {
            tokio::select! {
                () = &mut shutdown => break,
                () = tokio::time::sleep(self.resync_period) => self.caches.iter().for_each(|cache| cache.0.resync()),
                // Reconciling on a cache that nothing feeds any more would be worse than ending.
                Some(Err(error)) = watches.join_next() => if error.is_panic() {
                    std::panic::resume_unwind(error.into_panic());
                },
            }
        }
        self.stopping.send_replace(true);
        if tokio::time::timeout(GRACE, controllers.join_all())
            .await
            .is_err()
        {
            tracing::warn!("stopping with reconciles still running; the next start resumes them");
        }
        publisher.shutdown().await;
        Ok(())
    }
}

/// The position in [`STATES`].
fn state(conditions: &[impl Condition]) -> usize {
    match [STALLED, READY].map(|type_| is_true(conditions, type_)) {
        [true, _] => 0,
        [false, false] => 1,
        [false, true] => 2,
    }
}

struct Managed(Box<dyn AnyCache>);

impl Drop for Managed {
    /// Listeners hold caches, their own among them, which would otherwise never be freed.
    fn drop(&mut self) {
        self.0.forget_listeners();
    }
}

trait AnyCache: Any + Send + Sync {
    fn watch(&self) -> BoxFuture<'static, WatchError>;
    fn synced(&self) -> BoxFuture<'_, ()>;
    fn resync(&self);
    fn forget_listeners(&self);
}

impl<K: Cacheable> AnyCache for Cache<K> {
    fn watch(&self) -> BoxFuture<'static, WatchError> {
        let cache = self.clone();
        Box::pin(async move {
            let Err(error) = cache.watch().await;
            error
        })
    }

    fn synced(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.synced())
    }

    fn resync(&self) {
        self.resync();
    }

    fn forget_listeners(&self) {
        self.forget_listeners();
    }
}
