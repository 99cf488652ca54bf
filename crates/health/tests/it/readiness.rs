use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::core::DynamicObject;
use serde::Serialize;
use serde_json::{Value, json};
use windlass_health::{
    Basis, Error, Options, Reason,
    Status::{self, Current, Failed, InProgress, Terminating},
    needs_more_than_metadata, readiness,
};

use crate::{at, parse, recorded};

pub(crate) fn object(api_version: &str, kind: &str, spec: Value, status: Value) -> Value {
    let mut object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}});
    object["spec"] = spec;
    object["status"] = status;
    object
}

fn widget(status: Value) -> Value {
    object("example.com/v1", "Widget", json!({}), status)
}

/// The status in kstatus mode and in strict mode.
pub(crate) fn both(object: &impl Serialize) -> (Status, Status) {
    let status = |options| readiness(object, &options).unwrap().status;
    (
        status(Options::kstatus(at(0))),
        status(Options::strict(at(0))),
    )
}

pub(crate) fn says(object: &impl Serialize) -> String {
    let answer = readiness(object, &Options::strict(at(0))).unwrap();
    format!("{}: {}", answer.status, answer.reason)
}

#[test]
fn the_conventions_apply_in_order() {
    let mut widget = widget(json!({"observedGeneration": 1, "conditions": [
        {"type": "Ready", "status": "True"},
        {"type": "Reconciling", "status": "True", "reason": "Scaling"},
        {"type": "Stalled", "status": "True", "reason": "BadSpec", "message": "size is\nnegative"},
    ]}));
    widget["metadata"]["deletionTimestamp"] = json!("2025-01-01T00:00:00Z");
    assert_eq!(both(&widget), (Terminating, Terminating));
    widget["metadata"]["deletionTimestamp"] = Value::Null;
    assert_eq!(
        says(&widget),
        "InProgress: its controller has not yet reported on generation 2"
    );
    widget["status"]["observedGeneration"] = json!(2);
    assert_eq!(
        says(&widget),
        "Failed: the object is stalled (BadSpec): size is negative"
    );
    widget["status"]["conditions"][2]["status"] = json!("False");
    assert_eq!(
        says(&widget),
        "InProgress: the object is being reconciled (Scaling)"
    );
    widget["status"]["conditions"][1]["status"] = json!("False");
    assert_eq!(says(&widget), "Current: the object is ready");
}

#[test]
fn only_true_is_ready() {
    for status in ["False", "Unknown", "Pending", "Complete"] {
        let widget = widget(json!({"conditions": [{"type": "Ready", "status": status}]}));
        assert_eq!(both(&widget), (InProgress, InProgress));
        assert_eq!(
            says(&widget),
            format!("InProgress: its Ready condition is {status}")
        );
    }
}

#[test]
fn conditions_in_another_vocabulary_do_not_hide_ready() {
    for (ready, expected) in [("True", Current), ("False", InProgress)] {
        let task = widget(json!({"conditions": [
            {"type": "TaskReady", "status": "Complete", "lastUpdateTime": null},
            {"type": "Ready", "status": ready},
        ]}));
        assert_eq!(both(&task), (expected, expected));
    }
}

#[test]
fn a_custom_status_may_have_any_shape() {
    for status in [
        json!("fine"),
        json!({"conditions": {"a": 1}}),
        json!({"conditions": [1, null]}),
        json!({"observedGeneration": "5f7c"}),
    ] {
        assert_eq!(both(&widget(status)), (Current, Current));
    }
    assert_eq!(
        both(&widget(json!({"observedGeneration": "1"}))),
        (InProgress, InProgress)
    );
    assert_eq!(
        both(&widget(json!({"observedGeneration": -1}))),
        (InProgress, InProgress)
    );
    assert_eq!(
        both(&widget(
            json!({"conditions": [{"type": "Ready", "status": true}]})
        )),
        (Current, Current)
    );
}

#[test]
fn strict_mode_ignores_conditions_of_an_older_generation() {
    let with = |type_, generation| {
        widget(
            json!({"conditions": [{"type": type_, "status": "True", "observedGeneration": generation}]}),
        )
    };
    assert_eq!(both(&with("Ready", 1)), (Current, InProgress));
    assert_eq!(both(&with("Ready", 2)), (Current, Current));
    assert_eq!(both(&with("Stalled", 1)), (Failed, InProgress));
    assert_eq!(both(&with("Stalled", 2)), (Failed, Failed));
}

