//! What a pod demands of a node. Replicas have the same needs, and share one copy.

use k8s_openapi::api::core::v1::{self, Pod, PodAffinityTerm, PodSpec};
use windlass_health::pod::is_sidecar;

use super::{
    Labels, Requirement, Taint, requests,
    selector::{HOSTNAME, NodeAffinity},
};
use crate::{QuantityError, Resources, Unmodelled};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Needs {
    pub(crate) requests: Resources,
    pub(crate) node_selector: Vec<Requirement>,
    pub(crate) node_affinity: Option<NodeAffinity>,
    pub(crate) host_ports: Vec<HostPort>,
    pub(crate) anti_affinity: Vec<AntiAffinity>,
    pub(crate) unmodelled: Option<Unmodelled>,
    tolerations: Vec<Toleration>,
}

/// An empty key or effect, and a missing value, match any.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Toleration {
    key: String,
    value: Option<String>,
    effect: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HostPort {
    pub(crate) port: i32,
    protocol: String,
    /// `None` is every address.
    address: Option<String>,
}

/// A required anti-affinity term.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct AntiAffinity {
    /// Whether the ledger can evaluate it: it is by hostname, and needs no namespace's labels.
    pub(crate) modelled: bool,
    /// `None` is every namespace.
    namespaces: Option<Vec<String>>,
    selector: Vec<Requirement>,
}

impl Needs {
    pub(super) fn of(pod: &Pod, spec: &PodSpec) -> Result<Self, QuantityError> {
        let affinity = spec.affinity.as_ref();
        let namespace = pod.metadata.namespace.as_deref().unwrap_or_default();
        let anti_affinity: Vec<_> = (affinity.and_then(|a| a.pod_anti_affinity.as_ref()).iter())
            .flat_map(|a| {
                a.required_during_scheduling_ignored_during_execution
                    .iter()
                    .flatten()
            })
            .filter_map(|term| AntiAffinity::of(term, namespace))
            .collect();
        let unmodelled_term = anti_affinity.iter().any(|term| !term.modelled);
        Ok(Self {
            requests: requests::of_pod(pod, spec)?,
            node_selector: Requirement::all_equal(spec.node_selector.as_ref()),
            node_affinity: NodeAffinity::required_by(spec),
            host_ports: host_ports(spec),
            anti_affinity,
            unmodelled: unmodelled(spec).or(unmodelled_term.then_some(Unmodelled::AntiAffinity)),
            tolerations: tolerations(spec),
        })
    }

    pub(crate) fn tolerate(&self, taint: &Taint<impl AsRef<str>>) -> bool {
        self.tolerations.iter().any(|own| own.matches(taint))
    }
}

impl Toleration {
    fn matches(&self, taint: &Taint<impl AsRef<str>>) -> bool {
        (self.key.is_empty() || self.key == taint.key.as_ref())
            && (self.effect.is_empty() || self.effect == taint.effect.as_ref())
            && (self.value.as_ref()).is_none_or(|value| value == taint.value.as_ref())
    }
}

/// Whether a pod tolerates the taint. An operator such as `Gt` is taken to match any value.
pub fn tolerates(pod: &PodSpec, taint: &v1::Taint) -> bool {
    let taint = Taint {
        key: &*taint.key,
        value: taint.value.as_deref().unwrap_or_default(),
        effect: &*taint.effect,
    };
    tolerations(pod).iter().any(|own| own.matches(&taint))
}

/// Whether the scheduler would put a pod on a cordoned node.
pub fn tolerates_cordon(pod: &PodSpec) -> bool {
    tolerations(pod)
        .iter()
        .any(|own| own.matches(&Taint::CORDONED))
}

/// Whether a term of a pod's affinity or anti-affinity is about the pod's own replicas. A namespace
/// selector is taken to match.
pub fn selects_replicas(term: &PodAffinityTerm, pod: &Pod) -> bool {
    let namespace = pod.metadata.namespace.as_deref().unwrap_or_default();
    let labels = pod.metadata.labels.iter().flatten();
    let labels = labels.map(|(key, value)| (key.as_str().into(), value.as_str().into()));
    AntiAffinity::of(term, namespace)
        .is_some_and(|term| term.selects(namespace, &Labels(labels.collect())))
}

