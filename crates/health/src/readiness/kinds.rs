//! The kinds that are ready as soon as they exist.

/// Whether [`readiness`](crate::readiness) reads more of this kind than its metadata.
///
/// Where it doesn't, a metadata-only watch is enough, and keeps the contents of Secrets out of your
/// process. The core group is `""`. Any kind that isn't known here may have conditions, so it needs
/// more.
///
/// ```
/// use windlass_health::needs_more_than_metadata;
///
/// assert!(!needs_more_than_metadata("", "Secret"));
/// assert!(needs_more_than_metadata("apps", "Deployment"));
/// assert!(needs_more_than_metadata("example.com", "Secret"));
/// ```
pub fn needs_more_than_metadata(group: &str, kind: &str) -> bool {
    let ready_once_they_exist: &[&str] = match group {
        "" => &[
            "ConfigMap",
            "Endpoints",
            "LimitRange",
            "Namespace",
            "PersistentVolume",
            "PodTemplate",
            "ResourceQuota",
            "Secret",
            "ServiceAccount",
        ],
        "admissionregistration.k8s.io" => &[
            "MutatingAdmissionPolicyBinding",
            "MutatingWebhookConfiguration",
            "ValidatingAdmissionPolicyBinding",
            "ValidatingWebhookConfiguration",
        ],
        "apps" => &["ControllerRevision"],
        "batch" => &["CronJob"],
        "coordination.k8s.io" => &["Lease"],
        "discovery.k8s.io" => &["EndpointSlice"],
        "networking.k8s.io" => &["Ingress", "IngressClass", "NetworkPolicy"],
        "node.k8s.io" => &["RuntimeClass"],
        "rbac.authorization.k8s.io" => {
            &["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"]
        }
        "scheduling.k8s.io" => &["PriorityClass"],
        "storage.k8s.io" => &["CSIDriver", "StorageClass", "VolumeAttributesClass"],
        _ => &[],
    };
    !ready_once_they_exist.contains(&kind)
}

/// Whether this kind is known to stay without a status, even where its CRD declares one.
///
/// Such objects are configuration that a controller only reads, or reports on only behind a feature
/// gate. [`Options::strict`](crate::Options::strict) doesn't wait for their status, but reads one
/// that is there. `false` means only that nothing is known.
///
/// ```
/// use windlass_health::never_gets_status;
///
/// assert!(never_gets_status("monitoring.coreos.com", "ServiceMonitor"));
/// assert!(!never_gets_status("monitoring.coreos.com", "Prometheus"));
/// ```
pub fn never_gets_status(group: &str, kind: &str) -> bool {
    let silent: &[&str] = match group {
        "argoproj.io" => &[
            "AnalysisTemplate",
            "AppProject",
            "ClusterAnalysisTemplate",
            "ClusterWorkflowTemplate",
            "WorkflowTemplate",
        ],
        "gateway.networking.k8s.io" => &["ReferenceGrant"],
        "keda.sh" => &["ClusterTriggerAuthentication", "TriggerAuthentication"],
        "monitoring.coreos.com" => &[
            "AlertmanagerConfig",
            "PodMonitor",
            "Probe",
            "PrometheusRule",
            "ScrapeConfig",
            "ServiceMonitor",
        ],
        "snapshot.storage.k8s.io" => &["VolumeSnapshotClass"],
        // Istio writes a status only when its analysis is turned on.
        "extensions.istio.io"
        | "networking.istio.io"
        | "security.istio.io"
        | "telemetry.istio.io" => return true,
        _ => &[],
    };
    silent.contains(&kind)
        || group == "generators.external-secrets.io"
        || configures_crossplane(group, kind)
}

/// Whether this kind tells Crossplane or a provider how to work, and stands for no outside resource.
fn configures_crossplane(group: &str, kind: &str) -> bool {
    is_of_crossplane(group)
        && matches!(
            kind,
            "ClusterProviderConfig"
                | "Composition"
                | "CompositionRevision"
                | "ControllerConfig"
                | "DeploymentRuntimeConfig"
                | "EnvironmentConfig"
                | "ImageConfig"
                | "ProviderConfig"
                | "ProviderConfigUsage"
                | "StoreConfig"
        )
}

pub(super) fn is_of_crossplane(group: &str) -> bool {
    group.ends_with(".crossplane.io") || group.ends_with(".upbound.io")
}
