//! The shared cluster, and the objects that several modules need.

use k8s_openapi::api::core::v1::{ContainerStatus, PersistentVolume, PersistentVolumeClaim, Pod};
use kube::Api;
use serde_json::{Value, json};
use windlass_testkit::{Cluster, PodBehavior, SharedCluster, TestNamespace, wait_for};

pub(crate) async fn cluster() -> &'static Cluster {
    static CLUSTER: SharedCluster = SharedCluster::new();
    let setup = |cluster: &'static Cluster| async move {
        cluster.apply(&crd("Widget")).await.unwrap();
    };
    CLUSTER.get(Cluster::builder().nodes(2), setup).await
}

pub(crate) fn crd(kind: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    format!(
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: {plural}.example.com}}
spec:
  group: example.com
  scope: Namespaced
  names: {{kind: {kind}, plural: {plural}}}
  versions:
    - {{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object}}}}}}
"
    )
}

pub(crate) fn config_map(name: &str) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}).to_string()
}

/// A pod with one container, and whatever else `spec` holds.
pub(crate) fn pod(name: &str, behavior: &PodBehavior, mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "main", "image": "busybox"}]);
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}, "annotations": behavior.annotations()},
        "spec": spec,
    })
}

pub(crate) async fn start_pod(
    namespace: &TestNamespace,
    name: &str,
    behavior: PodBehavior,
    spec: Value,
) -> Api<Pod> {
    namespace
        .apply(&pod(name, &behavior, spec).to_string())
        .await
        .unwrap();
    namespace.api()
}

pub(crate) fn phase(pod: &Pod) -> &str {
    pod.status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
        .unwrap_or_default()
}

pub(crate) fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub(crate) fn container(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.first()
}

pub(crate) fn waiting_reason(pod: &Pod) -> Option<&str> {
    container(pod)?
        .state
        .as_ref()?
        .waiting
        .as_ref()?
        .reason
        .as_deref()
}

pub(crate) async fn create_claim(namespace: &TestNamespace, name: &str, class: Option<&str>) {
    let mut claim = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}},
    });
    if let Some(class) = class {
        claim["spec"]["storageClassName"] = class.into();
    }
    namespace.apply(&claim.to_string()).await.unwrap();
}

pub(crate) async fn bound_volume(namespace: &TestNamespace, claim: &str) -> PersistentVolume {
    let claims = namespace.api::<PersistentVolumeClaim>();
    let claim = wait_for(&claims, claim, |claim| {
        claim
            .status
            .as_ref()
            .and_then(|status| status.phase.as_deref())
            == Some("Bound")
    });
    let name = claim.await.unwrap().spec.unwrap().volume_name.unwrap();
    Api::all(namespace.client()).get(&name).await.unwrap()
}

pub(crate) fn host_path(volume: &PersistentVolume) -> std::path::PathBuf {
    volume
        .spec
        .as_ref()
        .unwrap()
        .host_path
        .as_ref()
        .unwrap()
        .path
        .clone()
        .into()
}
