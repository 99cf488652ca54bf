use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1 as stored},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api, Client, Resource,
    api::{ObjectMeta, PostParams},
    runtime::events::{Event, EventType, Recorder, Reporter},
};
use tokio::sync::mpsc;
use windlass_conditions::shorten;

use crate::ErrorExt;

/// The server refuses an Event with a longer note.
const MAX_NOTE_BYTES: usize = 1024;

/// kube names an Event after its object, with a dot and 16 digits added, and a name has at most 253.
const MAX_NAME_FOR_RECORDER: usize = 253 - 17;

/// Events beyond this many unsent ones are dropped: they must never hold up or outgrow the work.
const BACKLOG: usize = 1024;

/// Records Kubernetes Events in the background, with no guarantee of delivery.
///
/// Record on a change, not on every reconcile: each call is a request.
#[derive(Clone, Debug)]
pub struct Events(mpsc::Sender<(Event, ObjectReference)>);

impl Events {
    /// The handle, and the future that sends what it is given.
    pub(crate) fn new(client: Client, reporter: &str) -> (Self, impl Future<Output = ()> + use<>) {
        let (sender, mut receiver) = mpsc::channel::<(Event, ObjectReference)>(BACKLOG);
        let reporter = Reporter::from(reporter);
        let recorder = Recorder::new(client.clone(), reporter.clone());
        let publisher = async move {
            while let Some((event, about)) = receiver.recv().await {
                let outcome = if about.name.as_ref().map_or(0, String::len) <= MAX_NAME_FOR_RECORDER
                {
                    recorder.publish(&event, &about).await
                } else {
                    publish_unnamed(&client, &reporter, &event, about).await
                };
                if let Err(error) = outcome {
                    tracing::debug!(
                        cause = error.describe(),
                        reason = event.reason,
                        "can't record an Event"
                    );
                }
            }
        };
        (Self(sender), publisher)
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
        let event = Event {
            type_,
            reason: reason.into(),
            note: Some(shorten(note, MAX_NOTE_BYTES).into()),
            action: "Reconcile".into(),
            secondary: None,
        };
        if self.0.try_send((event, about)).is_err() {
            tracing::debug!(reason, "dropping an Event");
        }
    }
}

/// Leaves the Event's name to the server, which shortens the prefix. Repeats aren't merged.
async fn publish_unnamed(
    client: &Client,
    reporter: &Reporter,
    event: &Event,
    about: ObjectReference,
) -> kube::Result<()> {
    let events = Api::namespaced(
        client.clone(),
        about.namespace.as_deref().unwrap_or("default"),
    );
    let type_ = match event.type_ {
        EventType::Normal => "Normal",
        EventType::Warning => "Warning",
    };
    let event = stored::Event {
        metadata: ObjectMeta {
            generate_name: about.name.clone(),
            ..ObjectMeta::default()
        },
        type_: Some(type_.into()),
        reason: Some(event.reason.clone()),
        note: event.note.clone(),
        action: Some(event.action.clone()),
        event_time: Some(MicroTime(Timestamp::now())),
        regarding: Some(about),
        reporting_controller: Some(reporter.controller.clone()),
        reporting_instance: Some(
            reporter
                .instance
                .as_ref()
                .unwrap_or(&reporter.controller)
                .clone(),
        ),
        ..stored::Event::default()
    };
    events
        .create(&PostParams::default(), &event)
        .await
        .map(drop)
}
