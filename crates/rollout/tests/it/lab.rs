//! The clusters, and shorthand for what the tests do in them.
//!
//! Limits and priorities hold across a cluster, so a test that runs an operator has one to itself.
//! Each test has nodes of its own, named after its namespace.

use std::{fmt::Debug, ops::Deref, time::Duration};

use anyhow::{Result, ensure};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Node, Pod},
    events::v1::Event,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, ListParams},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use windlass_api::navarchos::{
    NodeReplacement, NodeRollout, NodeRolloutSchedule, RolloutCondition,
};
use windlass_conditions::{READY, get};
use windlass_rollout::{Options, drain};
use windlass_runtime::Manager;
pub(crate) use windlass_testkit::lab::{delete, merge};
use windlass_testkit::{
    Cluster, ClusterBuilder, Faults, NodeOptions, SharedCluster, SimulatedNode, TestNamespace,
    Turn,
    lab::{Expect, Operator, await_rights, grant, operator_config},
    wait_for_list,
};

pub(crate) const API_VERSION: &str = "navarchos.pusher.com/v1alpha1";

pub(crate) struct Lab {
    pub(crate) cluster: &'static Cluster,
    namespace: TestNamespace,
    /// The requests of the operator, or of the drain.
    pub(crate) faults: Faults,
    pub(crate) rollouts: Api<NodeRollout>,
    pub(crate) replacements: Api<NodeReplacement>,
    pub(crate) nodes: Api<Node>,
    pub(crate) pods: Api<Pod>,
    pub(crate) jobs: Api<Job>,
    operator: JoinSet<()>,
    turn: Option<Turn>,
}

static OPERATOR: Operator = Operator::new(builder, windlass_rollout::rules, mount);

fn builder() -> ClusterBuilder {
    Cluster::builder()
        .nodes(0)
        .manifests(windlass_api::navarchos::bundle().to_yaml())
}

fn mount(manager: &mut Manager) {
    let mut options = Options::default();
    options.restore_grace = Duration::from_secs(2);
    windlass_rollout::mount(manager, &options);
}

pub(crate) fn operate(cluster: &Cluster, faults: Faults) -> impl Future<Output = ()> + use<> {
    OPERATOR.run(operator_config(cluster), faults)
}

/// For the tests that need no cluster to themselves. The user `drainer` has the rights that a drain declares.
pub(crate) async fn cluster() -> &'static Cluster {
    static CLUSTER: SharedCluster = SharedCluster::new();
    let builder = OPERATOR
        .builder()
        .manifests(grant("drainer", &drain::rules()));
    let setup = |cluster: &'static Cluster| async move {
        OPERATOR.await_rights(cluster).await;
        await_rights(cluster.config_for("drainer", &[]), &drain::rules()).await;
    };
    CLUSTER.get(builder, setup).await
}

/// A cluster for one test at a time, without an operator and without what earlier tests left of our kinds.
pub(crate) async fn exclusive() -> Result<(&'static Cluster, Turn)> {
    let (cluster, turn) = OPERATOR.exclusive().await;
    wipe(&Api::<NodeRolloutSchedule>::all(cluster.client())).await?;
    wipe(&Api::<NodeRollout>::all(cluster.client())).await?;
    wipe(&Api::<NodeReplacement>::all(cluster.client())).await?;
    Ok((cluster, turn))
}

pub(crate) async fn wipe<K: Resource + Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
) -> Result<()> {
    api.delete_collection(&DeleteParams::background(), &ListParams::default())
        .await?;
    for object in api.list_metadata(&ListParams::default()).await? {
        match merge(
            api,
            &object.name_any(),
            json!({ "metadata": { "finalizers": null } }),
        )
        .await
        {
            Err(kube::Error::Api(status)) if status.is_not_found() => {}
            outcome => drop(outcome?),
        }
    }
    Ok(())
}

impl Lab {
    /// A running operator, and nodes with these short names.
    pub(crate) async fn new(nodes: &[&str]) -> Result<Self> {
        let mut lab = Self::idle(nodes).await?;
        lab.restart_operator();
        Ok(lab)
    }

    /// Like [`new`](Self::new), with the operator yet to be started.
    pub(crate) async fn idle(nodes: &[&str]) -> Result<Self> {
        let (cluster, turn) = exclusive().await?;
        let mut lab = Self::of(cluster, &cluster.namespace("lab").await);
        lab.turn = Some(turn);
        lab.add_nodes(nodes).await?;
        Ok(lab)
    }

    pub(crate) fn of(cluster: &'static Cluster, namespace: &TestNamespace) -> Self {
        Self {
            cluster,
            faults: Faults::new(),
            rollouts: Api::all(cluster.client()),
            replacements: Api::all(cluster.client()),
            nodes: Api::all(cluster.client()),
            pods: namespace.api(),
            jobs: namespace.api(),
            namespace: namespace.clone(),
            operator: JoinSet::new(),
            turn: None,
        }
    }

    pub(crate) fn stop_operator(&mut self) {
        self.faults.stop();
        self.operator.abort_all();
        self.faults = Faults::new();
    }

    pub(crate) fn restart_operator(&mut self) {
        self.stop_operator();
        self.operator
            .spawn(operate(self.cluster, self.faults.clone()));
    }

    /// The full name of one of our nodes.
    pub(crate) fn n(&self, short: &str) -> String {
        format!("{}-{short}", self.name())
    }

    pub(crate) fn node_options(&self, short: &str) -> NodeOptions {
        NodeOptions::new(self.n(short))
            .label("lab", self.name())
            .label("id", short)
    }

