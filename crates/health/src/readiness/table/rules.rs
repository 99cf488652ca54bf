//! The table, by project. Each rule restates what its project's API reference says of the status.

use serde_json::Value;

use super::{
    check::{
        Check::{self, Code, Counts, Each, FailsIf, Keeps, Needs, NoSurplus, PassesIf, WaitsIf},
        Sign::{self, Because, False, Is, Set, True},
    },
    special,
};
use crate::readiness::{
    kinds::is_of_crossplane,
    reason::PodCount::{Available, Ready, Updated},
};

const READY: Check = Needs(True("Ready"));
const PHASE: &str = "status.phase";
const REPLICAS: &str = "spec.replicas";

/// The checks of a kind, or `None` to leave it to the general rules.
pub(super) fn of(group: &str, kind: &str, spec: &Value) -> Option<&'static [Check]> {
    match group {
        "" | "apiregistration.k8s.io" | "autoscaling" => kubernetes(kind),
        "snapshot.storage.k8s.io" | "groupsnapshot.storage.k8s.io" => snapshots(kind),
        "gateway.networking.k8s.io" | "gateway.networking.x-k8s.io" => gateway_api(kind),
        "cert-manager.io" | "acme.cert-manager.io" => cert_manager(kind),
        "monitoring.coreos.com" => prometheus_operator(kind),
        "argoproj.io" => argo_rollouts(kind),
        "cluster.x-k8s.io" | "controlplane.cluster.x-k8s.io" => cluster_api(kind),
        "pkg.crossplane.io" | "apiextensions.crossplane.io" => crossplane(kind),
        "postgresql.cnpg.io" => cloud_native_pg(kind),
        "kafka.strimzi.io" | "core.strimzi.io" => strimzi(kind),
        "keda.sh" => keda(kind),
        "external-secrets.io" => external_secrets(kind),
        "cluster.paralus.dev" | "navarchos.pusher.com" | "pvpool.puppet.com" => {
            Some(&[Code(special::own_kind)])
        }
        _ if group.ends_with(".k8s.elastic.co") => elastic(kind),
        _ if group.ends_with(".knative.dev") => knative(group),
        _ if is_of_crossplane(group) && spec["forProvider"].is_object() => Some(MANAGED_RESOURCE),
        _ => None,
    }
}

fn kubernetes(kind: &str) -> Option<&'static [Check]> {
    Some(match kind {
        "APIService" => &[Needs(True("Available"))],
        "ReplicationController" => &[
            WaitsIf(True("ReplicaFailure")),
            Counts(Ready, &["status.readyReplicas"], REPLICAS),
        ],
        "HorizontalPodAutoscaler" => &[Code(special::autoscaler)],
        _ => return None,
    })
}

fn snapshots(kind: &str) -> Option<&'static [Check]> {
    const USABLE: Sign = Is("status.readyToUse", &["true"]);
    Some(match kind {
        "VolumeSnapshot"
        | "VolumeSnapshotContent"
        | "VolumeGroupSnapshot"
        | "VolumeGroupSnapshotContent" => &[
            PassesIf(USABLE),
            FailsIf(Set("status.error")),
            Needs(USABLE),
        ],
        _ => return None,
    })
}

fn gateway_api(kind: &str) -> Option<&'static [Check]> {
    // A new object carries `Accepted=Unknown` from its CRD's defaults.
    const NOT_LOOKED_AT: Check = WaitsIf(Because(
        "Accepted",
        &["NotReconciled", "Pending", "Waiting"],
    ));
    const LISTENER: &[Check] = &[
        FailsIf(True("Conflicted")),
        Keeps(True("ResolvedRefs")),
        Keeps(True("Accepted")),
        Keeps(True("Programmed")),
    ];
    Some(match kind {
        "GatewayClass" => &[
            NOT_LOOKED_AT,
            FailsIf(False("Accepted")),
            Needs(True("Accepted")),
        ],
        "Gateway" | "ListenerSet" | "XListenerSet" => &[
            NOT_LOOKED_AT,
            FailsIf(False("Accepted")),
            Each("listeners", LISTENER),
            Keeps(True("Accepted")),
            Keeps(True("ResolvedRefs")),
            Needs(True("Programmed")),
        ],
        "GRPCRoute" | "HTTPRoute" | "TCPRoute" | "TLSRoute" | "UDPRoute" => &[Code(special::route)],
        // A policy has no ancestors until a route uses its target.
        "BackendTLSPolicy" | "XBackendTrafficPolicy" => &[Each("ancestors", special::ATTACHED)],
        _ => return None,
    })
}

