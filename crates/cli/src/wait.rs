//! `windlass wait`: follows one of the operator's resources until it is ready or stalled.

use std::{io::Write, pin::pin, time::Duration};

use anyhow::{Context, bail};
use futures::{StreamExt, stream::BoxStream};
use kube::{
    Api, Client, ResourceExt,
    api::DynamicObject,
    runtime::{WatchStreamExt, watcher},
};
use windlass_api::current_summary;
use windlass_manifests::Kind;
use windlass_runtime::{ErrorExt, Key, api_in};

use crate::{fit::REMEDY, output::one_line};

/// How a wait ends. The text is one line for people.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub enum Ending {
    /// With the message of the condition `Ready`.
    Ready(String),
    /// A person must act, for this cause.
    Stalled(String),
    /// With what it was still waiting for.
    TimedOut(String),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum WaitState {
    /// The status isn't about the latest spec or retry request.
    Unseen,
    UnderWay(String),
    Ended(Ending),
}

impl WaitState {
    pub(crate) fn of(object: &DynamicObject) -> Self {
        let Some(summary) = current_summary(&object.metadata, &object.data) else {
            return Self::Unseen;
        };
        let message = one_line(&summary.message);
        if summary.is_stalled() {
            Self::Ended(Ending::Stalled(message))
        } else if summary.is_ready() && object.metadata.deletion_timestamp.is_none() {
            Self::Ended(Ending::Ready(message))
        } else {
            Self::UnderWay(message)
        }
    }
}

/// The resource, or `None` if there is none of that name.
pub(crate) async fn get(
    api: &Api<DynamicObject>,
    name: &str,
) -> anyhow::Result<Option<DynamicObject>> {
    match api.get(name).await {
        Ok(object) => Ok(Some(object)),
        Err(error) if error.is_unserved() => {
            bail!("the cluster lacks the operator's CRDs. {REMEDY}")
        }
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => Err(error).context(format!("can't read {name}")),
    }
}

/// Waits, and writes a line to `progress` whenever the resource says something new.
///
/// It waits out an outage of the server.
///
/// # Errors
/// If the resource doesn't exist, is deleted, or may not be watched.
pub async fn wait(
    client: &Client,
    kind: Kind,
    key: &Key,
    timeout: Option<Duration>,
    progress: &mut dyn Write,
) -> anyhow::Result<Ending> {
    let (resource, client) = (kind.resource(), client.clone());
    let namespace = key.namespace.as_deref().filter(|_| kind.is_namespaced());
    let api = api_in(client, namespace, &resource);
    let object = get(&api, &key.name).await?;
    let object = object.with_context(|| format!("there is no {} {key}", resource.kind))?;
    Follower::new(&api, object).follow(timeout, progress).await
}

/// Keeps one resource current. Its watch starts only if the resource hasn't ended already.
pub(crate) struct Follower {
    object: DynamicObject,
    events: BoxStream<'static, watcher::Result<watcher::Event<DynamicObject>>>,
    /// Whether the list that is being read has shown it.
    is_listed: bool,
    last_message: String,
}

impl Follower {
    pub(crate) fn new(api: &Api<DynamicObject>, object: DynamicObject) -> Self {
        let config =
            watcher::Config::default().fields(&format!("metadata.name={}", object.name_any()));
        Self {
            object,
            events: watcher(api.clone(), config).default_backoff().boxed(),
            is_listed: false,
            last_message: "the operator hasn't seen the latest change".into(),
        }
    }

    pub(crate) fn object(&self) -> &DynamicObject {
        &self.object
    }

    /// After a timeout, it can be called again.
    pub(crate) async fn follow(
        &mut self,
        timeout: Option<Duration>,
        progress: &mut dyn Write,
    ) -> anyhow::Result<Ending> {
        let mut deadline = pin!(tokio::time::sleep(timeout.unwrap_or(Duration::MAX)));
        loop {
            match WaitState::of(&self.object) {
                WaitState::Ended(ending) => return Ok(ending),
                WaitState::UnderWay(message) if message != self.last_message => {
                    // Nobody may be reading, as after `| head`. The wait is what counts.
                    let _ = writeln!(progress, "{message}");
                    self.last_message = message;
                }
                _ => {}
            }
            tokio::select! {
                () = &mut deadline => return Ok(Ending::TimedOut(self.last_message.clone())),
                event = self.events.next() => self.take(event.context("the watch has ended")?)?,
            }
        }
    }

    fn take(
        &mut self,
        event: watcher::Result<watcher::Event<DynamicObject>>,
    ) -> anyhow::Result<()> {
        let name = self.object.name_any();
        match event {
            Ok(watcher::Event::Init) => self.is_listed = false,
            Ok(watcher::Event::InitDone) if self.is_listed => {}
            Ok(watcher::Event::InitApply(own) | watcher::Event::Apply(own))
                if own.uid() == self.object.uid() =>
            {
                (self.object, self.is_listed) = (own, true);
            }
            Ok(_) => bail!("{name} is deleted"),
            Err(
                watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error),
            ) if matches!(error.code(), Some(401 | 403 | 404)) => {
                return Err(error).context(format!("can't watch {name}"));
            }
            Err(_) => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};
    use windlass_api::{paralus::RETRY, steps::StepRecord};
    use windlass_conditions::{READY, STALLED};

    use super::*;

    #[test]
    fn only_a_status_about_this_generation_and_retry_ends_the_wait() {
        let standing = |seen: i64, retry: &str, conditions: &[(&str, &str)]| {
            let conditions = conditions.iter().map(|(type_, status)| {
                json!({ "type": type_, "status": status, "message": "a\nb", "observedGeneration": seen })
            });
            let record = json!({ "attempt": StepRecord::attempt_for(Some(seen), "first") });
            let status = json!({ "conditions": conditions.collect::<Value>(), "record": record });
            let metadata = json!({ "generation": 2, "annotations": { RETRY: retry } });
            WaitState::of(&from_value(json!({ "metadata": metadata, "status": status })).unwrap())
        };
        let (ready, stalled) = ([(READY, "True")], [(READY, "False"), (STALLED, "True")]);
        assert_eq!(
            standing(2, "first", &ready),
            WaitState::Ended(Ending::Ready("a b".into()))
        );
        assert_eq!(
            standing(2, "first", &stalled),
            WaitState::Ended(Ending::Stalled("a b".into()))
        );
        assert_eq!(
            standing(2, "first", &stalled[..1]),
            WaitState::UnderWay("a b".into())
        );
        assert_eq!(standing(1, "first", &ready), WaitState::Unseen);
        assert_eq!(standing(2, "second", &stalled), WaitState::Unseen);
    }
}
