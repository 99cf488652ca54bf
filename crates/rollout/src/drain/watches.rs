//! Watches for a drain that runs without a manager.

use std::{collections::BTreeSet, sync::Arc};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, ResourceExt};
use tokio::{sync::Notify, task::JoinSet};
use windlass_runtime::{Cache, Cacheable, Namespaces, View, WatchError};

use super::caches::Source;

/// Each namespace takes a watch for each kind. Beyond this many, one for the cluster costs less.
const MOST_NAMESPACES: usize = 8;

/// Keeps caches filled for the namespaces of some pods, until it is dropped.
pub(crate) struct Watches {
    client: Client,
    namespaces: Namespaces,
    tasks: JoinSet<WatchError>,
    unfilled: Vec<BoxFuture<'static, ()>>,
    changes: Arc<Notify>,
}

impl Watches {
    pub(crate) fn new(client: Client, namespaces: BTreeSet<String>) -> Self {
        let is_few = namespaces.len() <= MOST_NAMESPACES;
        let namespaces = if namespaces.is_empty() {
            [client.default_namespace().to_owned()].into()
        } else {
            namespaces
        };
        Self {
            namespaces: (Namespaces::only(namespaces).ok().filter(|_| is_few)).unwrap_or_default(),
            client,
            tasks: JoinSet::new(),
            unfilled: Vec::new(),
            changes: Arc::default(),
        }
    }

    pub(super) fn covers(&self, pod: &Pod) -> bool {
        self.namespaces
            .contains(&pod.namespace().unwrap_or_default())
    }

    /// Waits for the first list of each cache.
    pub(crate) async fn filled(&mut self) -> Result<(), WatchError> {
        tokio::select! {
            _ = join_all(self.unfilled.drain(..)) => Ok(()),
            Some(Ok(error)) = self.tasks.join_next() => Err(error),
        }
    }

    /// Waits until a cache has changed since the last call.
    pub(crate) async fn changed(&mut self) {
        self.changes.notified().await;
    }
}

impl Source for Watches {
    fn cache<K: Cacheable<DynamicType = ()>>(&mut self, view: View<K>) -> Cache<K> {
        let cache = Cache::of(
            self.client.clone(),
            (),
            view.within(self.namespaces.clone()),
        );
        let (watched, awaited, changes) = (cache.clone(), cache.clone(), self.changes.clone());
        cache.on_change(move |_, _| changes.notify_one());
        self.tasks.spawn(async move {
            let Err(error) = watched.watch().await;
            error
        });
        self.unfilled
            .push(async move { awaited.synced().await }.boxed());
        cache
    }
}
