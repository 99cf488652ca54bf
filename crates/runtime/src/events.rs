use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Client, Resource,
    runtime::events::{Event, EventType, Recorder},
};
use tokio::sync::mpsc;
use windlass_conditions::shorten;

use crate::ErrorExt;

/// The server refuses an Event with a longer note.
const MAX_NOTE_BYTES: usize = 1024;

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
        let recorder = Recorder::new(client, reporter.into());
        let publisher = async move {
            while let Some((event, about)) = receiver.recv().await {
                if let Err(error) = recorder.publish(&event, &about).await {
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
