//! `windlass wait`: follows one of the operator's resources until it is ready or stalled.

use std::{io::Write, pin::pin, time::Duration};

use anyhow::{Context, bail};
use futures::{StreamExt, stream::BoxStream};
use kube::{
    Api, Client, ResourceExt,
    api::DynamicObject,
    runtime::{WatchStreamExt, watcher},
};
use windlass_api::{paralus::RETRY, steps::StepRecord};
use windlass_conditions::{READY, STALLED};
use windlass_manifests::Kind;
use windlass_runtime::{ErrorExt, Key};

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
pub(crate) enum Standing {
    /// The status isn't about the latest spec or retry request.
    Unseen,
    UnderWay(String),
    Ended(Ending),
}

impl Standing {
    pub(crate) fn of(object: &DynamicObject) -> Self {
        let (status, generation) = (&object.data["status"], object.metadata.generation);
        let conditions = || status["conditions"].as_array().into_iter().flatten();
        let condition = |type_| conditions().find(|own| own["type"] == type_);
        let Some(ready) =
            condition(READY).filter(|own| own["observedGeneration"].as_i64() >= generation)
        else {
            return Self::Unseen;
        };
        let is_deleted = object.metadata.deletion_timestamp.is_some();
        let retry = object.annotations().get(RETRY).map_or("", String::as_str);
        if let Some(attempt) = status["record"]["attempt"].as_str()
            && attempt != StepRecord::attempt_for(generation, retry)
            && !is_deleted
            && object.data["spec"]["suspend"] != true
        {
            return Self::Unseen;
        }
        let message =
            |own: &serde_json::Value| one_line(own["message"].as_str().unwrap_or_default());
        match condition(STALLED).filter(|own| own["status"] == "True") {
            Some(stalled) => Self::Ended(Ending::Stalled(message(stalled))),
            None if ready["status"] == "True" && !is_deleted => {
                Self::Ended(Ending::Ready(message(ready)))
            }
            None => Self::UnderWay(message(ready)),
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
        // The server names the object only if it knows the kind.
        Err(kube::Error::Api(status)) if status.code == 404 => match status.details {
            Some(details) if !details.name.is_empty() => Ok(None),
            _ => bail!("the cluster lacks the operator's CRDs. {REMEDY}"),
        },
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
    let api = match key.namespace.as_ref().filter(|_| kind.is_namespaced()) {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    };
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
            match Standing::of(&self.object) {
                Standing::Ended(ending) => return Ok(ending),
                Standing::UnderWay(message) if message != self.last_message => {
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
            Standing::of(&from_value(json!({ "metadata": metadata, "status": status })).unwrap())
        };
        let (ready, stalled) = ([(READY, "True")], [(READY, "False"), (STALLED, "True")]);
        assert_eq!(
            standing(2, "first", &ready),
            Standing::Ended(Ending::Ready("a b".into()))
        );
        assert_eq!(
            standing(2, "first", &stalled),
            Standing::Ended(Ending::Stalled("a b".into()))
        );
        assert_eq!(
            standing(2, "first", &stalled[..1]),
            Standing::UnderWay("a b".into())
        );
        assert_eq!(standing(1, "first", &ready), Standing::Unseen);
        assert_eq!(standing(2, "second", &stalled), Standing::Unseen);
    }
}
