//! The built-in kinds that are ready as soon as they exist.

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
