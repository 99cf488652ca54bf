use serde_json::{Value, json};
use windlass_health::Status::{Current, InProgress};

use crate::readiness::{both, object, says};

/// Checks that `ready` is current, and what it says once each given status field is changed.
fn check(ready: &Value, changes: &[(&str, Value, &str)]) {
    assert_eq!(both(ready), (Current, Current));
    for (field, value, expected) in changes {
        let mut object = ready.clone();
        object["status"][field] = value.clone();
        assert_eq!(says(&object), *expected, "{field}");
    }
}

#[test]
fn deployments() {
    let progressing =
        |status, reason| json!({"type": "Progressing", "status": status, "reason": reason});
    let done = progressing("True", "NewReplicaSetAvailable");
    let available = json!({"type": "Available", "status": "True"});
    let refused = json!({"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"});
    let mut ready = object(
        "apps/v1",
        "Deployment",
        json!({"replicas": 3, "progressDeadlineSeconds": 600}),
        json!({"replicas": 3, "updatedReplicas": 3, "readyReplicas": 3, "availableReplicas": 3, "conditions": [done, available]}),
    );
    check(
        &ready,
        &[
            ("replicas", json!(2), "InProgress: 2 of 3 pods are created"),
            (
                "replicas",
                json!(4),
                "InProgress: 1 surplus pod has yet to terminate",
            ),
            (
                "updatedReplicas",
                json!(1),
                "InProgress: 1 of 3 pods are updated",
            ),
            (
                "availableReplicas",
                json!(1),
                "InProgress: 1 of 3 pods are available",
            ),
            (
                "readyReplicas",
                json!(0),
                "InProgress: 0 of 3 pods are ready",
            ),
            (
                "conditions",
                json!([done]),
                "InProgress: the Deployment is not yet available",
            ),
            (
                "conditions",
                json!([available]),
                "InProgress: its controller has not yet finished the rollout",
            ),
            (
                "conditions",
                json!([refused]),
                "InProgress: its pods cannot be created or deleted: exceeded quota",
            ),
            (
                "conditions",
                json!([progressing("False", "ProgressDeadlineExceeded")]),
                "Failed: the Deployment made no progress within its progressDeadlineSeconds",
            ),
        ],
    );
    ready["spec"]["progressDeadlineSeconds"] = json!(i32::MAX);
    check(
        &ready,
        &[(
            "conditions",
            json!([available]),
            "Current: the object is ready",
        )],
    );
}

fn stateful_set(strategy: &Value, status: Value) -> Value {
    object(
        "apps/v1",
        "StatefulSet",
        json!({"replicas": 3, "updateStrategy": strategy}),
        status,
    )
}

#[test]
fn stateful_sets() {
    let status = json!({
        "replicas": 3, "readyReplicas": 3, "currentReplicas": 3, "updatedReplicas": 3,
        "currentRevision": "a", "updateRevision": "a",
    });
    check(
        &stateful_set(&json!({}), status),
        &[
            ("replicas", json!(1), "InProgress: 1 of 3 pods are created"),
            (
                "replicas",
                json!(5),
                "InProgress: 2 surplus pods have yet to terminate",
            ),
            (
                "readyReplicas",
                json!(2),
                "InProgress: 2 of 3 pods are ready",
            ),
            (
                "currentReplicas",
                json!(2),
                "InProgress: its controller has not yet finished the rollout",
            ),
            (
                "updateRevision",
                json!("b"),
                "InProgress: its controller has not yet finished the rollout",
            ),
        ],
    );
}

#[test]
fn a_partition_limits_the_pods_to_update() {
    let status = json!({
        "replicas": 3, "readyReplicas": 3, "currentReplicas": 1, "updatedReplicas": 2,
        "currentRevision": "a", "updateRevision": "b",
    });
    check(
        &stateful_set(&json!({"rollingUpdate": {"partition": 1}}), status),
        &[(
            "updatedReplicas",
            json!(1),
            "InProgress: 1 of 2 pods are updated",
        )],
    );
}

#[test]
fn on_delete_waits_for_no_update() {
    let strategy = json!({"type": "OnDelete"});
    let outdated =
        json!({"replicas": 3, "readyReplicas": 3, "currentRevision": "a", "updateRevision": "b"});
    assert_eq!(both(&stateful_set(&strategy, outdated)), (Current, Current));
    assert_eq!(
        both(&stateful_set(&strategy, json!({}))),
        (Current, InProgress)
    );
}

#[test]
fn daemon_sets() {
    let status = json!({
        "observedGeneration": 2, "desiredNumberScheduled": 2, "currentNumberScheduled": 2,
        "updatedNumberScheduled": 2, "numberAvailable": 2, "numberReady": 2,
    });
    check(
        &object("apps/v1", "DaemonSet", json!({}), status),
        &[
            (
                "observedGeneration",
                Value::Null,
                "InProgress: its controller has not yet reported a status",
            ),
            (
                "currentNumberScheduled",
                json!(1),
                "InProgress: 1 of 2 pods are created",
            ),
            (
                "updatedNumberScheduled",
                json!(1),
                "InProgress: 1 of 2 pods are updated",
            ),
            (
                "numberAvailable",
                json!(1),
                "InProgress: 1 of 2 pods are available",
            ),
            ("numberReady", json!(1), "InProgress: 1 of 2 pods are ready"),
        ],
    );
}

#[test]
fn replica_sets() {
    let status = json!({"replicas": 1, "fullyLabeledReplicas": 1, "availableReplicas": 1, "readyReplicas": 1});
    let refused = json!([{"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"}]);
    check(
        &object("apps/v1", "ReplicaSet", json!({}), status),
        &[
            (
                "conditions",
                refused,
                "InProgress: its pods cannot be created or deleted (FailedCreate)",
            ),
            (
                "fullyLabeledReplicas",
                json!(0),
                "InProgress: 0 of 1 pods are fully labelled",
            ),
            (
                "availableReplicas",
                json!(0),
                "InProgress: 0 of 1 pods are available",
            ),
            (
                "readyReplicas",
                json!(0),
                "InProgress: 0 of 1 pods are ready",
            ),
            (
                "replicas",
                json!(2),
                "InProgress: 1 surplus pod has yet to terminate",
            ),
        ],
    );
}
