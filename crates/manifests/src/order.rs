//! The order in which objects of different kinds can be applied.

/// Kinds that need nothing of each other, and may need those of an earlier tier.
///
/// ```
/// use windlass_manifests::Tier;
///
/// assert!(Tier::of("", "ConfigMap") < Tier::of("apps", "Deployment"));
/// assert!(Tier::of("apps", "Deployment") < Tier::of("example.com", "Database"));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Tier {
    /// Namespaces and CRDs. They must be ready before anything that they hold is applied.
    Definitions,
    /// Classes, quotas, accounts and roles, which admission looks up.
    Rules,
    /// Bindings, configuration, claims and Services, which pods need when they start.
    Inputs,
    /// Whatever runs pods.
    Workloads,
    /// Every other kind. Deleted in reverse, a custom resource goes while its operator still runs.
    Resources,
    /// Webhooks, admission policies and `APIService`s, which would block the rest until their pods run.
    Interceptors,
    /// Objects that one of those `APIService`s serves. [`Tier::of`] can't tell these.
    Aggregated,
}

impl Tier {
    /// The tier of a kind. The core group is `""`.
    pub fn of(group: &str, kind: &str) -> Self {
        match (group, kind) {
            ("", "Namespace") | ("apiextensions.k8s.io", _) => Self::Definitions,
            ("", "LimitRange" | "ResourceQuota" | "ServiceAccount" | "PersistentVolume")
            | ("rbac.authorization.k8s.io", "ClusterRole" | "Role")
            | ("networking.k8s.io", "IngressClass" | "NetworkPolicy")
            | ("node.k8s.io" | "scheduling.k8s.io" | "storage.k8s.io", _) => Self::Rules,
            ("", "ConfigMap" | "PersistentVolumeClaim" | "Secret" | "Service")
            | ("rbac.authorization.k8s.io", _) => Self::Inputs,
            ("", "Pod" | "ReplicationController") | ("apps" | "batch", _) => Self::Workloads,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Self::Interceptors,
            _ => Self::Resources,
        }
    }
}
