//! A cluster with the operator's binary in it, and all three controllers on.

use std::{fs, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GetParams, GroupVersionKind, ListParams, PostParams},
    core::Request,
};
use serde_json::{Value, json};
use windlass_testkit::{Cluster, ClusterBuilder, Process, eventually};

/// The flow schema makes the server count the requests of the operator and of the steps' accounts.
const SETUP: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: operator}
roleRef: {kind: ClusterRole, name: operator}
subjects: [{kind: User, name: operator}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: steps}
roleRef: {kind: ClusterRole, name: cluster-admin}
subjects: [{kind: Group, name: 'system:serviceaccounts'}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: operator}
spec:
  matchingPrecedence: 100
  priorityLevelConfiguration: {name: workload-high}
  rules:
  - subjects: [{kind: User, user: {name: operator}}, {kind: Group, group: {name: 'system:serviceaccounts'}}]
    resourceRules: [{verbs: ['*'], apiGroups: ['*'], resources: ['*'], namespaces: ['*'], clusterScope: true}]
    nonResourceRules: [{verbs: ['*'], nonResourceURLs: ['*']}]
";

pub(crate) const POOLS: &str = "pvpool.puppet.com/v1alpha1";
pub(crate) const STEPS: &str = "cluster.paralus.dev/v2";
pub(crate) const ROLLOUTS: &str = "navarchos.pusher.com/v1alpha1";

pub(crate) const KINDS: [&str; 7] = [
    "Pool",
    "Checkout",
    "Task",
    "Tasklet",
    "Namespace",
    "NodeRollout",
    "NodeReplacement",
];

/// The operator has only the rights that its controllers declare.
pub(crate) fn builder() -> ClusterBuilder {
    let rules = [
        windlass_pvpool::rules(),
        windlass_steps::rules(),
        windlass_rollout::rules(),
    ];
    let role = json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": { "name": "operator" }, "rules": rules.concat() });
    (Cluster::builder().manifests(role.to_string()))
        .manifests(SETUP)
        .manifests(windlass_api::bundle().to_yaml())
}

pub(crate) struct Operator(Process);

impl Operator {
    pub(crate) async fn start(cluster: &Cluster) -> Result<Self> {
        let nodes = Api::<Node>::all(cluster.client_for("operator", &[]));
        let all = ListParams::default();
        eventually("the operator's rights", || nodes.list(&all)).await?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
        command
            .env_clear()
            .env("KUBECONFIG", cluster.kubeconfig_for("operator", &[])?)
            .env("WINDLASS_METRICS_ADDR", "0")
            .args(["run", "--sync-period=5s"]);
        Ok(Self(cluster.spawn_process(&mut command)?))
    }

    /// Fails if it has ended or panicked. Otherwise adds the end of its log to a failed `outcome`.
    pub(crate) fn vouch<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let (ended, log) = (self.0.exit_status(), self.0.output());
        let panic = log.lines().find(|line| line.contains("panicked"));
        ensure!(panic.is_none(), "{panic:?}");
        let lines: Vec<_> = log.lines().map(|line| format!("{line:.400}")).collect();
        let tail = lines[lines.len().saturating_sub(40)..].join("\n");
        ensure!(ended.is_none(), "the operator ended:\n{tail}");
        outcome.with_context(|| format!("the operator's log ends:\n{tail}"))
    }

    pub(crate) fn peak_memory_mib(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kib: u64 = peak
            .context("no VmHWM")?
            .trim_end_matches("kB")
            .trim()
            .parse()?;
        Ok(kib / 1024)
    }
}

/// How many requests the operator makes in the next `period`, by the server's count.
pub(crate) async fn requests_within(cluster: &Cluster, period: Duration) -> Result<u64> {
    const COUNTER: &str =
        r#"apiserver_flowcontrol_dispatched_requests_total{flow_schema="operator""#;
    let count = async || {
        let mut request = Request::new("").get("metrics", &GetParams::default())?;
        *request.uri_mut() = "/metrics".parse()?;
        let metrics = cluster.client().request_text(request).await?;
        let line = metrics.lines().find(|line| line.starts_with(COUNTER));
        let value = line.and_then(|line| line.rsplit(' ').next());
        anyhow::Ok(
            value
                .context("the server counted nothing")?
                .parse::<u64>()?,
        )
    };
    let before = count().await?;
    tokio::time::sleep(period).await;
    Ok(count().await? - before)
}

pub(crate) fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let mut object =
        json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name } });
    object["spec"] = spec;
    object
}

/// The collection of an object. One that isn't cluster-scoped and names no namespace is in `default`.
pub(crate) fn collection(object: &Value) -> Request {
    let text = |value: &Value| value.as_str().map(String::from);
    let api_version = text(&object["apiVersion"]).unwrap();
    let namespace = text(&object["metadata"]["namespace"]).unwrap_or("default".into());
    let resource = resource(&api_version, object["kind"].as_str().unwrap());
    let namespace = (api_version != ROLLOUTS).then_some(namespace.as_str());
    Request::new(<DynamicObject as kube::Resource>::url_path(
        &resource, namespace,
    ))
}

/// The objects of the same kind, in all namespaces.
pub(crate) fn everywhere(cluster: &Cluster, object: &Value) -> Api<DynamicObject> {
    let text = |field: &str| object[field].as_str().unwrap();
    Api::all_with(
        cluster.client(),
        &resource(text("apiVersion"), text("kind")),
    )
}

pub(crate) fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn resource(api_version: &str, kind: &str) -> ApiResource {
    let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

/// Creates an object without decoding it, which may not be possible.
pub(crate) async fn create(cluster: &Cluster, object: &Value) -> Result<()> {
    let request = collection(object).create(&PostParams::default(), object.to_string().into())?;
    cluster.client().request_text(request).await?;
    Ok(())
}

/// What the server now has under an object's name.
pub(crate) async fn read(cluster: &Cluster, object: &Value) -> Result<Value> {
    let request = collection(object).get(name_of(object), &GetParams::default())?;
    Ok(cluster.client().request(request).await?)
}

/// Every object of a kind, in all namespaces.
pub(crate) async fn list(cluster: &Cluster, api_version: &str, kind: &str) -> Result<Vec<Value>> {
    let api = Api::<DynamicObject>::all_with(cluster.client(), &resource(api_version, kind));
    let typed = |object: DynamicObject| {
        let mut object = json!(object);
        object["apiVersion"] = api_version.into();
        object["kind"] = kind.into();
        object
    };
    Ok(api
        .list(&ListParams::default())
        .await?
        .into_iter()
        .map(typed)
        .collect())
}

/// Checks that Ready is about the present generation, and has that status and text.
pub(crate) async fn says(
    cluster: &Cluster,
    object: &Value,
    status: &str,
    text: &str,
) -> Result<()> {
    let stored = read(cluster, object).await?;
    let conditions = stored["status"]["conditions"].as_array();
    let ready = (conditions.into_iter().flatten()).find(|condition| condition["type"] == "Ready");
    let ready = ready.unwrap_or(&Value::Null);
    ensure!(
        ready["observedGeneration"] == stored["metadata"]["generation"]
            && ready["status"] == status
            && ready.to_string().contains(text),
        "{} {:.40} should say {status} and {text:?}, but says {:.600}",
        object["kind"],
        name_of(object),
        ready.to_string()
    );
    Ok(())
}
