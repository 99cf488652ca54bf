//! The exact rules for well-known kinds.

use serde_json::{Value, json};
use windlass_health::{
    Basis, Options,
    Status::{self, Current, Failed, InProgress},
    readiness,
};

use crate::{
    and, at, conditions,
    readiness::{both, object, says},
};

/// An object of a kind that is written as `group/Kind`.
fn known(name: &str, status: Value) -> Value {
    let (group, kind) = name.split_once('/').unwrap();
    let spec = json!({"replicas": 2, "instances": 2, "forProvider": {}});
    object(&format!("{group}/v1"), kind, spec, status)
}

#[track_caller]
fn assert_known(object: &Value, expected: Status) {
    let answer = readiness(object, &Options::strict(at(0))).unwrap();
    assert_eq!(
        (answer.status, answer.basis),
        (expected, Basis::KnownRule),
        "{}: {object}",
        answer.reason
    );
}

#[test]
fn kinds_that_report_by_conditions() {
    let table = "
        apiregistration.k8s.io/APIService        Current     Available=True
        apiregistration.k8s.io/APIService        InProgress  Available=False/MissingEndpoints
        autoscaling/HorizontalPodAutoscaler      Current     AbleToScale=True ScalingActive=True ScalingLimited=True
        autoscaling/HorizontalPodAutoscaler      Current     AbleToScale=True ScalingActive=False/ScalingDisabled
        autoscaling/HorizontalPodAutoscaler      InProgress  AbleToScale=True ScalingActive=False/FailedGetResourceMetric
        autoscaling/HorizontalPodAutoscaler      InProgress  AbleToScale=False/FailedGetScale
        gateway.networking.k8s.io/GatewayClass   InProgress  Accepted=Unknown/Pending
        gateway.networking.k8s.io/GatewayClass   Failed      Accepted=False/InvalidParameters
        gateway.networking.k8s.io/Gateway        InProgress  Accepted=True Programmed=False/AddressNotAssigned
        gateway.networking.k8s.io/Gateway        Current     Accepted=True Programmed=True
        cert-manager.io/Certificate              Current     Ready=True Issuing=True/Renewing
        cert-manager.io/Certificate              InProgress  Ready=False Issuing=True
        cert-manager.io/Certificate              Failed      Ready=False Issuing=False/Failed
        cert-manager.io/CertificateRequest       InProgress  Approved=True
        cert-manager.io/CertificateRequest       Failed      Denied=True
        monitoring.coreos.com/Prometheus         Current     Available=True
        monitoring.coreos.com/Prometheus         InProgress  Available=Degraded Reconciled=True
        monitoring.coreos.com/Alertmanager       Failed      Available=True Reconciled=False
        cluster.x-k8s.io/Cluster                 Current     Available=True RollingOut=False
        cluster.x-k8s.io/Cluster                 InProgress  Available=True RollingOut=True
        cluster.x-k8s.io/Cluster                 InProgress  InfrastructureReady=True
        pkg.crossplane.io/Provider               InProgress  Installed=True
        s3.aws.upbound.io/Bucket                 Current     Ready=True Synced=True
        s3.aws.upbound.io/Bucket                 InProgress  Synced=True
        s3.aws.upbound.io/Bucket                 Failed      Ready=True Synced=False/ReconcileError
        kafka.strimzi.io/Kafka                   Current     Warning=True Ready=True
        kafka.strimzi.io/Kafka                   InProgress  NotReady=True/Creating
        kafka.strimzi.io/KafkaTopic              Failed      NotReady=True/InvalidConfigurationException
        serving.knative.dev/Service              InProgress  Ready=Unknown
        serving.knative.dev/Service              Failed      Ready=False/RevisionFailed
        keda.sh/ScaledObject                     Current     Ready=True Active=False Fallback=Unknown
        keda.sh/ScaledObject                     InProgress  Ready=True Fallback=True
        external-secrets.io/ExternalSecret       Failed      Ready=False/SecretSyncedError
        external-secrets.io/ClusterExternalSecret Current    NotReady=True Ready=True
        cluster.paralus.dev/Tasklet              Current     TaskletInit=Complete Ready=True";
    for line in table.trim().lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let object = known(words[0], conditions(&words[2..].join(" ")));
        assert_known(&object, crate::parse(words[1].into()));
    }
}

