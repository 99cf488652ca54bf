//! Feeds a cache from a list and a watch.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, future::select_all, stream::BoxStream};
use kube::{
    core::{DeserializeGuard, PartialObjectMeta, PartialObjectMetaExt},
    runtime::watcher::{self, Event},
};

use super::{
    guard::Guard,
    handle::{Cache, Cacheable},
};
use crate::{Delays, ErrorExt, Key, api_in, errors};

/// Short, so that work resumes soon after the server does.
const RECONNECT: Delays = Delays::new(Duration::from_millis(100), Duration::from_secs(5));

/// A page is read whole before it is trimmed, so its size sets the peak of memory in a relist.
const PAGE_SIZE: u32 = 100;

/// Why a cache couldn't be filled for the first time.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WatchError {
    /// The server doesn't know the kind.
    #[error("the cluster doesn't serve {resource}: its CustomResourceDefinition isn't installed")]
    #[non_exhaustive]
    NotServed {
        /// The plural and the group.
        resource: String,
    },
    /// The request was refused, or never arrived.
    #[error("can't list {resource}{}", .namespace.as_ref().map(|name| format!(" in namespace {name}")).unwrap_or_default())]
    #[non_exhaustive]
    List {
        /// The plural and the group.
        resource: String,
        /// The namespace, unless the list was of the whole cluster.
        namespace: Option<String>,
        /// What went wrong.
        source: kube::Error,
    },
}

/// The generation in which each undecodable object was last reported.
type Reported = HashMap<Key, (Option<String>, Option<i64>)>;

impl<K: Cacheable> Cache<K> {
    /// Lists the objects, then follows their changes for as long as the future is polled.
    ///
    /// # Errors
    /// If the first list fails. Later failures are logged and retried.
    pub async fn watch(&self) -> Result<Infallible, WatchError> {
        let feeds = self.namespaces().each().enumerate();
        let feeds = feeds.map(|(feed, namespace)| Box::pin(self.follow(feed, namespace)));
        select_all(feeds).await.0
    }

    async fn follow(&self, feed: usize, namespace: Option<&str>) -> Result<Infallible, WatchError> {
        let mut events = self.events(namespace);
        let mut reported = Reported::new();
        let mut failures = 0;
        // Lists that succeed between watches that don't must not end the backoff.
        let mut fresh_starts: u32 = 0;
        loop {
            match events.next().await {
                Some(Ok(event)) => {
                    // `Init` comes before each attempt to list, so it proves nothing.
                    if !matches!(event, Event::Init) {
                        failures = 0;
                    }
                    if matches!(event, Event::Apply(_) | Event::Delete(_)) {
                        fresh_starts = 0;
                    }
                    self.take_in(feed, event, &mut reported);
                }
                Some(Err(watcher::Error::InitialListFailed(source)))
                    if self.shared.unlisted.borrow().contains(&feed) =>
                {
                    let resource = self.resource();
                    return Err(if source.is_not_found() {
                        WatchError::NotServed { resource }
                    } else {
                        WatchError::List {
                            resource,
                            namespace: namespace.map(Into::into),
                            source,
                        }
                    });
                }
                Some(Err(watcher::Error::WatchError(status)))
                    if status.code == 410 && failures == 0 =>
                {
                    failures += 1;
                    tracing::debug!(
                        resource = self.resource(),
                        "the watch fell behind; listing again"
                    );
                }
                Some(Err(error)) => {
                    failures += 1;
                    let cause =
                        errors::describe(std::error::Error::source(&error).unwrap_or(&error));
                    tracing::warn!(
                        resource = self.resource(),
                        namespace,
                        cause,
                        "the watch failed; retrying"
                    );
                    let delay = RECONNECT.after(failures.max(fresh_starts), &mut rand::rng());
                    tokio::time::sleep(delay).await;
                    // The server was away, and its etcd may have been restored. A watch from a
                    // version that it has yet to reach again would stay silent, and not fail.
                    if matches!(&error, watcher::Error::WatchStartFailed(why) if why.is_ambiguous())
                    {
                        events = self.events(namespace);
                        fresh_starts = fresh_starts.saturating_add(1);
                    }
                }
                None => events = self.events(namespace),
            }
        }
    }

    /// Whether the first list is in. Until then, an absent object means nothing.
    pub fn is_synced(&self) -> bool {
        self.shared.unlisted.borrow().is_empty()
    }

    /// Waits until the first list is in.
    pub async fn synced(&self) {
        // It fails only without a sender, and `self` holds that.
        let _ = self
            .shared
            .unlisted
            .subscribe()
            .wait_for(HashSet::is_empty)
            .await;
    }

    fn resource(&self) -> String {
        let (plural, group) = (K::plural(&self.shared.kind), K::group(&self.shared.kind));
        if group.is_empty() {
            plural.into()
        } else {
            format!("{plural}.{group}")
        }
    }

    fn events(
        &self,
        namespace: Option<&str>,
    ) -> BoxStream<'static, watcher::Result<Event<DeserializeGuard<K>>>> {
        let mut config = watcher::Config::default().page_size(PAGE_SIZE);
        if !self.shared.view.selector.selects_all() {
            config = config.labels_from(&self.shared.view.selector);
        }
        config.field_selector = self.shared.view.fields.map(String::from);
        let client = self.shared.watch_client.clone();
        let api = api_in::<Guard<K>>(client, namespace, &self.shared.kind);
        let guard = Guard::decode;
        watcher::watcher(api, config)
            .map_ok(move |event| match event {
                Event::Apply(object) => Event::Apply(guard(object)),
                Event::Delete(object) => Event::Delete(guard(object)),
                Event::InitApply(object) => Event::InitApply(guard(object)),
                Event::Init => Event::Init,
                Event::InitDone => Event::InitDone,
            })
            .boxed()
    }

    fn take_in(&self, feed: usize, event: Event<DeserializeGuard<K>>, reported: &mut Reported) {
        if let Event::Apply(guard) | Event::InitApply(guard) = &event
            && let Err(invalid) = &guard.0
        {
            let key = Key::of(guard);
            let generation = (invalid.metadata.uid.clone(), invalid.metadata.generation);
            if reported.insert(key.clone(), generation.clone()) != Some(generation) {
                tracing::warn!(resource = self.resource(), %key, error = invalid.error, "ignoring an object that doesn't decode");
                self.shared
                    .complaints
                    .read()
                    .iter()
                    .for_each(|listener| listener(invalid));
            }
        }
        match event {
            Event::Apply(DeserializeGuard(Ok(object))) => {
                let object = self.admit(object);
                self.change(|store| store.apply(feed, object));
            }
            Event::Apply(DeserializeGuard(Err(invalid))) => {
                let remains: PartialObjectMeta = invalid.metadata.into_response_partial();
                self.change(|store| store.delete(feed, &remains));
            }
            Event::Delete(object) => {
                reported.remove(&Key::of(&object));
                self.change(|store| store.delete(feed, &object));
            }
            Event::Init => self.change(|store| store.begin_list(feed)),
            Event::InitApply(DeserializeGuard(Ok(object))) => {
                let object = self.admit(object);
                self.change(|store| store.list(feed, object));
            }
            Event::InitApply(DeserializeGuard(Err(_))) => {}
            Event::InitDone => {
                self.change(|store| store.end_list(feed));
                self.shared
                    .unlisted
                    .send_if_modified(|feeds| feeds.remove(&feed));
            }
        }
    }
}
