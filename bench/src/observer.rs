use std::{fmt::Debug, pin::pin, time::Duration};

use anyhow::{Context, Result};
use futures::StreamExt;
use kube::{
    Api, Resource,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde::de::DeserializeOwned;
use tokio::{sync::watch, task::JoinSet, time::timeout};

const PATIENCE: Duration = Duration::from_mins(20);

/// A summary of some objects, kept by a watch that is open before the clock starts.
pub(crate) struct Observer<S> {
    summary: watch::Receiver<Option<S>>,
    _task: JoinSet<()>,
}

impl<S: Default + Send + Sync + 'static> Observer<S> {
    /// `take_in` gets each version of an object, and whether the object still exists.
    pub(crate) async fn start<K>(api: Api<K>, take_in: fn(&mut S, K, bool)) -> Result<Self>
    where
        K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let (sender, summary) = watch::channel(None);
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut events =
                pin!(watcher::watcher(api, watcher::Config::default()).default_backoff());
            let mut listed = S::default();
            let change = |object, exists| {
                sender.send_modify(|s| take_in(s.get_or_insert_default(), object, exists));
            };
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Init) => listed = S::default(),
                    Ok(Event::InitApply(object)) => take_in(&mut listed, object, true),
                    Ok(Event::InitDone) => {
                        sender.send_replace(Some(std::mem::take(&mut listed)));
                    }
                    Ok(Event::Apply(object)) => change(object, true),
                    Ok(Event::Delete(object)) => change(object, false),
                    Err(error) => eprintln!("a watch of the benchmark starts again: {error}"),
                }
            }
        });
        let observer = Self {
            summary,
            _task: task,
        };
        observer.until("the first list", |_| true).await?;
        Ok(observer)
    }

    pub(crate) async fn until(&self, what: &str, holds: impl Fn(&S) -> bool) -> Result<()> {
        let mut summary = self.summary.clone();
        let reached = summary.wait_for(|summary| summary.as_ref().is_some_and(&holds));
        let outcome = timeout(PATIENCE, reached).await;
        outcome.with_context(|| format!("waited in vain for {what}"))??;
        Ok(())
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&S) -> T) -> T {
        match &*self.summary.borrow() {
            Some(summary) => read(summary),
            None => read(&S::default()),
        }
    }
}
