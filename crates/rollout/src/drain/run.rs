//! A drain that reads the cluster by itself: one step at a time, or from start to end.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::{
    Api, Client, ResourceExt,
    runtime::{WatchStreamExt, reflector, watcher},
};
use windlass_health::{meta::uid, node::is_cordoned};
use windlass_runtime::Key;

use super::{
    Drain, Error,
    caches::Caches,
    failed_to, list_pods, on_node,
    progress::{Outcome, Progress},
    release::Release,
    treatment::Treatment,
    watches::Watches,
};
use crate::objects::borrowed;

/// The caches for the namespaces of the pods that have to leave.
type Scope = Option<(Watches, Caches)>;

impl Drain {
    /// Cordons the node, reads its pods and their surroundings, and sends what is due. It waits for
    /// nothing. After a refusal or the timeout, it undoes the surges.
    ///
    /// Call it again when a pod or a budget changes in a namespace that has pods on the node, and
    /// after [`Progress::recheck_after`].
    ///
    /// # Errors
    /// If the node is gone or can't be cordoned, or something can't be read.
    pub async fn advance(&mut self) -> Result<Progress, Error> {
        let progress = self.advance_afresh(&mut None).await?;
        if matches!(progress.outcome, Outcome::Refused | Outcome::TimedOut) {
            self.undo_surges().await?;
        }
        Ok(progress)
    }

    /// Cordons the node and drains it, calling `report` whenever the progress changes.
    ///
    /// The node stays cordoned, whatever the end. If it isn't drained, the surges are undone.
    /// Dropping the future stops the evictions, and leaves the surges to the node's next drain.
    ///
    /// # Errors
    /// [`Error::Unfinished`] after a refusal or the timeout, and as for [`advance`](Self::advance).
    pub async fn run(self, report: impl FnMut(&Progress)) -> Result<Progress, Error> {
        self.run_until(std::future::pending(), report).await
    }

    /// Like [`run`](Self::run), but once `stop` is ready it undoes the surges and returns.
    ///
    /// # Errors
    /// [`Error::Stopped`] then, and as for [`run`](Self::run).
    pub async fn run_until(
        mut self,
        stop: impl Future<Output = ()>,
        report: impl FnMut(&Progress),
    ) -> Result<Progress, Error> {
        let outcome = self.follow(stop, report).await;
        if !matches!(outcome, Ok(_) | Err(Error::NodeGone(_))) {
            self.undo_surges().await?;
        }
        outcome
    }

    async fn follow(
        &mut self,
        stop: impl Future<Output = ()>,
        mut report: impl FnMut(&Progress),
    ) -> Result<Progress, Error> {
        let (mut stop, mut scope, mut reported) = (pin!(stop), None, None);
        let mut residents = Residents::new(self.connection.client(), &self.node);
        let mut progress = self.advance_afresh(&mut scope).await?;
        loop {
            let wake = tokio::time::sleep(progress.recheck_after.take().unwrap_or(Duration::MAX));
            if reported.as_ref() != Some(&progress) {
                report(&progress);
            }
            match progress.outcome {
                Outcome::Draining => {}
                Outcome::Drained => return Ok(progress),
                Outcome::Refused | Outcome::TimedOut => {
                    return Err(Error::Unfinished(progress.into()));
                }
            }
            let is_synced = residents.is_synced;
            // Only here, so that no write is under way while the surges are undone.
            tokio::select! {
                biased;
                () = &mut stop => return Err(Error::Stopped(progress.into())),
                () = wake => {}
                () = residents.changed() => {}
                () = changed(&mut scope), if is_synced => {}
            }
            reported = Some(progress);

            let is_watched = residents.is_synced && self.is_closed(&scope);
            let seen = if is_watched {
                Some(
                    self.advance_on(&borrowed(&residents.all()), &mut scope)
                        .await?,
                )
            } else {
                None
            };
            // A watch may lag, so the end of the drain is confirmed with the server.
            progress = match seen.filter(|seen| seen.outcome == Outcome::Draining) {
                Some(seen) => seen,
                None => self.advance_afresh(&mut scope).await?,
            };
        }
    }

    fn is_closed(&self, scope: &Scope) -> bool {
        let key = Key::cluster(&self.node);
        let node = scope
            .as_ref()
            .and_then(|(_, caches)| caches.nodes.get(&key));
        node.is_some_and(|node| uid(&*node) == self.node_uid && is_cordoned(&node))
    }

    async fn advance_afresh(&mut self, scope: &mut Scope) -> Result<Progress, Error> {
        self.cordon().await?;
        let pods = list_pods(&self.connection, &self.node).await;
        let pods = pods.map_err(failed_to("list the node's pods"))?;
        let progress = self.advance_on(&Vec::from_iter(&pods), scope).await?;
        // A pod that came to be ignored after its release would stay outside its set.
        let is_stray = |pod: &Pod| {
            Release::on(pod).is_some()
                && matches!(self.options.treatment(pod), Treatment::Ignore(_))
        };
        if progress.outcome == Outcome::Drained && pods.iter().any(is_stray) {
            self.undo_surges().await?;
        }
        Ok(progress)
    }

    async fn advance_on(&mut self, pods: &[&Pod], scope: &mut Scope) -> Result<Progress, Error> {
        let mut leaving = pods.to_vec();
        leaving.retain(|pod| !matches!(self.options.treatment(pod), Treatment::Ignore(_)));
        let covers_all =
            |(watches, _): &(Watches, _)| leaving.iter().all(|pod| watches.covers(pod));
        let (_, caches) = if let Some(known) = scope.take().filter(covers_all) {
            scope.insert(known)
        } else {
            let namespaces = leaving.iter().filter_map(|pod| pod.namespace()).collect();
            let mut watches = Watches::new(self.connection.client(), namespaces);
            let caches = Caches::new(&mut watches);
            watches.filled().await?;
            scope.insert((watches, caches))
        };
        (caches.find_owners(&leaving).await).map_err(failed_to("read the pods' workloads"))?;
        let around = caches.around(&leaving);
        let progress = self.observe_in(pods, &around, Timestamp::now());
        Ok(if self.evict().await {
            self.observe_in(pods, &around, Timestamp::now())
        } else {
            progress
        })
    }
}

async fn changed(scope: &mut Scope) {
    match scope {
        Some((watches, _)) => watches.changed().await,
        None => std::future::pending().await,
    }
}

/// The pods of the node, in any namespace.
struct Residents {
    store: reflector::Store<Pod>,
    events: BoxStream<'static, watcher::Result<watcher::Event<Pod>>>,
    is_synced: bool,
}

impl Residents {
    fn new(client: Client, node: &str) -> Self {
        let (store, writer) = reflector::store();
        let events = watcher(
            Api::all(client),
            watcher::Config::default().fields(&on_node(node)),
        );
        Self {
            store,
            events: events.default_backoff().reflect(writer).boxed(),
            is_synced: false,
        }
    }

    fn all(&self) -> Vec<Arc<Pod>> {
        self.store.state()
    }

    async fn changed(&mut self) {
        while let Some(event) = self.events.next().await {
            match event {
                Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => {}
                Ok(_) => {
                    self.is_synced = true;
                    return;
                }
                Err(error) => tracing::warn!(%error, "a drain's watch of pods failed; retrying"),
            }
        }
        std::future::pending::<()>().await;
    }
}
