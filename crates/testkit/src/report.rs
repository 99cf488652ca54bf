//! The text of a failed wait.

use std::time::Duration;

use k8s_openapi::api::core::v1::Event;
use kube::{Api, Client, api::ListParams};
use serde::Serialize;
use serde_json::Value;
use tokio::time::timeout;

/// More objects than this are only named.
const SHOWN: usize = 10;
const EVENTS_LIMIT: Duration = Duration::from_secs(5);

pub(crate) fn to_json(objects: &[impl Serialize]) -> Vec<Value> {
    objects
        .iter()
        .filter_map(|object| serde_json::to_value(object).ok())
        .collect()
}

pub(crate) async fn describe(
    client: Client,
    mut objects: Vec<Value>,
    failure: Option<String>,
) -> String {
    let mut sections = Vec::new();
    match failure {
        Some(failure) => sections.push(format!("the watch was failing: {failure}\n")),
        None if objects.is_empty() => sections.push("no such object exists".to_owned()),
        None => {}
    }
    let rest = objects.split_off(objects.len().min(SHOWN));
    let shown = objects
        .into_iter()
        .map(|object| with_events(&client, object));
    sections.extend(futures::future::join_all(shown).await);
    if !rest.is_empty() {
        let names: Vec<_> = rest
            .iter()
            .filter_map(|object| object["metadata"]["name"].as_str())
            .collect();
        sections.push(format!("and {} more: {}", rest.len(), names.join(", ")));
    }
    sections.join("---\n")
}

async fn with_events(client: &Client, mut object: Value) -> String {
    redact(&mut object);
    let yaml = serde_yaml::to_string(&object).unwrap_or_else(|_| format!("{object}\n"));
    let metadata = &object["metadata"];
    let api: Api<Event> = match metadata["namespace"].as_str() {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    let uid = metadata["uid"].as_str().unwrap_or_default();
    let params = ListParams::default().fields(&format!("involvedObject.uid={uid}"));
    let events = match timeout(EVENTS_LIMIT, api.list(&params)).await {
        Ok(Ok(events)) if events.items.is_empty() => " none".to_owned(),
        Ok(Ok(events)) => lines(events.items),
        Ok(Err(error)) => format!(" could not be listed: {error}"),
        Err(_) => " could not be listed in time".to_owned(),
    };
    format!("{yaml}events:{events}\n")
}

/// Drops the noise, and a Secret's values, which would otherwise end up in a CI log.
fn redact(object: &mut Value) {
    let secret = object["kind"] == "Secret";
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
        if let Some(annotations) = metadata
            .get_mut("annotations")
            .and_then(Value::as_object_mut)
        {
            annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        }
    }
    if secret && let Some(data) = object.get_mut("data").and_then(Value::as_object_mut) {
        data.values_mut()
            .for_each(|value| *value = "(hidden)".into());
    }
}

fn lines(mut events: Vec<Event>) -> String {
    events.sort_by_key(|event| event.metadata.creation_timestamp.clone());
    let line = |event: Event| {
        let count = event
            .series
            .and_then(|series| series.count)
            .or(event.count)
            .unwrap_or(1);
        let [type_, reason, message] =
            [event.type_, event.reason, event.message].map(Option::unwrap_or_default);
        format!("\n  {type_} {reason} (x{count}): {message}")
    };
    events.into_iter().map(line).collect()
}
