//! The clusters, and shorthand for what the tests do in them.

use std::ops::Deref;

use anyhow::Result;
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{ConfigMap, Pod},
};
use kube::{Api, Config, ResourceExt};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use windlass_api::paralus::{StageCondition, Task, Tasklet};
use windlass_runtime::{Connection, Identity, Manager, check_access, rule};
pub(crate) use windlass_testkit::lab::{FAULTS, delete, merge, operator_config, with};
use windlass_testkit::{
    Cluster, ClusterBuilder, Faults, RecordedRequest, TestNamespace, Turn, eventually,
    lab::{Expect, Operator},
    wait_for, wait_for_list,
};

const RBAC: &str = "rbac.authorization.k8s.io";

/// Denies a ConfigMap in the operations that its key `deny` names, in words that sound like validation.
const FREEZE: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: freeze}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
    objectSelector: {matchLabels: {frozen: "true"}}
  validations:
  - {expression: "!object.data.deny.contains(request.operation)", message: "field is immutable, and changes are forbidden"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: freeze}
spec: {policyName: freeze, validationActions: [Deny]}
"#;

pub(crate) struct Lab {
    pub(crate) cluster: &'static Cluster,
    namespace: TestNamespace,
    pub(crate) tasks: Api<Task>,
    pub(crate) tasklets: Api<Tasklet>,
    pub(crate) maps: Api<ConfigMap>,
    pub(crate) deployments: Api<Deployment>,
    pub(crate) jobs: Api<Job>,
    pub(crate) pods: Api<Pod>,
}

fn binding(kind: &str, name: &str, role: (&str, &str), subject: &Value) -> Value {
    let role = json!({ "apiGroup": RBAC, "kind": role.0, "name": role.1 });
    json!({ "apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": { "name": name }, "roleRef": role, "subjects": [subject] })
}

static OPERATOR: Operator = Operator::new(builder, windlass_steps::rules, mount);

fn builder() -> ClusterBuilder {
    let definitions = windlass_api::paralus::bundle().to_yaml();
    Cluster::builder().nodes(2).manifests(format!(
        "{definitions}---\n{FREEZE}---\n{}\n---\n{}",
        crd("App", true),
        engines()
    ))
}

/// A kind with a field that a rule holds fast. The garbage collector is slow to learn of later CRDs.
fn engines() -> Value {
    let mut definition = crd("Engine", false);
    let rules = json!([{ "rule": "self == oldSelf", "message": "stays as it is" }]);
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] =
        json!({ "size": { "type": "integer", "x-kubernetes-validations": rules } });
    definition
}

fn mount(manager: &mut Manager) {
    windlass_steps::mount(manager, &windlass_steps::Options::default());
}

pub(crate) async fn operate(config: Config, faults: Faults) {
    OPERATOR.run(config, faults).await;
}

/// A cluster without an operator, for one test at a time.
pub(crate) async fn exclusive() -> (&'static Cluster, Turn) {
    OPERATOR.exclusive().await
}

impl Lab {
    /// A namespace whose default account may do anything anywhere.
    pub(crate) async fn new() -> Self {
        let lab = Self::without_rights().await;
        lab.grant("ClusterRoleBinding", "default").await;
        lab
    }

    pub(crate) async fn without_rights() -> Self {
        let cluster = OPERATOR.shared().await;
        Self::of(cluster, &cluster.namespace("lab").await)
    }

    pub(crate) fn of(cluster: &'static Cluster, namespace: &TestNamespace) -> Self {
        Self {
            cluster,
            tasks: namespace.api(),
            tasklets: namespace.api(),
            maps: namespace.api(),
            deployments: namespace.api(),
            jobs: namespace.api(),
            pods: namespace.api(),
            namespace: namespace.clone(),
        }
    }