fn tolerations(spec: &PodSpec) -> Vec<Toleration> {
    (spec.tolerations.iter().flatten())
        .map(|toleration| Toleration {
            key: toleration.key.clone().unwrap_or_default(),
            // An operator that isn't modelled gets the benefit of the doubt: the result is Unknown anyway.
            value: is_equality(toleration.operator.as_deref())
                .then(|| toleration.value.clone().unwrap_or_default()),
            effect: toleration.effect.clone().unwrap_or_default(),
        })
        .collect()
}

fn is_equality(operator: Option<&str>) -> bool {
    matches!(operator, None | Some("" | "Equal"))
}

fn host_ports(spec: &PodSpec) -> Vec<HostPort> {
    let sidecars = spec
        .init_containers
        .iter()
        .flatten()
        .filter(|c| is_sidecar(c));
    (sidecars.chain(&spec.containers))
        .flat_map(|container| container.ports.iter().flatten())
        .filter_map(|port| {
            let implied = (spec.host_network == Some(true)).then_some(port.container_port);
            Some(HostPort {
                port: port.host_port.filter(|port| *port > 0).or(implied)?,
                protocol: port.protocol.clone().unwrap_or_else(|| "TCP".to_owned()),
                address: port
                    .host_ip
                    .clone()
                    .filter(|ip| !matches!(ip.as_str(), "" | "0.0.0.0")),
            })
        })
        .collect()
}

fn unmodelled(spec: &PodSpec) -> Option<Unmodelled> {
    let volumes = || spec.volumes.iter().flatten();
    let pod_affinity =
        (spec.affinity.as_ref().and_then(|a| a.pod_affinity.as_ref())).and_then(|a| {
            a.required_during_scheduling_ignored_during_execution
                .as_ref()
        });
    let found = [
        (
            spec.scheduler_name
                .as_deref()
                .is_some_and(|name| !matches!(name, "" | "default-scheduler")),
            Unmodelled::OtherScheduler,
        ),
        (
            spec.scheduling_gates.iter().flatten().next().is_some(),
            Unmodelled::SchedulingGate,
        ),
        (
            pod_affinity.is_some_and(|terms| !terms.is_empty()),
            Unmodelled::PodAffinity,
        ),
        (
            spec.topology_spread_constraints
                .iter()
                .flatten()
                .any(|c| c.when_unsatisfiable != "ScheduleAnyway"),
            Unmodelled::TopologySpread,
        ),
        (
            spec.resource_claims.iter().flatten().next().is_some(),
            Unmodelled::ResourceClaim,
        ),
        (
            (spec
                .tolerations
                .iter()
                .flatten()
                .map(|toleration| toleration.operator.as_deref()))
            .any(|operator| !is_equality(operator) && operator != Some("Exists")),
            Unmodelled::TolerationOperator,
        ),
        (
            volumes().any(|volume| volume.ephemeral.is_some()),
            Unmodelled::UnboundClaim,
        ),
        (
            volumes().any(|v| {
                v.aws_elastic_block_store.is_some()
                    || v.gce_persistent_disk.is_some()
                    || v.iscsi.is_some()
                    || v.rbd.is_some()
            }),
            Unmodelled::ExclusiveVolume,
        ),
    ];
    found
        .into_iter()
        .find_map(|(present, constraint)| present.then_some(constraint))
}

impl HostPort {
    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        self.port == other.port
            && self.protocol == other.protocol
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

impl AntiAffinity {
    /// A term without a selector matches no pod.
    fn of(term: &PodAffinityTerm, own_namespace: &str) -> Option<Self> {
        let by_labels = term.namespace_selector.as_ref().map(Requirement::all_of);
        let listed = term
            .namespaces
            .clone()
            .filter(|namespaces| !namespaces.is_empty());
        Some(Self {
            modelled: term.topology_key == HOSTNAME && by_labels.as_ref().is_none_or(Vec::is_empty),
            namespaces: by_labels
                .is_none()
                .then(|| listed.unwrap_or_else(|| vec![own_namespace.to_owned()])),
            selector: Requirement::all_of(term.label_selector.as_ref()?),
        })
    }

    pub(crate) fn selects(&self, namespace: &str, labels: &Labels) -> bool {
        self.namespaces
            .as_ref()
            .is_none_or(|listed| listed.iter().any(|name| name == namespace))
            && labels.satisfy(&self.selector)
    }
}
