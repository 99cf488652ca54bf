//! The operator's Deployment and its budget.

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        core::v1::{
            Capabilities, Container, ContainerPort, HTTPGetAction, PodSecurityContext, PodSpec,
            PodTemplateSpec, Probe, ResourceRequirements, SeccompProfile, SecurityContext,
            TopologySpreadConstraint,
        },
        policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    },
    apimachinery::pkg::{
        api::resource::Quantity, apis::meta::v1::LabelSelector, util::intstr::IntOrString,
    },
};
use kube::api::ObjectMeta;

use super::names::{NAME, named, namespaced};
use crate::{controllers::Selection, endpoints::DEFAULT_PORT};

const PORT_NAME: &str = "metrics";

/// With it, a drain of the operator's own nodes always leaves one copy to carry on.
pub(super) fn budget() -> PodDisruptionBudget {
    PodDisruptionBudget {
        metadata: namespaced(NAME),
        spec: Some(PodDisruptionBudgetSpec {
            selector: Some(selector()),
            max_unavailable: Some(IntOrString::Int(1)),
            unhealthy_pod_eviction_policy: Some("AlwaysAllow".into()),
            min_available: None,
        }),
        status: None,
    }
}

pub(super) fn deployment(image: &str, controllers: &Selection) -> Deployment {
    let scrape = [
        ("scrape", "true".into()),
        ("port", DEFAULT_PORT.to_string()),
    ];
    let metadata = ObjectMeta {
        labels: selector().match_labels,
        annotations: Some(
            scrape
                .map(|(key, value)| (format!("prometheus.io/{key}"), value))
                .into(),
        ),
        ..ObjectMeta::default()
    };
    Deployment {
        metadata: namespaced(NAME),
        spec: Some(DeploymentSpec {
            replicas: Some(2),
            selector: selector(),
            template: PodTemplateSpec {
                metadata: Some(metadata),
                spec: Some(pod(image, controllers)),
            },
            ..DeploymentSpec::default()
        }),
        status: None,
    }
}

fn pod(image: &str, controllers: &Selection) -> PodSpec {
    PodSpec {
        service_account_name: Some(NAME.into()),
        containers: vec![container(image, controllers)],
        node_selector: Some([("kubernetes.io/os".into(), "linux".into())].into()),
        // Only a preference: an evicted copy must find room even beside the other.
        topology_spread_constraints: Some(vec![TopologySpreadConstraint {
            topology_key: "kubernetes.io/hostname".into(),
            max_skew: 1,
            when_unsatisfiable: "ScheduleAnyway".into(),
            label_selector: Some(selector()),
            ..TopologySpreadConstraint::default()
        }]),
        security_context: Some(PodSecurityContext {
            run_as_non_root: Some(true),
            seccomp_profile: Some(SeccompProfile {
                type_: "RuntimeDefault".into(),
                localhost_profile: None,
            }),
            ..PodSecurityContext::default()
        }),
        ..PodSpec::default()
    }
}

fn container(image: &str, controllers: &Selection) -> Container {
    let amount = |resource: &str, amount: &str| (resource.into(), Quantity(amount.into()));
    let mut flags = vec![
        "run".into(),
        format!("--controllers={controllers}"),
        "--leader-election".into(),
        format!("--metrics-addr=:{DEFAULT_PORT}"),
    ];
    let namespaces = controllers.namespaces();
    flags.extend((!namespaces.is_all()).then(|| format!("--namespaces={namespaces}")));
    Container {
        name: NAME.into(),
        image: Some(image.into()),
        args: Some(flags),
        ports: Some(vec![ContainerPort {
            name: Some(PORT_NAME.into()),
            container_port: DEFAULT_PORT.into(),
            ..ContainerPort::default()
        }]),
        liveness_probe: Some(probe("/healthz", 10)),
        readiness_probe: Some(probe("/readyz", 2)),
        // No CPU limit: a throttled leader could miss its renewal.
        resources: Some(ResourceRequirements {
            requests: Some([amount("cpu", "50m"), amount("memory", "128Mi")].into()),
            limits: Some([amount("memory", "1Gi")].into()),
            claims: None,
        }),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            read_only_root_filesystem: Some(true),
            capabilities: Some(Capabilities {
                drop: Some(vec!["ALL".into()]),
                add: None,
            }),
            ..SecurityContext::default()
        }),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..Container::default()
    }
}

fn probe(path: &str, period_seconds: i32) -> Probe {
    Probe {
        http_get: Some(HTTPGetAction {
            path: Some(path.into()),
            port: IntOrString::String(PORT_NAME.into()),
            ..HTTPGetAction::default()
        }),
        period_seconds: Some(period_seconds),
        timeout_seconds: Some(5),
        ..Probe::default()
    }
}

fn selector() -> LabelSelector {
    LabelSelector {
        match_labels: named(NAME).labels,
        match_expressions: None,
    }
}