    /// Lets the account do anything, in this namespace or everywhere. The binding has the namespace's name.
    pub(crate) async fn grant(&self, kind: &str, account: &str) {
        let subject =
            json!({ "kind": "ServiceAccount", "namespace": self.name(), "name": account });
        self.put(&binding(
            kind,
            self.name(),
            ("ClusterRole", "cluster-admin"),
            &subject,
        ))
        .await
        .unwrap();
        self.await_right(account, true).await;
    }

    pub(crate) async fn await_right(&self, account: &str, is_granted: bool) {
        let admin = Connection::new(self.cluster.config()).unwrap();
        let connection = admin
            .impersonating(&Identity::service_account(self.name(), account))
            .unwrap();
        let (maps, rules) = (
            Api::<ConfigMap>::namespaced(connection.client(), self.name()),
            [rule("", &["pods"], &["get"])],
        );
        let is_settled = || async {
            let is_allowed = maps.get_opt("none").await.is_ok()
                || check_access(&connection, &rules).await.is_ok();
            (is_allowed == is_granted).then_some(()).ok_or(())
        };
        eventually("RBAC to catch up", is_settled).await.unwrap();
    }

    /// Applies the Tasklet `t` with these install steps, and returns it once `Ready` has that reason.
    pub(crate) async fn install(&self, steps: Value, reason: &str) -> Result<Tasklet> {
        self.put(&tasklet(json!({ "install": steps }))).await?;
        self.tasklet_says(reason, "").await
    }

    pub(crate) async fn tasklet_says(&self, reason: &str, text: &str) -> Result<Tasklet> {
        says(&self.tasklets, "t", reason, text).await
    }

    /// Ends the held Job pods with that exit code, once there is one.
    pub(crate) async fn end_job(&self, code: i32) -> Result<()> {
        let is_running = |pod: &Pod| json!(pod.status)["phase"] == "Running";
        for pod in wait_for_list(&self.pods, |pods| pods.iter().any(is_running))
            .await?
            .iter()
            .filter(|pod| is_running(pod))
        {
            let annotations = json!({ "windlass.dev/sim.run-time": "0s", "windlass.dev/sim.exit-code": code.to_string() });
            merge(
                &self.pods,
                &pod.name_any(),
                json!({ "metadata": { "annotations": annotations } }),
            )
            .await?;
        }
        Ok(())
    }

    pub(crate) async fn map_names(&self) -> Result<Vec<String>> {
        let maps = self.maps.list(&kube::api::ListParams::default()).await?;
        Ok(maps
            .iter()
            .map(ResourceExt::name_any)
            .filter(|name| name != "kube-root-ca.crt")
            .collect())
    }

    /// The shared operator's writes to that resource in this namespace.
    pub(crate) fn writes(&self, resource: &str) -> Vec<RecordedRequest> {
        let mut writes = FAULTS.writes();
        writes.retain(|write| {
            write.namespace.as_deref() == Some(self.name()) && write.resource == resource
        });
        writes
    }

    pub(crate) fn jobs_started(&self) -> usize {
        self.writes("jobs")
            .iter()
            .filter(|write| write.status() == Some(201))
            .count()
    }

    /// Makes the operator look at the Tasklet again, and waits until it has.
    pub(crate) async fn poke(&self) -> Result<()> {
        let before = merge(&self.tasklets, "t", json!({ "metadata": { "annotations": { "windlass.dev/retry": rand::random::<u64>().to_string() } } })).await?;
        let attempt = |tasklet: &Tasklet| json!(tasklet.status)["record"]["attempt"].clone();
        wait_for(&self.tasklets, "t", |after| {
            attempt(after) != attempt(&before)
        })
        .await?;
        Ok(())
    }
}

impl Deref for Lab {
    type Target = TestNamespace;

    fn deref(&self) -> &TestNamespace {
        &self.namespace
    }
}

/// Waits until `Ready` has that reason and contains that text, and checks the status rules.
pub(crate) async fn says<K>(api: &Api<K>, name: &str, reason: &str, text: &str) -> Result<K>
where
    K: kube::Resource + Clone + std::fmt::Debug + Serialize + DeserializeOwned + Send + 'static,
{
    Ok(Expect::<StageCondition>::ready(reason)
        .containing(text)
        .of(api, name)
        .await?)
}