    pub(crate) async fn add_nodes(&self, names: &[&str]) -> Result<()> {
        let additions = names
            .iter()
            .map(|name| self.cluster.add_node(self.node_options(name)));
        futures::future::try_join_all(additions).await?;
        Ok(())
    }

    pub(crate) async fn add_node_with_cpu(&self, short: &str, cpu: &str) -> Result<()> {
        self.cluster
            .add_node(self.node_options(short).allocatable("cpu", cpu))
            .await?;
        Ok(())
    }

    pub(crate) fn machine(&self, short: &str) -> SimulatedNode {
        self.cluster.node(&self.n(short)).unwrap()
    }

    pub(crate) async fn node(&self, short: &str) -> Result<Node> {
        Ok(self.nodes.get(&self.n(short)).await?)
    }

    /// The short names of our nodes that are cordoned.
    pub(crate) async fn cordoned(&self) -> Result<Vec<String>> {
        let nodes = self
            .nodes
            .list(&ListParams::default().labels(&format!("lab={}", self.name())))
            .await?;
        Ok(nodes
            .into_iter()
            .filter(is_cordoned)
            .map(|node| node.labels()["id"].clone())
            .collect())
    }

    /// A selector for those of our nodes.
    pub(crate) fn selector(&self, shorts: &[&str], priority: i64) -> Value {
        json!({
            "matchLabels": { "lab": self.name() },
            "matchExpressions": [{ "key": "id", "operator": "In", "values": shorts }],
            "replacement": { "priority": priority },
        })
    }

    /// Applies a rollout. Unless the spec selects nodes, it is of all of ours.
    pub(crate) async fn roll(&self, name: &str, mut spec: Value) -> Result<()> {
        if spec.get("nodeSelectors").is_none() && spec.get("nodeNames").is_none() {
            spec["nodeSelectors"] = json!([{ "matchLabels": { "lab": self.name() } }]);
        }
        self.cluster
            .apply(&manifest("NodeRollout", name, &spec).to_string())
            .await?;
        Ok(())
    }

    pub(crate) async fn edit(&self, rollout: &str, spec: Value) -> kube::Result<NodeRollout> {
        merge(&self.rollouts, rollout, json!({ "spec": spec })).await
    }

    /// The rollout, once Ready has that reason for its present generation.
    pub(crate) async fn says(&self, name: &str, reason: &str) -> Result<NodeRollout> {
        let found = Expect::<RolloutCondition>::ready(reason)
            .of(&self.rollouts, name)
            .await?;
        check_times(found.conditions())?;
        Ok(found)
    }

    /// A replacement of that node, once Ready has that reason and its message contains `text`.
    pub(crate) async fn node_says(
        &self,
        short: &str,
        reason: &str,
        text: &str,
    ) -> Result<NodeReplacement> {
        let found = Expect::<RolloutCondition>::ready(reason)
            .containing(text)
            .of_any(&self.replacements, |found| {
                found.spec.node_name == self.n(short)
            })
            .await?;
        check_times(found.conditions())?;
        Ok(found)
    }

    /// The short names of the nodes that the rollout has completed, in that order.
    pub(crate) fn completed(&self, rollout: &NodeRollout) -> Vec<String> {
        let names = &rollout.status.as_ref().unwrap().replacements_completed;
        names
            .iter()
            .map(|name| name.replace(&self.n(""), ""))
            .collect()
    }

    /// The reasons and notes of the node's Events in order, once there is one with the reason `last`.
    pub(crate) async fn timeline(&self, short: &str, last: &str) -> Result<Vec<(String, String)>> {
        let is_its = |event: &Event| json!(event.regarding)["name"] == self.n(short);
        let is_last = |event: &Event| is_its(event) && event.reason.as_deref() == Some(last);
        let api = Api::namespaced(self.cluster.client(), "default");
        let mut events = wait_for_list(&api, |all| all.iter().any(is_last)).await?;
        events.retain(|event| {
            is_its(event) && event.reporting_controller.as_deref() == Some("windlass.dev/test")
        });
        events.sort_by_key(|event| event.event_time.clone());
        Ok(events
            .into_iter()
            .filter_map(|event| event.reason.zip(event.note))
            .collect())
    }

    /// Waits until the operator has nothing more to say. It holds back a status for 1.5 s.
    pub(crate) async fn settle(&self) -> Result<()> {
        Ok(self.faults.quiet_for(Duration::from_millis(1800)).await?)
    }
}

impl Deref for Lab {
    type Target = TestNamespace;

    fn deref(&self) -> &Self::Target {
        &self.namespace
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.faults.stop();
    }
}

fn check_times(conditions: &[RolloutCondition]) -> Result<()> {
    ensure!(
        conditions
            .iter()
            .all(|c| c.last_update_time.is_some() && c.last_transition_time.is_some())
    );
    Ok(())
}

pub(crate) fn manifest(kind: &str, name: &str, spec: &Value) -> Value {
    json!({ "apiVersion": API_VERSION, "kind": kind, "metadata": { "name": name }, "spec": spec })
}

/// The message of Ready.
pub(crate) fn message(conditions: &[RolloutCondition]) -> &str {
    get(conditions, READY).map_or("", |ready| &ready.message)
}

/// A condition as `Status/Reason`.
pub(crate) fn condition(conditions: &[RolloutCondition], type_: &str) -> String {
    get(conditions, type_)
        .map(|found| format!("{}/{}", found.status, found.reason))
        .unwrap_or_default()
}

pub(crate) fn is_cordoned(node: &Node) -> bool {
    json!(node.spec)["unschedulable"] == true
}
