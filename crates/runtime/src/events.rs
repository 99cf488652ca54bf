use std::{collections::HashMap, time::Duration};

use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api, Client, Resource,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
    runtime::events::Reporter,
};
use serde_json::json;
use tokio::{sync::mpsc, time::Instant};
use windlass_conditions::{EventType, shorten};

use crate::ErrorExt;

/// The server refuses an Event with a longer note.
const MAX_NOTE_BYTES: usize = 1024;

/// An Event is named after its object, with a dot and 16 digits added, and a name has at most 253.
const MAX_NAME_PREFIX: usize = 253 - 17;

/// Events beyond this many unsent ones are dropped: they must never hold up or outgrow the work.
const BACKLOG: usize = 1024;

/// A repeat within this time counts up the earlier Event, as with Kubernetes' own recorder.
const SERIES_GAP: Duration = Duration::from_mins(6);

/// Records Kubernetes Events in the background, with no guarantee of delivery.
///
/// Record on a change, not on every reconcile: each call is a request. A call that repeats an
/// earlier one word for word counts that Event up, and any other makes a new one.
///
/// ```
/// use k8s_openapi::api::core::v1::Service;
/// use windlass_runtime::Manager;
///
/// fn complain(manager: &Manager, service: &Service) {
///     manager.events().warning(service, "NoAddress", "the range 192.0.2.0/29 is used up");
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Events(mpsc::Sender<(Content, ObjectReference)>);

/// What two Events must share to be one series. The server lets no update change a note.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Content {
    /// The object's kind, namespace, name and UID.
    subject: [Option<String>; 4],
    type_: EventType,
    reason: String,
    note: String,
}

struct Series {
    name: String,
    count: i32,
    last_seen: Instant,
}

struct Publisher {
    client: Client,
    reporter: Reporter,
    recent: HashMap<Content, Series>,
}

impl Events {
    /// The handle, and the future that sends what it is given.
    pub(crate) fn new(client: Client, reporter: &str) -> (Self, impl Future<Output = ()> + use<>) {
        let (sender, mut receiver) = mpsc::channel::<(Content, ObjectReference)>(BACKLOG);
        let mut publisher = Publisher {
            client,
            reporter: reporter.into(),
            recent: HashMap::new(),
        };
        let publishing = async move {
            while let Some((content, about)) = receiver.recv().await {
                let reason = content.reason.clone();
                if let Err(error) = publisher.publish(content, about).await {
                    tracing::debug!(cause = error.describe(), reason, "can't record an Event");
                }
            }
        };
        (Self(sender), publishing)
    }

    /// Records that something went as intended.
    pub fn normal(&self, about: &impl Resource<DynamicType = ()>, reason: &str, note: &str) {
        tracing::info!(reason, "{note}");
        self.record(about.object_ref(&()), EventType::Normal, reason, note);
    }

    /// Records trouble.
    pub fn warning(&self, about: &impl Resource<DynamicType = ()>, reason: &str, note: &str) {
        tracing::warn!(reason, "{note}");
        self.record(about.object_ref(&()), EventType::Warning, reason, note);
    }

    pub(crate) fn record(
        &self,
        about: ObjectReference,
        type_: EventType,
        reason: &str,
        note: &str,
    ) {
        let content = Content {
            subject: [&about.kind, &about.namespace, &about.name, &about.uid].map(Clone::clone),
            type_,
            reason: reason.into(),
            note: shorten(note, MAX_NOTE_BYTES).into(),
        };
        if self.0.try_send((content, about)).is_err() {
            tracing::debug!(reason, "dropping an Event");
        }
    }
}

impl Publisher {
    async fn publish(&mut self, content: Content, about: ObjectReference) -> kube::Result<()> {
        let namespace = about.namespace.as_deref().unwrap_or("default");
        let events = Api::<Event>::namespaced(self.client.clone(), namespace);
        let now = Timestamp::now();
        self.recent
            .retain(|_, series| series.last_seen.elapsed() < SERIES_GAP);
        if let Some(series) = self.recent.get_mut(&content) {
            series.count = series.count.saturating_add(1);
            series.last_seen = Instant::now();
            let repeat = json!({ "count": series.count, "lastObservedTime": MicroTime(now) });
            let patch = Patch::Merge(json!({ "series": repeat }));
            match events
                .patch(&series.name, &PatchParams::default(), &patch)
                .await
            {
                // Someone deleted it, so a new series begins.
                Err(error) if error.is_not_found() => {}
                outcome => return outcome.map(drop),
            }
        }
        let name = event_name(about.name.as_deref().unwrap_or_default(), now);
        let event = self.event(&name, &content, about, now);
        events.create(&PostParams::default(), &event).await?;
        let series = Series {
            name,
            count: 1,
            last_seen: Instant::now(),
        };
        self.recent.insert(content, series);
        Ok(())
    }

    fn event(
        &self,
        name: &str,
        content: &Content,
        about: ObjectReference,
        now: Timestamp,
    ) -> Event {
        let Reporter {
            controller,
            instance,
        } = &self.reporter;
        let type_ = match content.type_ {
            EventType::Normal => "Normal",
            EventType::Warning => "Warning",
        };
        Event {
            metadata: ObjectMeta {
                name: Some(name.into()),
                ..ObjectMeta::default()
            },
            type_: Some(type_.into()),
            reason: Some(content.reason.clone()),
            note: Some(content.note.clone()),
            action: Some("Reconcile".into()),
            event_time: Some(MicroTime(now)),
            regarding: Some(about),
            reporting_controller: Some(controller.clone()),
            reporting_instance: Some(instance.as_ref().unwrap_or(controller).clone()),
            ..Event::default()
        }
    }
}

fn event_name(object: &str, now: Timestamp) -> String {
    let prefix: String = object.chars().take(MAX_NAME_PREFIX).collect();
    let prefix = prefix.trim_end_matches(['-', '.']);
    format!("{prefix}.{:x}", now.as_nanosecond())
}
