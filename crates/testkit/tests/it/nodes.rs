use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, api::DeleteParams};
use serde_json::json;
use windlass_testkit::{
    Cluster, NodeOptions, PodBehavior, Wait, wait_for, wait_for_list, wait_gone,
};

use crate::fixture::{cluster, container, is_ready, phase, pod, start_pod};

fn readiness(node: &Node) -> &str {
    let mut conditions = node
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions
        .find(|condition| condition.type_ == "Ready")
        .map_or("", |condition| &condition.status)
}

fn boot_id(node: Node) -> String {
    node.status.unwrap().node_info.unwrap().boot_id
}

#[tokio::test]
async fn a_node_is_added_rebooted_marked_not_ready_and_removed() {
    let cluster = cluster().await;
    let (namespace, nodes) = (
        cluster.namespace("lifecycle").await,
        Api::<Node>::all(cluster.client()),
    );
    // The taint keeps other tests' pods away.
    let options = NodeOptions::new("extra")
        .label("role", "extra")
        .taint("own", "", "NoSchedule")
        .allocatable("cpu", "1500m");
    let node = cluster.add_node(options.clone()).await.unwrap();
    assert!(
        cluster
            .add_node(options)
            .await
            .unwrap_err()
            .to_string()
            .contains("already")
    );
    let registered = nodes.get("extra").await.unwrap();
    assert_eq!(
        registered.status.clone().unwrap().allocatable.unwrap()["cpu"].0,
        "1500m"
    );
    assert_eq!(
        registered.spec.clone().unwrap().taints.unwrap()[0].key,
        "own"
    );
    let spec = json!({"nodeSelector": {"role": "extra"}, "tolerations": [{"operator": "Exists"}]});
    let pods = start_pod(&namespace, "tenant", PodBehavior::new(), spec).await;
    wait_for(&pods, "tenant", is_ready).await.unwrap();

    node.reboot().await.unwrap();
    assert_ne!(
        boot_id(nodes.get("extra").await.unwrap()),
        boot_id(registered)
    );
    wait_for(&pods, "tenant", |pod| {
        is_ready(pod) && container(pod).unwrap().restart_count == 1
    })
    .await
    .unwrap();

    node.set_ready(false).await.unwrap();
    assert_eq!(readiness(&nodes.get("extra").await.unwrap()), "False");
    start_pod(
        &namespace,
        "late",
        PodBehavior::new(),
        json!({"nodeName": "extra"}),
    )
    .await;
    assert_eq!(
        phase(
            &wait_for(&pods, "late", |pod| container(pod).is_some())
                .await
                .unwrap()
        ),
        "Pending"
    );
    node.set_ready(true).await.unwrap();
    wait_for(&pods, "late", is_ready).await.unwrap();

    nodes
        .delete("extra", &DeleteParams::default())
        .await
        .unwrap();
    node.reboot().await.unwrap();
    assert_eq!(readiness(&nodes.get("extra").await.unwrap()), "True");

    node.remove().await.unwrap();
    wait_gone(&nodes, "extra").await.unwrap();
    assert!(cluster.node("extra").is_none() && node.reboot().await.is_err());
}

#[tokio::test]
async fn an_unreachable_node_falls_silent_and_catches_up_later() {
    let builder = Cluster::builder()
        .nodes(2)
        .node_monitor_grace_period(Duration::from_secs(3));
    let cluster = builder
        .controller_manager_rate_limit(50, 100)
        .start()
        .await
        .unwrap();
    let (namespace, nodes) = (
        cluster.namespace("partition").await,
        Api::<Node>::all(cluster.client()),
    );
    let pods = start_pod(
        &namespace,
        "stranded",
        PodBehavior::new(),
        json!({"nodeName": "node-1"}),
    )
    .await;
    wait_for(&pods, "stranded", is_ready).await.unwrap();

    let node = cluster.node("node-1").unwrap();
    node.set_reachable(false).await.unwrap();
    pods.delete("stranded", &DeleteParams::default())
        .await
        .unwrap();
    let only_that_one = |nodes: &[Node]| nodes.iter().map(readiness).eq(["Unknown", "True"]);
    // Less than the default grace period.
    Wait::new()
        .within(Duration::from_secs(40))
        .for_list(&nodes, only_that_one)
        .await
        .unwrap();
    assert_eq!(phase(&pods.get("stranded").await.unwrap()), "Running");

    node.set_reachable(true).await.unwrap();
    wait_for(&nodes, "node-1", |node| readiness(node) == "True")
        .await
        .unwrap();
    wait_gone(&pods, "stranded").await.unwrap();
}

#[tokio::test]
async fn sixty_nodes_run_a_daemon_set() {
    let cluster = Cluster::builder().nodes(60).start().await.unwrap();
    assert_eq!(cluster.nodes().len(), 60);
    let namespace = cluster.namespace("fleet").await;
    let template = pod("agent", &PodBehavior::new(), json!({}));
    let spec = json!({
        "selector": {"matchLabels": {"app": "agent"}},
        "template": {"metadata": template["metadata"], "spec": template["spec"]},
    });
    let set = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": spec});
    namespace.apply(&set.to_string()).await.unwrap();
    wait_for_list(&namespace.api::<Pod>(), |pods| {
        pods.len() == 60 && pods.iter().all(is_ready)
    })
    .await
    .unwrap();
}
