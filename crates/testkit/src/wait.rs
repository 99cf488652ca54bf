use std::{fmt::Debug, time::Duration};

use futures::StreamExt as _;
use kube::{
    Api, Resource,
    runtime::watcher::{self, watcher},
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{sleep, timeout};

use crate::{Error, Result, report, view::View};

pub(crate) const DEFAULT_LIMIT: Duration = Duration::from_mins(1);
pub(crate) const RETRY: Duration = Duration::from_millis(100);

/// A wait with other settings than those of [`wait_for`] and its siblings.
///
/// ```no_run
/// # use std::time::Duration;
/// # use windlass_testkit::Wait;
/// # async fn example(pods: kube::Api<k8s_openapi::api::core::v1::Pod>) -> windlass_testkit::Result<()> {
/// let wait = Wait::new().within(Duration::from_secs(5)).labels("app=web");
/// wait.for_list(&pods, |pods| pods.len() == 3).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Wait {
    limit: Duration,
    selection: watcher::Config,
}

impl Default for Wait {
    fn default() -> Self {
        Self {
            limit: DEFAULT_LIMIT,
            selection: watcher::Config::default(),
        }
    }
}

impl Wait {
    /// A wait of at most 60 s that sees every object.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives up after this long.
    pub fn within(mut self, limit: Duration) -> Self {
        self.limit = limit;
        self
    }

    /// Sees only the objects that match this label selector.
    pub fn labels(mut self, selector: &str) -> Self {
        self.selection = self.selection.labels(selector);
        self
    }

    /// See [`wait_for`].
    ///
    /// # Errors
    ///
    /// At the deadline, with the object and its events.
    pub async fn for_object<K>(
        self,
        api: &Api<K>,
        name: &str,
        mut done: impl FnMut(&K) -> bool,
    ) -> Result<K>
    where
        K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + 'static,
    {
        let what = format!("{}/{name} to meet the condition", api.resource_url());
        self.named(name)
            .watch(api, what, |seen| {
                seen.first().filter(|object| done(object)).cloned()
            })
            .await
    }

    /// See [`wait_gone`].
    ///
    /// # Errors
    ///
    /// At the deadline, with the object and its events.
    pub async fn gone<K>(self, api: &Api<K>, name: &str) -> Result<()>
    where
        K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + 'static,
    {
        let what = format!("{}/{name} to be gone", api.resource_url());
        self.named(name)
            .watch(api, what, |seen| seen.is_empty().then_some(()))
            .await
    }

    /// See [`wait_for_list`].
    ///
    /// # Errors
    ///
    /// At the deadline, with the objects and their events.
    pub async fn for_list<K>(
        self,
        api: &Api<K>,
        mut done: impl FnMut(&[K]) -> bool,
    ) -> Result<Vec<K>>
    where
        K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + 'static,
    {
        let selector = self.selection.label_selector.as_ref();
        let selector = selector
            .map(|labels| format!(" with labels {labels}"))
            .unwrap_or_default();
        let what = format!("{}{selector} to meet the condition", api.resource_url());
        self.watch(api, what, |seen| done(seen).then(|| seen.to_vec()))
            .await
    }

    /// See [`eventually`].
    ///
    /// # Errors
    ///
    /// At the deadline, with the last attempt's error.
    pub async fn eventually<T, E, Fut>(
        self,
        what: &str,
        mut attempt: impl FnMut() -> Fut,
    ) -> Result<T>
    where
        E: Debug,
        Fut: Future<Output = Result<T, E>>,
    {
        let mut report = "the first attempt never finished".to_owned();
        let attempts = async {
            loop {
                match attempt().await {
                    Ok(value) => return value,
                    Err(error) => report = format!("the last attempt gave: {error:?}"),
                }
                sleep(RETRY).await;
            }
        };
        let outcome = timeout(self.limit, attempts).await;
        outcome.map_err(|_| Error::Timeout {
            what: what.to_owned(),
            after: self.limit,
            report,
        })
    }

    fn named(mut self, name: &str) -> Self {
        self.selection = self.selection.fields(&format!("metadata.name={name}"));
        self
    }

    async fn watch<K, T>(
        self,
        api: &Api<K>,
        what: String,
        mut check: impl FnMut(&[K]) -> Option<T>,
    ) -> Result<T>
    where
        K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + 'static,
    {
        let mut view = View::default();
        let mut failure = Some("the server never answered".to_owned());
        let mut events = watcher(api.clone(), self.selection).boxed();
        let watching = async {
            while let Some(event) = events.next().await {
                match event {
                    Ok(event) => {
                        if view.update(event) {
                            failure = None;
                            if let Some(outcome) = check(&view.objects) {
                                return Some(outcome);
                            }
                        }
                    }
                    // The server may be restarting, or a binding not yet in force.
                    Err(error) => {
                        failure = Some(error.to_string());
                        sleep(RETRY).await;
                    }
                }
            }
            None
        };
        if let Ok(Some(outcome)) = timeout(self.limit, watching).await {
            return Ok(outcome);
        }
        let objects = report::to_json(&view.objects);
        let report = report::describe(api.clone().into_client(), objects, failure).await;
        Err(Error::Timeout {
            what,
            after: self.limit,
            report,
        })
    }
}

/// Watches until the object exists and `done` holds for it, and returns it in that state.
///
/// # Errors
///
/// After 60 s, with the object and its events.
pub async fn wait_for<K>(api: &Api<K>, name: &str, done: impl FnMut(&K) -> bool) -> Result<K>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + 'static,
{
    Wait::new().for_object(api, name, done).await
}

/// Watches until no object has this name.
///
/// # Errors
///
/// After 60 s, with the object and its events.
pub async fn wait_gone<K>(api: &Api<K>, name: &str) -> Result<()>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + 'static,
{
    Wait::new().gone(api, name).await
}

/// Watches until `done` holds for all the objects together, sorted by namespace and name, and
/// returns them. [`Wait::labels`] narrows the list.
///
/// # Errors
///
/// After 60 s, with the objects and their events.
pub async fn wait_for_list<K>(api: &Api<K>, done: impl FnMut(&[K]) -> bool) -> Result<Vec<K>>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + 'static,
{
    Wait::new().for_list(api, done).await
}

/// Repeats `attempt` every 100 ms until it returns `Ok`.
///
/// This is for changes that no watch shows, such as a binding or an admission policy coming into
/// force.
///
/// ```no_run
/// # async fn example(pods: kube::Api<k8s_openapi::api::core::v1::Pod>) -> windlass_testkit::Result<()> {
/// let all = kube::api::ListParams::default();
/// windlass_testkit::eventually("the right to list pods", || pods.list(&all)).await?;
/// # Ok(())
/// # }
/// ```
///
/// # Errors
///
/// After 60 s, with the last attempt's error.
pub async fn eventually<T, E, Fut>(what: &str, attempt: impl FnMut() -> Fut) -> Result<T>
where
    E: Debug,
    Fut: Future<Output = Result<T, E>>,
{
    Wait::new().eventually(what, attempt).await
}