fn cert_manager(kind: &str) -> Option<&'static [Check]> {
    const STATE: &str = "status.state";
    Some(match kind {
        // While it is renewed, the certificate in its Secret stays good.
        "Certificate" => &[
            PassesIf(True("Ready")),
            FailsIf(Because("Issuing", &["Denied", "Failed"])),
            READY,
        ],
        "CertificateRequest" => &[
            FailsIf(True("Denied")),
            FailsIf(True("InvalidRequest")),
            FailsIf(Because("Ready", &["Denied", "Failed"])),
            READY,
        ],
        "ClusterIssuer" | "Issuer" => &[READY],
        "Challenge" | "Order" => &[
            FailsIf(Is(STATE, &["errored", "expired", "invalid"])),
            Needs(Is(STATE, &["valid"])),
        ],
        _ => return None,
    })
}

fn prometheus_operator(kind: &str) -> Option<&'static [Check]> {
    Some(match kind {
        // `Available` has the status `Degraded` while only some pods are ready.
        "Alertmanager" | "Prometheus" | "PrometheusAgent" | "ThanosRuler" => &[
            FailsIf(False("Reconciled")),
            Needs(True("Available")),
            Counts(Updated, &["status.updatedReplicas"], "status.replicas"),
        ],
        "AlertmanagerConfig" | "PodMonitor" | "Probe" | "PrometheusRule" | "ScrapeConfig"
        | "ServiceMonitor" => &[Each("bindings", &[FailsIf(False("Accepted"))])],
        _ => return None,
    })
}

fn argo_rollouts(kind: &str) -> Option<&'static [Check]> {
    Some(match kind {
        "Rollout" => &[
            Code(special::rollout_workload),
            FailsIf(Is(PHASE, &["Degraded"])),
            Keeps(Is(PHASE, &["Healthy"])),
            PassesIf(Set(PHASE)),
            // Before 1.0 there was no phase.
            FailsIf(True("InvalidSpec")),
            FailsIf(Because(
                "Progressing",
                &["ProgressDeadlineExceeded", "RolloutAborted"],
            )),
            FailsIf(Is("status.abort", &["true"])),
            WaitsIf(Set("status.pauseConditions")),
            Needs(True("Available")),
            Counts(Updated, &["status.updatedReplicas"], REPLICAS),
            Counts(Available, &["status.availableReplicas"], REPLICAS),
            NoSurplus,
        ],
        "AnalysisRun" | "Experiment" => &[
            FailsIf(Is(PHASE, &["Error", "Failed", "Inconclusive"])),
            Needs(Is(PHASE, &["Successful"])),
        ],
        _ => return None,
    })
}

fn cluster_api(kind: &str) -> Option<&'static [Check]> {
    const BROKEN: Check = FailsIf(Set("status.failureMessage"));
    const FAILED: Check = FailsIf(Is(PHASE, &["Failed"]));
    const UP_TO_DATE: Check = Counts(
        Updated,
        &["status.upToDateReplicas", "status.updatedReplicas"],
        REPLICAS,
    );
    const ALL_READY: Check = Counts(Ready, &["status.readyReplicas"], REPLICAS);
    Some(match kind {
        "Cluster" => &[
            BROKEN,
            FAILED,
            Code(special::cluster_api_summary),
            Keeps(Is(PHASE, &["Provisioned"])),
            Keeps(True("TopologyReconciled")),
            WaitsIf(True("RollingOut")),
        ],
        "Machine" | "MachinePool" => &[
            BROKEN,
            FAILED,
            Needs(Is(PHASE, &["Running"])),
            Keeps(True("Ready")),
        ],
        "MachineDeployment" => &[
            FAILED,
            Needs(Is(PHASE, &["Running"])),
            UP_TO_DATE,
            ALL_READY,
            NoSurplus,
            Keeps(True("Available")),
        ],
        "MachineSet" => &[BROKEN, ALL_READY, NoSurplus],
        "KubeadmControlPlane" => &[
            BROKEN,
            Code(special::cluster_api_summary),
            UP_TO_DATE,
            ALL_READY,
            NoSurplus,
        ],
        "MachineHealthCheck" => &[
            Keeps(True("RemediationAllowed")),
            Counts(Ready, &["status.currentHealthy"], "status.expectedMachines"),
        ],
        _ => return None,
    })
}

fn crossplane(kind: &str) -> Option<&'static [Check]> {
    Some(match kind {
        "Configuration" | "Function" | "Provider" => {
            &[Needs(True("Installed")), Needs(True("Healthy"))]
        }
        "CompositeResourceDefinition" => &[Needs(True("Established")), Keeps(True("Offered"))],
        _ => return None,
    })
}

