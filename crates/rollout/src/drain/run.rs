//! A drain from start to end, driven by watches.

use std::{fmt::Debug, sync::Arc, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use k8s_openapi::api::{
    core::v1::{Node, Pod},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api, Client, Resource,
    runtime::{WatchStreamExt, reflector, watcher},
};
use serde::de::DeserializeOwned;
use windlass_health::{meta::uid, node::is_cordoned};

use super::{
    Drain, Error, on_node,
    progress::{Outcome, Progress},
};
use crate::objects::borrowed;

impl Drain {
    /// Cordons the node and drains it, calling `report` whenever the progress changes.
    ///
    /// The node stays cordoned, whatever the end. Dropping the future stops the evictions.
    ///
    /// # Errors
    /// [`Error::Unfinished`] after a refusal or the timeout, and as for [`advance`](Self::advance).
    pub async fn run(mut self, mut report: impl FnMut(&Progress)) -> Result<Progress, Error> {
        let client = self.connection.client();
        let mut node = Mirror::<Node>::new(&client, &format!("metadata.name={}", self.node));
        let mut pods = Mirror::<Pod>::new(&client, &on_node(&self.node));
        let mut budgets = Mirror::<PodDisruptionBudget>::new(&client, "");

        let mut progress = self.advance().await?;
        let mut reported = None;
        loop {
            let wake = tokio::time::sleep(progress.recheck_after.take().unwrap_or(Duration::MAX));
            if reported.as_ref() != Some(&progress) {
                report(&progress);
            }
            match progress.outcome {
                Outcome::Draining => reported = Some(progress),
                Outcome::Drained => return Ok(progress),
                Outcome::Refused | Outcome::TimedOut => {
                    return Err(Error::Unfinished(progress.into()));
                }
            }
            let mut wake = std::pin::pin!(wake);
            loop {
                tokio::select! {
                    () = node.changed() => {}
                    () = pods.changed() => {}
                    () = budgets.changed() => {}
                    () = &mut wake => break,
                }
                if node.is_synced && pods.is_synced && budgets.is_synced {
                    break;
                }
            }

            let is_closed = node
                .all()
                .iter()
                .any(|node| uid(&**node) == self.node_uid && is_cordoned(node));
            progress = if is_closed && pods.is_synced && budgets.is_synced {
                let seen = self
                    .advance_on(&borrowed(&pods.all()), &borrowed(&budgets.all()))
                    .await;
                // A watch may lag, so the last word is the server's.
                if seen.outcome == Outcome::Draining {
                    seen
                } else {
                    self.advance().await?
                }
            } else {
                self.advance().await?
            };
        }
    }
}

/// The objects that a watch has shown.
struct Mirror<K: Resource<DynamicType = ()> + 'static> {
    store: reflector::Store<K>,
    events: BoxStream<'static, watcher::Result<watcher::Event<K>>>,
    is_synced: bool,
}

impl<K> Mirror<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync,
{
    fn new(client: &Client, fields: &str) -> Self {
        let (store, writer) = reflector::store();
        let events = watcher(
            Api::all(client.clone()),
            watcher::Config::default().fields(fields),
        );
        Self {
            store,
            events: events.default_backoff().reflect(writer).boxed(),
            is_synced: false,
        }
    }

    fn all(&self) -> Vec<Arc<K>> {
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
                Err(error) => {
                    tracing::warn!(kind = %K::kind(&()), %error, "a drain's watch failed; retrying");
                }
            }
        }
        std::future::pending::<()>().await;
    }
}