#[test]
fn strict_mode_waits_for_a_status_that_is_due() {
    let reason = |status, options: Options| readiness(&widget(status), &options).unwrap().reason;
    let due = Options::strict(at(0)).status_subresource(true);
    assert_eq!(reason(Value::Null, due.clone()), Reason::NoStatus);
    assert_eq!(reason(json!({}), due.clone()), Reason::NoStatus);
    assert_eq!(reason(json!({"size": 1}), due), Reason::Exists);
    assert_eq!(reason(Value::Null, Options::strict(at(0))), Reason::Exists);
    assert_eq!(
        reason(
            Value::Null,
            Options::kstatus(at(0)).status_subresource(true)
        ),
        Reason::Exists
    );
}

#[test]
fn a_long_message_is_cut() {
    let widget = widget(
        json!({"conditions": [{"type": "Ready", "status": "False", "message": "é".repeat(40_000)}]}),
    );
    assert!(says(&widget).chars().count() < 600);
}

#[test]
fn jobs() {
    let job = |spec, status| object("batch/v1", "Job", spec, status);
    let holding = |type_| json!({"conditions": [{"type": type_, "status": "True"}]});
    assert_eq!(both(&job(json!({}), json!({}))), (InProgress, InProgress));
    assert_eq!(
        both(&job(json!({}), json!({"startTime": at(0)}))),
        (Current, InProgress)
    );
    assert_eq!(
        both(&job(json!({"suspend": true}), holding("Suspended"))),
        (Current, InProgress)
    );
    assert_eq!(
        both(&job(json!({}), holding("Suspended"))),
        (InProgress, InProgress)
    );
    assert_eq!(
        both(&job(json!({}), holding("Complete"))),
        (Current, Current)
    );
    assert_eq!(both(&recorded::job("migrate")), (Failed, Failed));
}

#[test]
fn pods() {
    assert_eq!(both(&recorded::ready_pod()), (Current, Current));
    assert_eq!(both(&recorded::last("sidecar")), (Current, Current));
    assert_eq!(both(&recorded::last("migrate")), (Current, Failed));
    assert_eq!(both(&recorded::history("migrate")[1]), (InProgress, Failed));
    assert_eq!(both(&recorded::last("crash-loop")), (Failed, Failed));
    assert_eq!(both(&recorded::last("bad-image")), (InProgress, InProgress));
    assert_eq!(
        says(&recorded::last("migrate")),
        "Failed: container app failed with exit code 42"
    );
}

#[test]
fn an_unschedulable_pod_fails_after_its_grace() {
    let pod = recorded::last("unschedulable");
    let created = pod.metadata.creation_timestamp.clone().unwrap().0;
    let early = readiness(&pod, &Options::kstatus(created)).unwrap();
    let end = created + Duration::from_secs(15);
    assert_eq!((early.status, early.look_again), (InProgress, Some(end)));
    let late = readiness(&pod, &Options::kstatus(end)).unwrap();
    assert_eq!((late.status, late.look_again), (Failed, None));
}

#[test]
fn claims() {
    let claim = |spec, phase| object("v1", "PersistentVolumeClaim", spec, json!({"phase": phase}));
    assert_eq!(both(&claim(json!({}), "Bound")), (Current, Current));
    assert_eq!(both(&claim(json!({}), "Pending")), (InProgress, InProgress));

    let passes = |claim, options: Options| {
        readiness(&claim, &options.waits_for_first_consumer(true))
            .unwrap()
            .is_current()
    };
    assert!(passes(claim(json!({}), "Pending"), Options::strict(at(0))));
    assert!(!passes(
        claim(json!({}), "Pending"),
        Options::kstatus(at(0))
    ));
    assert!(!passes(claim(json!({}), "Lost"), Options::strict(at(0))));
    assert!(!passes(
        claim(json!({"volumeName": "v"}), "Pending"),
        Options::strict(at(0))
    ));
}