/// What a Crossplane provider manages. It stays `Ready` while a change to it fails.
const MANAGED_RESOURCE: &[Check] = &[
    FailsIf(Because("Synced", &["ReconcileError"])),
    FailsIf(False("LastAsyncOperation")),
    Keeps(True("Synced")),
    READY,
];

fn cloud_native_pg(kind: &str) -> Option<&'static [Check]> {
    const NEEDS_A_PERSON: &[&str] = &[
        "Cluster cannot execute instance online upgrade due to missing architecture binary",
        "Cluster cannot proceed to reconciliation due to an unknown plugin being required",
        "Cluster has incomplete or invalid image catalog",
        "Cluster is in an unrecoverable state, needs manual intervention",
        "Cluster is unrecoverable and needs manual intervention",
        "Unable to create required cluster objects",
    ];
    Some(match kind {
        "Cluster" => &[
            Code(special::hibernation),
            FailsIf(Is(PHASE, NEEDS_A_PERSON)),
            Needs(Is(PHASE, &["Cluster in healthy state"])),
            Keeps(True("Ready")),
            Counts(Ready, &["status.readyInstances"], "spec.instances"),
        ],
        "Backup" => &[
            FailsIf(Is(PHASE, &["failed", "walArchivingFailing"])),
            Needs(Is(PHASE, &["completed"])),
        ],
        "Database" | "Publication" | "Subscription" => &[Needs(Is("status.applied", &["true"]))],
        _ => return None,
    })
}

fn strimzi(kind: &str) -> Option<&'static [Check]> {
    const STARTING: Check = WaitsIf(Because("NotReady", &["Creating"]));
    const NOT_READY: Check = FailsIf(True("NotReady"));
    Some(match kind {
        "Kafka" | "KafkaBridge" | "KafkaConnect" | "KafkaMirrorMaker" | "KafkaMirrorMaker2"
        | "KafkaTopic" | "KafkaUser" => &[STARTING, NOT_READY, READY],
        "KafkaConnector" => &[
            STARTING,
            NOT_READY,
            FailsIf(Is("status.connectorStatus.connector.state", &["FAILED"])),
            READY,
        ],
        // A proposal is all that it asks for until someone approves it.
        "KafkaRebalance" => &[NOT_READY, PassesIf(True("ProposalReady")), READY],
        "StrimziPodSet" => &[
            Needs(Set("status.pods")),
            Counts(Updated, &["status.currentPods"], "status.pods"),
            Counts(Ready, &["status.readyPods"], "status.pods"),
        ],
        _ => return None,
    })
}

fn elastic(kind: &str) -> Option<&'static [Check]> {
    const GREEN: Check = Needs(Is("status.health", &["green"]));
    Some(match kind {
        "Elasticsearch" => &[
            FailsIf(Is(PHASE, &["Invalid", "Stalled"])),
            Needs(Is(PHASE, &["Ready"])),
            GREEN,
        ],
        "Agent" | "ApmServer" | "Beat" | "ElasticMapsServer" | "EnterpriseSearch" | "Kibana" => {
            &[GREEN]
        }
        _ => return None,
    })
}

/// `Ready` is Unknown while Knative works on an object, and False once that has failed.
fn knative(group: &str) -> Option<&'static [Check]> {
    let project = group.strip_suffix(".knative.dev")?;
    Some(match project {
        "eventing" | "flows" | "messaging" | "serving" | "sinks" | "sources" => {
            &[FailsIf(False("Ready")), READY]
        }
        // Its operator reports False while the deployments start.
        "operator" => &[READY],
        _ => return None,
    })
}

/// `Active` only tells whether there is load.
fn keda(kind: &str) -> Option<&'static [Check]> {
    Some(match kind {
        "ScaledJob" | "ScaledObject" => {
            &[WaitsIf(True("Fallback")), PassesIf(True("Paused")), READY]
        }
        _ => return None,
    })
}

fn external_secrets(kind: &str) -> Option<&'static [Check]> {
    Some(match kind {
        "ClusterSecretStore" | "ExternalSecret" | "PushSecret" | "SecretStore" => {
            &[FailsIf(False("Ready")), READY]
        }
        "ClusterExternalSecret" | "ClusterPushSecret" => &[
            FailsIf(Set("status.failedNamespaces")),
            Code(special::latest_is_ready),
        ],
        _ => return None,
    })
}
