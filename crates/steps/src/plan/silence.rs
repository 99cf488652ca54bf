//! Tells a kind that never gets a status from one whose controller is only slow.

use std::sync::Arc;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::DynamicObject;

use super::context::{Context, Planned};
use crate::{action::Survey, observed::catch, target::Served};

/// Most controllers have answered by then, and the survey is saved.
const PATIENCE: SignedDuration = SignedDuration::from_secs(2);

/// A controller that has ignored an object for so long isn't merely slow.
const NEGLECT: SignedDuration = SignedDuration::from_mins(10);

/// Whether an object of this kind that has no status is unlikely to get one.
pub(super) fn is_silent(cx: &mut Context<'_>, kind: &Arc<Served>) -> Planned<bool> {
    let (since, known) = *cx
        .memory
        .silent
        .entry(kind.clone())
        .or_insert((cx.now, None));
    if known.is_some() || !cx.is_past(since + PATIENCE) {
        return Ok(known == Some(true));
    }
    let survey = catch(cx.observed.survey(kind))?.ok();
    let is_own = |object: &DynamicObject| cx.owns(object);
    let known = survey.map(|own| shows_silence(&own, &kind.resource.version, is_own, cx.now));
    cx.memory.silent.insert(kind.clone(), (since, known));
    Ok(known == Some(true))
}

fn shows_silence(
    survey: &Survey,
    version: &str,
    is_own: impl Fn(&DynamicObject) -> bool,
    now: Timestamp,
) -> bool {
    let versions = survey
        .definition
        .as_ref()
        .and_then(|own| own.data["spec"]["versions"].as_array());
    let root = (versions.into_iter().flatten())
        .find(|own| own["name"] == version)
        .map(|own| &own["schema"]["openAPIV3Schema"]);
    let holds_nothing = root.is_some_and(|root| {
        let status = &root["properties"]["status"];
        let schema = if status.is_null() { root } else { status };
        let has_fields = ["properties", "additionalProperties"]
            .iter()
            .any(|key| !status[key].is_null());
        !has_fields
            && schema["type"] == "object"
            && schema["x-kubernetes-preserve-unknown-fields"] != true
    });
    let is_neglected = |object: &DynamicObject| {
        let created = object.metadata.creation_timestamp.as_ref();
        !is_own(object) && created.is_some_and(|created| created.0 + NEGLECT < now)
    };
    let has_status = |object: &DynamicObject| {
        object.data["status"]
            .as_object()
            .is_some_and(|status| !status.is_empty())
    };
    holds_nothing
        || (survey.objects.iter().any(is_neglected) && !survey.objects.iter().any(has_status))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_schema_without_room_or_a_long_neglected_object_shows_it_and_nothing_else() {
        let object = |minute: &str, status: Value| json!({ "metadata": { "creationTimestamp": format!("2030-01-01T00:{minute}:00Z") }, "status": status });
        let (old, new) = (object("00", Value::Null), object("29", Value::Null));
        let with_fields = json!({ "type": "object", "properties": { "ready": {} } });
        let open = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
        for (status, objects, expected) in [
            (json!({ "type": "object" }), json!([new]), true),
            (Value::Null, json!([new]), true),
            (open, json!([new]), false),
            (with_fields.clone(), json!([new]), false),
            (with_fields.clone(), json!([old, new]), true),
            (
                with_fields,
                json!([old, object("20", json!({ "ready": true }))]),
                false,
            ),
        ] {
            let schema = json!({ "openAPIV3Schema": { "type": "object", "properties": { "status": status } } });
            let definition = json!({ "metadata": {}, "spec": { "versions": [{ "name": "v1", "schema": schema }] } });
            let survey = Survey {
                definition: from_value(definition).unwrap(),
                objects: from_value(objects.clone()).unwrap(),
            };
            let now = "2030-01-01T00:30:00Z".parse().unwrap();
            assert_eq!(
                shows_silence(&survey, "v1", |_| false, now),
                expected,
                "{status} {objects}"
            );
        }
    }
}