#[test]
fn kinds_that_report_by_fields() {
    let machines = |updated| json!({"phase": "Running", "replicas": 2, "readyReplicas": 2, "upToDateReplicas": updated});
    let postgres = |ready| json!({"phase": "Cluster in healthy state", "readyInstances": ready});
    let search = |health| json!({"phase": "Ready", "health": health});
    for (name, cases) in [
        (
            "snapshot.storage.k8s.io/VolumeSnapshot",
            vec![
                (json!({"readyToUse": true}), Current),
                (json!({"readyToUse": false}), InProgress),
                (
                    json!({"readyToUse": false, "error": {"message": "no class"}}),
                    Failed,
                ),
            ],
        ),
        (
            "argoproj.io/Rollout",
            vec![
                (
                    json!({"phase": "Healthy", "observedGeneration": "2"}),
                    Current,
                ),
                (
                    json!({"phase": "Healthy", "observedGeneration": "1"}),
                    InProgress,
                ),
                (
                    json!({"phase": "Healthy", "observedGeneration": "8575574967"}),
                    Current,
                ),
                (json!({"phase": "Paused"}), InProgress),
                (json!({"phase": "Degraded", "abort": true}), Failed),
            ],
        ),
        (
            "cluster.x-k8s.io/MachineDeployment",
            vec![(machines(2), Current), (machines(1), InProgress)],
        ),
        (
            "postgresql.cnpg.io/Cluster",
            vec![(postgres(2), Current), (postgres(1), InProgress)],
        ),
        (
            "elasticsearch.k8s.elastic.co/Elasticsearch",
            vec![(search("green"), Current), (search("red"), InProgress)],
        ),
    ] {
        assert_known(&known(name, Value::Null), InProgress);
        for (status, expected) in cases {
            assert_known(&known(name, status), expected);
        }
    }
}

#[test]
fn every_parent_of_a_route_must_accept_it() {
    let entry = |name, list| {
        and(
            conditions(list),
            json!({"parentRef": {"name": name, "namespace": "shop"}}),
        )
    };
    let route = |parents: Value| {
        let mut route = known(
            "gateway.networking.k8s.io/HTTPRoute",
            json!({"parents": parents}),
        );
        route["spec"] = json!({"parentRefs": [{"name": "edge"}, {"name": "inner"}]});
        says(&route)
    };
    let edge = entry("edge", "Accepted=True ResolvedRefs=True");
    assert_eq!(
        route(json!([edge])),
        "InProgress: its controller has not yet reported on the parent inner"
    );
    assert_eq!(
        route(json!([
            edge,
            entry("inner", "Accepted=False/NotAllowedByListeners")
        ])),
        "Failed: in status.parents (inner), its Accepted condition is False (NotAllowedByListeners)"
    );
    assert_eq!(
        route(json!([
            edge,
            entry("inner", "Accepted=True"),
            entry("former", "Accepted=False")
        ])),
        "Current: the object is ready"
    );
}

#[test]
fn a_gateway_needs_its_listeners() {
    let status = and(
        conditions("Accepted=True Programmed=True"),
        json!({"listeners": [conditions("ResolvedRefs=False")]}),
    );
    assert_known(
        &known("gateway.networking.k8s.io/Gateway", status),
        InProgress,
    );
}

#[test]
fn a_failure_of_an_earlier_generation_is_only_a_wait() {
    let mut service = known("serving.knative.dev/Service", conditions("Ready=False"));
    service["status"]["conditions"][0]["observedGeneration"] = json!(1);
    assert_known(&service, InProgress);
}

#[test]
fn the_first_version_of_the_autoscaler_has_its_conditions_in_an_annotation() {
    let mut autoscaler = known(
        "autoscaling/HorizontalPodAutoscaler",
        json!({"currentReplicas": 1}),
    );
    assert_known(&autoscaler, InProgress);
    autoscaler["metadata"]["annotations"]["autoscaling.alpha.kubernetes.io/conditions"] =
        conditions("AbleToScale=True")["conditions"]
            .to_string()
            .into();
    assert_known(&autoscaler, Current);
}

#[test]
fn a_status_that_is_not_awaited_is_still_read() {
    let status = json!({"bindings": [conditions("Accepted=False/InvalidConfiguration")]});
    assert_eq!(
        both(&known("monitoring.coreos.com/ServiceMonitor", status)),
        (Current, Failed)
    );
}