pub(crate) fn resource(kind: &str, spec: Value) -> Value {
    with(
        json!({ "apiVersion": "cluster.paralus.dev/v2", "kind": kind, "metadata": { "name": "t" } }),
        "spec",
        spec,
    )
}

pub(crate) fn tasklet(spec: Value) -> Value {
    resource("Tasklet", spec)
}

pub(crate) fn step(object: Value) -> Value {
    with(
        json!({ "name": object["metadata"]["name"] }),
        "object",
        object,
    )
}

pub(crate) fn map(name: &str) -> Value {
    step(
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name }, "data": { "k": "v" } }),
    )
}

/// A step whose ConfigMap is ready once a test calls [`open`].
pub(crate) fn gate(name: &str) -> Value {
    with(
        map(name),
        "readyWhen",
        json!({ "jsonPath": "{.data.open}", "value": "yes" }),
    )
}

pub(crate) async fn open(lab: &Lab, name: &str) -> Result<()> {
    wait_for(&lab.maps, name, |_| true).await?;
    merge(&lab.maps, name, json!({ "data": { "open": "yes" } })).await?;
    Ok(())
}

/// A pod template. The behaviour is that of the simulated nodes, such as `exit-code`.
pub(crate) fn pod(behavior: &[(&str, &str)]) -> Value {
    let annotations: Value = behavior
        .iter()
        .map(|(key, value)| (format!("windlass.dev/sim.{key}"), *value))
        .collect();
    json!({ "metadata": { "annotations": annotations }, "spec": { "containers": [{ "name": "main", "image": "busybox" }] } })
}

pub(crate) fn job(name: &str, behavior: &[(&str, &str)]) -> Value {
    json!({ "name": name, "jobTemplate": { "spec": { "template": pod(behavior) } } })
}

pub(crate) fn held_job(name: &str) -> Value {
    job(name, &[("run-time", "forever")])
}

pub(crate) fn workload(kind: &str, name: &str, behavior: &[(&str, &str)]) -> Value {
    let labels = json!({ "app": name });
    let spec = json!({ "replicas": 1, "selector": { "matchLabels": labels }, "template": with(pod(behavior), "metadata.labels", labels) });
    step(
        json!({ "apiVersion": "apps/v1", "kind": kind, "metadata": { "name": name }, "spec": spec }),
    )
}

pub(crate) fn claim(name: &str) -> Value {
    let spec = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Mi" } } });
    step(
        json!({ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": { "name": name }, "spec": spec }),
    )
}

pub(crate) fn secret(data: Value) -> Value {
    step(with(
        json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "s" } }),
        "stringData",
        data,
    ))
}

/// A definition of that kind in `test.windlass.dev/v1`, with any content.
pub(crate) fn crd(kind: &str, has_status: bool) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let version = json!({
        "name": "v1", "served": true, "storage": true,
        "subresources": if has_status { json!({ "status": {} }) } else { json!({}) },
        "schema": { "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } },
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{plural}.test.windlass.dev") },
        "spec": { "group": "test.windlass.dev", "scope": "Namespaced", "names": { "kind": kind, "plural": plural }, "versions": [version] },
    })
}

/// A Secret with the objects of these steps, and a step that applies them.
pub(crate) fn set(name: &str, members: &[Value]) -> (Value, Value) {
    let text: String = members
        .iter()
        .map(|step| step["object"].to_string())
        .collect();
    let source = with(
        secret(json!({ "all.json": text })),
        "object.metadata.name",
        name,
    )["object"]
        .take();
    (
        source,
        json!({ "name": name, "manifestsFrom": [{ "secretRef": { "name": name } }] }),
    )
}

pub(crate) fn custom(kind: &str, name: &str, spec: Value) -> Value {
    step(with(
        json!({ "apiVersion": "test.windlass.dev/v1", "kind": kind, "metadata": { "name": name } }),
        "spec",
        spec,
    ))
}
