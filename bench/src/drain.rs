//! Draining nodes whose pods share a disruption budget of one.

mod floor;
mod placement;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use k8s_openapi::api::{core::v1::Node, policy::v1::PodDisruptionBudget};
use kube::Api;
use serde_json::{Value, json};
use windlass_api::navarchos::NodeRollout;
use windlass_conditions::{READY, is_true};
use windlass_testkit::{NodeOptions, PodBehavior, TestNamespace, wait_for};

use self::placement::Placement;
use crate::{Lab, Sample, create, observer::Observer, tools};

/// Who drains.
#[derive(Clone, Copy, Debug)]
pub enum Side {
    /// The operator, given a `NodeRollout`.
    Windlass,
    /// `kubectl drain`, on each node in turn.
    Kubectl,
    /// A bare client that watches the budget.
    Floor,
}

const PODS_PER_NODE: usize = 6;

/// With scheduling, a new pod is ready within a second.
const START_DELAY: Duration = Duration::from_millis(800);

/// Drains so many new nodes, until each is cordoned and its pods are gone.
pub async fn drain(lab: &Lab, side: Side, node_count: usize) -> Result<Sample> {
    let namespace = lab.cluster.namespace("drain").await;
    let placement = Observer::start(namespace.api(), Placement::take_in).await?;
    let nodes = populate(lab, &namespace, node_count).await?;
    let _operator = match side {
        Side::Windlass => Some(lab.operator(&[]).await?),
        _ => None,
    };

    let (before, start) = (lab.requests().await?, Instant::now());
    match side {
        Side::Windlass => roll_out(lab, namespace.name(), &nodes).await?,
        Side::Kubectl => {
            for node in &nodes {
                tools::kubectl(lab, &["drain", node]).await?;
            }
        }
        Side::Floor => floor::drain(lab, namespace.name(), &nodes, &placement).await?,
    }
    let are_empty = |pods: &Placement| nodes.iter().all(|node| pods.on(node).next().is_none());
    placement.until("empty nodes", are_empty).await?;
    let time = start.elapsed();
    let requests = lab.requests().await? - before;

    for name in &nodes {
        let node = Api::<Node>::all(lab.cluster.client()).get(name).await?;
        let is_cordoned = node.spec.and_then(|spec| spec.unschedulable) == Some(true);
        ensure!(is_cordoned, "{name} isn't cordoned");
    }
    Ok(Sample::counted(time, requests))
}

/// Fills the nodes to their last slot before it adds an empty one, so that no pod moves twice.
async fn populate(lab: &Lab, namespace: &TestNamespace, count: usize) -> Result<Vec<String>> {
    let turn = namespace.name();
    let node = |name: &str| NodeOptions::new(name).label("turn", turn);
    let names: Vec<_> = (0..count).map(|index| format!("{turn}-{index}")).collect();
    for name in &names {
        let small = node(name).allocatable("pods", PODS_PER_NODE.to_string());
        lab.cluster.add_node(small).await?;
    }
    let selector = json!({"matchLabels": {"app": "web"}});
    let annotations = PodBehavior::new().start_delay(START_DELAY).annotations();
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {
            "replicas": count * PODS_PER_NODE,
            "selector": selector,
            "template": {
                "metadata": {"labels": {"app": "web"}, "annotations": annotations},
                "spec": {"nodeSelector": {"turn": turn}, "containers": [{"name": "web", "image": "web"}]},
            },
        },
    });
    namespace.apply(&deployment.to_string()).await?;
    let budgets = namespace.api::<PodDisruptionBudget>();
    let spec = json!({"maxUnavailable": 1, "selector": selector});
    create(&budgets, json!({"metadata": {"name": "web"}, "spec": spec})).await?;
    wait_for(&budgets, "web", floor::allows).await?;
    lab.cluster.add_node(node(&format!("{turn}-empty"))).await?;
    Ok(names)
}

async fn roll_out(lab: &Lab, name: &str, nodes: &[String]) -> Result<()> {
    let nodes: Value = nodes.iter().map(|name| json!({"name": name})).collect();
    let spec = json!({"nodeNames": nodes, "recovery": {"disabled": true}});
    let rollout = json!({"metadata": {"name": name}, "spec": spec});
    create(&Api::<NodeRollout>::all(lab.client.clone()), rollout).await?;
    let is_ready = |rollout: &NodeRollout| is_true(rollout.conditions(), READY);
    let patient = windlass_testkit::Wait::new().within(Duration::from_mins(5));
    (patient.for_object(&Api::all(lab.cluster.client()), name, is_ready)).await?;
    Ok(())
}
