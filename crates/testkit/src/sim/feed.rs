//! Turns one watch into a shared view, and into one task for each object.

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    future::pending,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt as _;
use kube::{
    Resource, ResourceExt as _,
    runtime::watcher::{self, Event, watcher},
};
use serde::de::DeserializeOwned;
use tokio::{sync::watch, time::sleep};

use super::{Mirror, World};

pub(super) const RETRY: Duration = Duration::from_millis(250);

/// The latest state of one object.
pub(super) struct Feed<K>(watch::Receiver<Arc<K>>);

impl<K> Feed<K> {
    pub(super) fn latest(&mut self) -> Arc<K> {
        Arc::clone(&self.0.borrow_and_update())
    }

    /// Waits until the object changes or `other` happens; after a failed write, only until the next
    /// try is due. Returns `false` once the object is gone.
    pub(super) async fn next(
        &mut self,
        outcome: kube::Result<()>,
        other: impl Future<Output = ()>,
    ) -> bool {
        let retry = async {
            match outcome {
                Ok(()) => pending().await,
                // The change that we lost to is on its way through the watch.
                Err(kube::Error::Api(status)) if status.is_conflict() => pending().await,
                Err(error) => {
                    tracing::debug!(%error, "a simulated component will try again");
                    sleep(RETRY).await;
                }
            }
        };
        tokio::select! {
            biased;
            changed = self.0.changed() => changed.is_ok(),
            () = retry => true,
            () = other => true,
        }
    }
}

/// Waits for a channel whose sender is in the [`World`], and so outlives every task.
pub(super) async fn changed<T>(receiver: &mut watch::Receiver<T>) {
    if receiver.changed().await.is_err() {
        pending::<()>().await;
    }
}

/// Watches a kind, keeps `mirror` current, and runs `worker` once for each UID.
pub(super) fn follow<K, Fut>(
    world: &Arc<World>,
    fields: Option<&str>,
    mirror: Option<&Mirror<K>>,
    worker: fn(Arc<World>, Feed<K>) -> Fut,
) where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    Fut: Future<Output = ()> + Send + 'static,
{
    let config = watcher::Config {
        field_selector: fields.map(str::to_owned),
        ..watcher::Config::default()
    };
    let mut events = watcher(world.all::<K>(), config).boxed();
    let (world, mirror) = (Arc::clone(world), mirror.cloned());
    tokio::spawn(async move {
        let mut feeds = HashMap::<_, watch::Sender<Arc<K>>>::new();
        let mut listed = HashSet::new();
        while let Some(event) = events.next().await {
            let Ok(event) = event else {
                sleep(RETRY).await;
                continue;
            };
            if let Some(mirror) = &mirror {
                mirror.send_if_modified(|view| view.update(event.clone()));
            }
            if let Event::InitApply(object) = &event {
                listed.insert(object.uid());
            }
            match event {
                Event::Init => listed.clear(),
                Event::InitDone => feeds.retain(|uid, _| listed.contains(uid)),
                Event::Delete(object) => drop(feeds.remove(&object.uid())),
                Event::Apply(object) | Event::InitApply(object) => {
                    let object = Arc::new(object);
                    feeds
                        .entry(object.uid())
                        .and_modify(|feed| drop(feed.send_replace(Arc::clone(&object))))
                        .or_insert_with(|| {
                            let (sender, receiver) = watch::channel(object);
                            tokio::spawn(worker(Arc::clone(&world), Feed(receiver)));
                            sender
                        });
                }
            }
        }
    });
}
