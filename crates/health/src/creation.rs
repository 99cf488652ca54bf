//! Why a controller can't create its pods. Jobs, StatefulSets and DaemonSets say so only in Events.

use k8s_openapi::api::core::v1::{Event, Pod};

/// The field selector for the Events that [`explain_creation`] reads.
pub const FAILED_CREATE: &str = "reason=FailedCreate";

/// Why the workload with this UID can't create a pod, such as a missing account or a quota.
///
/// `pods` are the workload's. A refusal counts only if none of them was created after it.
pub fn explain_creation<'a, 'b>(
    uid: &str,
    events: impl IntoIterator<Item = &'a Event>,
    pods: impl IntoIterator<Item = &'b Pod>,
) -> Option<String> {
    let time = |event: &'a Event| event.last_timestamp.as_ref();
    let last = events
        .into_iter()
        .filter(|event| event.involved_object.uid.as_deref() == Some(uid))
        .filter(|event| event.reason.as_deref() == Some("FailedCreate"))
        .max_by_key(|event| (time(event), &event.metadata.name))?;
    let mut pods = pods.into_iter();
    if pods.any(|pod| pod.metadata.creation_timestamp.as_ref() > time(last)) {
        return None;
    }
    // What precedes this has the pod's generated name, which differs for each attempt.
    let message = last.message.as_deref()?;
    let cause = (message.split_once(" is forbidden: ")).map_or(message, |(_, cause)| cause);
    Some(format!("its pods can't be created: {cause}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_latest_refusal_of_this_workload_counts_until_a_pod_is_created() {
        let at = |second: u8| format!("2030-01-01T00:00:0{second}Z");
        let events = [
            ("job", 1, "no account"),
            ("job", 3, "quota"),
            ("other", 5, ""),
        ];
        let events = events.map(|(uid, second, cause)| {
            let message = format!("Error creating: pods \"p-{second}\" is forbidden: {cause}");
            from_value::<Event>(json!({
                "metadata": {}, "involvedObject": { "uid": uid }, "reason": "FailedCreate",
                "message": message, "lastTimestamp": at(second),
            }))
            .unwrap()
        });
        let with_pod_from = |second| {
            let pod = from_value(json!({ "metadata": { "creationTimestamp": at(second) } }));
            explain_creation("job", &events, [&pod.unwrap()])
        };
        assert_eq!(
            with_pod_from(2).unwrap(),
            "its pods can't be created: quota"
        );
        assert_eq!(with_pod_from(4), None);
    }
}
