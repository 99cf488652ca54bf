use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Pod};
use serde_json::{Value, json};
use windlass_health::stuck_pod;

use crate::{
    parse,
    recorded::{last, ready_pod},
};

fn set(spec: &Value) -> StatefulSet {
    parse(json!({
        "metadata": {"name": "db", "uid": "set", "generation": 3},
        "spec": spec,
        "status": {"observedGeneration": 3, "updateRevision": "db-new"},
    }))
}

fn member(mut pod: Pod, ordinal: u8, revision: &str) -> Pod {
    pod.metadata = parse(json!({
        "name": format!("db-{ordinal}"),
        "labels": {"controller-revision-hash": revision},
        "ownerReferences": [{"uid": "set", "controller": true}],
    }));
    pod
}

#[test]
fn names_the_pod_and_the_remedy() {
    let pods = [
        member(ready_pod(), 0, "db-old"),
        member(last("crash-loop"), 1, "db-bad"),
    ];
    assert_eq!(
        stuck_pod(&set(&json!({})), &pods).unwrap().to_string(),
        "pod db-1 of the old revision db-bad blocks the update (container app is in a crash loop, with exit code 3); \
         delete that pod to have it recreated from the new revision"
    );
}

#[test]
fn names_no_pod_whose_deletion_would_not_help() {
    let plain = set(&json!({}));
    let broken = member(last("crash-loop"), 1, "db-bad");
    let broken_too = member(last("crash-loop"), 2, "db-new");
    assert_eq!(stuck_pod(&plain, [&broken_too]), None);
    assert_eq!(
        stuck_pod(&plain, [&member(last("migrate"), 1, "db-bad")]),
        None
    );
    assert_eq!(
        stuck_pod(
            &set(&json!({"updateStrategy": {"rollingUpdate": {"partition": 2}}})),
            [&broken]
        ),
        None
    );
    assert_eq!(
        stuck_pod(
            &set(&json!({"podManagementPolicy": "Parallel"})),
            [&broken, &broken_too]
        ),
        None
    );

    let mut unobserved = plain.clone();
    unobserved.metadata.generation = Some(4);
    assert_eq!(stuck_pod(&unobserved, [&broken]), None);
    let mut namesake = plain;
    namesake.metadata.uid = Some("another".into());
    assert_eq!(stuck_pod(&namesake, [&broken]), None);
}
