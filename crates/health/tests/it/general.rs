//! The strict judgement of kinds that nobody has seen.

use proptest::prelude::*;
use serde_json::{Value, json};
use windlass_health::{
    Options,
    Status::{self, Current, Failed, InProgress},
    readiness,
};

use crate::{
    and, at, conditions,
    readiness::{both, object, says},
};

fn widget(status: Value) -> Value {
    object("example.com/v1", "Widget", json!({"replicas": 3}), status)
}

#[track_caller]
fn assert_all(cases: impl IntoIterator<Item = (Value, Status)>) {
    for (status, expected) in cases {
        let widget = widget(status);
        assert_eq!(
            both(&widget),
            (Current, expected),
            "{}: {widget}",
            says(&widget)
        );
    }
}

#[test]
fn a_condition_is_read_by_its_words() {
    let cases = [
        ("Available=True", Current),
        ("Available=False", InProgress),
        ("example.com/Programmed=Unknown", InProgress),
        ("WidgetReady=False", InProgress),
        ("Succeeded=False/TaskRunTimeout", Failed),
        ("Complete=True/JobFailed", Failed),
        ("Degraded=True", InProgress),
        ("Degraded=False", Current),
        ("ReconcileError=True", Failed),
        ("NotReady=True", InProgress),
        ("NoErrors=True", Current),
        ("DNSReady=False", InProgress),
        ("DNSReady=False/NotRequired", Current),
        ("Propagated=True", Current),
        ("Propagated=False", InProgress),
        ("Paused=False Active=False", Current),
        ("Upgrading=True", InProgress),
        (
            "Available=True Progressing=True/NewReplicaSetAvailable",
            Current,
        ),
        (
            "Available=True Progressing=True/ReplicaSetUpdated",
            InProgress,
        ),
        (
            "Available=True Progressing=False/ProgressDeadlineExceeded",
            Failed,
        ),
        ("Succeeded=True Running=False", Current),
        ("Colour=True", InProgress),
        ("", InProgress),
    ];
    assert_all(cases.map(|(list, expected)| (conditions(list), expected)));
}

#[test]
fn a_state_is_read_by_its_words() {
    for (states, expected) in [
        (
            "Running,ready,HEALTH_OK,Provisioning succeeded,Replicating,Everything is fine,Blue",
            Current,
        ),
        (
            "Pending,InProgress,ScalingUp,Setting up,not_ready,Unhealthy,OutOfSync,NonCompliant",
            InProgress,
        ),
        (
            "Failed,CREATE_FAILED,ConfigError,Error: not ready,red",
            Failed,
        ),
    ] {
        for field in ["phase", "state", "health"] {
            assert_all(
                states
                    .split(',')
                    .map(|state| (json!({field: state}), expected)),
            );
        }
    }
    let running = |kind| {
        both(&object(
            "example.com/v1",
            kind,
            json!({}),
            json!({"phase": "Running"}),
        ))
        .1
    };
    assert_eq!(
        (running("DiskBackup"), running("ScheduledBackup")),
        (InProgress, Current)
    );
}

#[test]
fn flags_errors_and_counts_are_read() {
    assert_all([
        (json!({"ready": true}), Current),
        (json!({"ready": false}), InProgress),
        (json!({"error": {"message": "no disk"}}), Failed),
        (json!({"error": "", "errors": 0}), Current),
        (json!({"readyReplicas": 3}), Current),
        (json!({"readyReplicas": 2}), InProgress),
        (json!({"readyReplicas": 2, "desiredReplicas": 2}), Current),
        (json!({"updatedReplicas": 3}), InProgress),
        (json!({"replicas": 3}), Current),
        (json!({"ready": "1/2"}), InProgress),
        (
            json!({"racks": {"a": {"members": 3, "readyMembers": 1}}}),
            InProgress,
        ),
        (json!({"health": {"status": "Progressing"}}), InProgress),
        (json!({"history": [{"phase": "Failed"}]}), Current),
    ]);
    let spec = json!({"replicas": 3, "updateStrategy": {"partition": 2}});
    let status = json!({"readyReplicas": 3, "updatedReplicas": 1});
    assert_eq!(
        both(&object("example.com/v1", "Widget", spec, status)).1,
        Current
    );
}

#[test]
fn an_objection_stands_unless_something_weightier_says_that_all_is_well() {
    assert_all([
        (
            conditions("Ready=True BackupReady=False Updating=True"),
            Current,
        ),
        (conditions("Ready=True Synced=False"), InProgress),
        (
            and(conditions("Ready=True"), json!({"phase": "Failed"})),
            Failed,
        ),
        (
            and(conditions("Ready=True"), json!({"lastError": "once"})),
            Current,
        ),
        (
            and(conditions("Available=True"), json!({"readyReplicas": 1})),
            InProgress,
        ),
        (
            and(
                conditions("ChildrenHealthy=False"),
                json!({"phase": "Running"}),
            ),
            InProgress,
        ),
    ]);
}

#[test]
fn conditions_that_are_all_about_an_earlier_spec_do_not_count() {
    let about = |generations: [i64; 2]| {
        let condition =
            |type_, at| json!({"type": type_, "status": "True", "observedGeneration": at});
        json!({"conditions": [condition("Available", generations[0]), condition("Synced", generations[1])]})
    };
    assert_all([(about([1, 1]), InProgress), (about([1, 2]), Current)]);
}

#[test]
fn the_reason_quotes_what_objects() {
    let parent = and(
        conditions("Accepted=False/NoMatch"),
        json!({"ancestorRef": {"name": "edge"}}),
    );
    assert_eq!(
        says(&widget(json!({"ancestors": [parent]}))),
        "InProgress: in status.ancestors (edge), its Accepted condition is False (NoMatch)"
    );
    assert_eq!(
        says(&widget(
            json!({"phase": "Failed", "message": "the disk\nis full"})
        )),
        "Failed: its status.phase is Failed: the disk is full"
    );
}

fn any_json() -> impl Strategy<Value = Value> {
    let key =
        "conditions|type|status|reason|phase|parents|parentRefs|ready(Replicas)?|error|.{0,3}";
    let leaf = prop_oneof![
        any::<i64>().prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
        "True|False|Ready|NotÜp|1/2|.{0,9}".prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 40, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #[test]
    fn a_status_of_any_shape_gets_an_answer_on_one_line(spec in any_json(), status in any_json()) {
        for (api_version, kind) in [("example.com/v1", "Widget"), ("gateway.networking.k8s.io/v1", "HTTPRoute")] {
            let object = object(api_version, kind, spec.clone(), status.clone());
            let answer = readiness(&object, &Options::strict(at(0))).unwrap();
            prop_assert!(!answer.reason.to_string().contains('\n'));
        }
    }
}