#[test]
fn services_and_budgets() {
    let service = |spec| both(&object("v1", "Service", spec, json!({}))).1;
    assert_eq!(service(json!({})), Current);
    assert_eq!(service(json!({"type": "LoadBalancer"})), InProgress);
    assert_eq!(
        service(json!({"type": "LoadBalancer", "clusterIP": "10.0.0.1"})),
        Current
    );

    let budget = |seen| {
        let status = json!({"observedGeneration": seen, "disruptionsAllowed": 0});
        both(&object(
            "policy/v1",
            "PodDisruptionBudget",
            json!({}),
            status,
        ))
        .1
    };
    assert_eq!((budget(1), budget(2)), (InProgress, Current));
}

#[test]
fn definitions() {
    let crd = |type_, status, reason| {
        let status = json!({"conditions": [{"type": type_, "status": status, "reason": reason}]});
        both(&object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            json!({}),
            status,
        ))
        .1
    };
    assert_eq!(crd("NamesAccepted", "True", "NoConflicts"), InProgress);
    assert_eq!(crd("NamesAccepted", "False", "PluralConflict"), Failed);
    assert_eq!(crd("Established", "False", "Installing"), InProgress);
    assert_eq!(crd("Established", "False", "NotAccepted"), Failed);
    assert_eq!(crd("Established", "True", "InitialNamesAccepted"), Current);
}

#[test]
fn a_namesake_of_a_built_in_kind_is_a_custom_resource() {
    assert_eq!(
        both(&object(
            "batch.volcano.sh/v1alpha1",
            "Job",
            json!({}),
            json!({})
        )),
        (Current, Current)
    );
    assert!(needs_more_than_metadata("cluster.paralus.dev", "Namespace"));
}

#[test]
fn metadata_is_enough_for_plain_kinds() {
    let secret: Secret = parse(json!({"stringData": {"password": "hunter2"}}));
    assert_eq!(
        says(&secret),
        "Current: the object exists and reports nothing to wait for"
    );

    let mut partial =
        json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": {}});
    assert!(matches!(
        readiness(&partial, &Options::strict(at(0))),
        Err(Error::UnknownKind)
    ));
    let options = Options::strict(at(0))
        .status_subresource(true)
        .kind("", "Namespace");
    assert_eq!(readiness(&partial, &options).unwrap().status, Current);
    partial["metadata"]["deletionTimestamp"] = json!(at(0));
    assert_eq!(readiness(&partial, &options).unwrap().status, Terminating);
}

#[test]
fn a_list_item_needs_its_kind_given() {
    let item: DynamicObject =
        parse(json!({"metadata": {"name": "a"}, "status": {"phase": "Pending"}}));
    assert!(matches!(
        readiness(&item, &Options::strict(at(0))),
        Err(Error::UnknownKind)
    ));
    let options = Options::strict(at(0)).kind("", "PersistentVolumeClaim");
    assert_eq!(
        readiness(&item, &options).unwrap().reason,
        Reason::ClaimNotBound
    );
}

#[test]
fn a_malformed_built_in_is_an_error() {
    let deployment = object(
        "apps/v1",
        "Deployment",
        json!({"replicas": "three"}),
        json!({}),
    );
    assert!(matches!(
        readiness(&deployment, &Options::strict(at(0))),
        Err(Error::Malformed(_))
    ));
}

#[test]
fn an_answer_says_what_it_rests_on() {
    let options = Options::strict(at(0)).status_subresource(true);
    let judge = |object: Value| {
        let answer = readiness(&object, &options).unwrap();
        (answer.status, answer.basis)
    };
    let bare = |api_version, kind| object(api_version, kind, json!({}), Value::Null);
    let unready = json!({"conditions": [{"type": "Ready", "status": "False"}]});
    assert_eq!(
        judge(bare("apps/v1", "Deployment")),
        (InProgress, Basis::KnownRule)
    );
    assert_eq!(
        judge(bare("monitoring.coreos.com/v1", "ServiceMonitor")),
        (Current, Basis::KnownRule)
    );
    assert_eq!(judge(widget(unready)), (InProgress, Basis::GeneralRule));
    assert_eq!(judge(widget(Value::Null)), (InProgress, Basis::NoSignal));
    assert_eq!(
        judge(widget(json!({"size": 1}))),
        (Current, Basis::NoSignal)
    );
}
