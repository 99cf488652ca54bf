//! `windlass plan`, on a cluster without our CRDs, as a user who may only list.

use std::process::Command;

use anyhow::Result;
use k8s_openapi::api::{discovery::v1::EndpointSlice, policy::v1::PodDisruptionBudget};
use serde_json::{Value, json};
use windlass_runtime::{Connection, check_access, rule};
use windlass_testkit::{Cluster, NodeOptions, eventually, wait_for, wait_for_list};

const SHOP: &str = "
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: shop}, spec: {selector: {matchLabels: {app: shop}},
  template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: shop, image: busybox}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {app: shop}, ports: [{port: 80}]}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: shop}, spec: {rules: [{host: shop.example,
  http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop, port: {number: 80}}}}]}}]}}
";

const BUDGET: &str = "
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: always}, spec: {minAvailable: 1, selector: {}}}
";

async fn admit_reader(cluster: &Cluster) -> Result<()> {
    let rules = [rule("*", &["*"], &["list"])];
    let api_version = "rbac.authorization.k8s.io/v1";
    for mut object in [
        json!({ "kind": "ClusterRole", "rules": rules }),
        json!({ "kind": "ClusterRoleBinding", "roleRef": { "kind": "ClusterRole", "name": "reader" }, "subjects": [{ "kind": "User", "name": "reader" }] }),
    ] {
        (object["apiVersion"], object["metadata"]) =
            (json!(api_version), json!({ "name": "reader" }));
        cluster.apply(&object.to_string()).await?;
    }
    let connection = Connection::new(cluster.config_for("reader", &[]))?;
    Ok(eventually("the right to list", || check_access(&connection, &rules)).await?)
}

#[tokio::test]
async fn it_reports_as_text_or_json_and_its_exit_code_tells_a_block_from_an_error() -> Result<()> {
    let cluster = Cluster::builder().nodes(1).start().await?;
    admit_reader(&cluster).await?;
    let namespace = cluster.namespace("plan").await;
    namespace.apply(SHOP).await?;
    let serves =
        |slice: &EndpointSlice| json!(slice)["endpoints"][0]["conditions"]["ready"] == true;
    wait_for_list(&namespace.api(), |slices| slices.iter().any(serves)).await?;
    cluster.add_node(NodeOptions::new("node-2")).await?;

    let kubeconfig = cluster.kubeconfig_for("reader", &[])?;
    let plan = |args: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
        command
            .env_clear()
            .env("KUBECONFIG", &kubeconfig)
            .current_dir(env!("CARGO_MANIFEST_DIR"));
        let output = command.arg("plan").args(args).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (
            output.status.code().unwrap(),
            text.replace(namespace.name(), "ns"),
        )
    };

    let expected = "Wave 1\n  node-1 (priority 0)\n    evict    ns/shop-0 -> node-2\n    \
                    OUTAGE   ns/shop-0 (StatefulSet shop has no other ready pod, and only a Deployment's pod can be replaced first)\n  \
                    Services at risk: ns/shop\n  Hosts at risk: shop.example/\n\n\
                    Evicting these pods would cause an outage: ns/shop-0.\nNothing would block the rollout.\n";
    assert_eq!(plan(&["--node", "node-1"]), (0, expected.into()));
    assert_eq!(
        plan(&["--node", "node-1", "--strict"]),
        (3, expected.into())
    );
    assert_eq!(plan(&["--node", "node-2", "--strict"]).0, 0);
    let (code, text) = plan(&["-f", "../examples/reboot"]);
    assert!(
        code == 0 && text.contains("A beforeDrain Job decides") && text.contains("Wave 2"),
        "{text}"
    );

    namespace.apply(BUDGET).await?;
    wait_for(
        &namespace.api::<PodDisruptionBudget>(),
        "always",
        |budget| json!(budget.status)["currentHealthy"] == 1,
    )
    .await?;
    let (code, text) = plan(&["-f", "../examples/rollout/rollout.yaml", "-o", "json"]);
    let report: Value = serde_json::from_str(&text)?;
    assert_eq!(
        (
            code,
            &report["wouldBlock"],
            &report["waves"][1]["nodes"][0]["name"]
        ),
        (3, &json!(true), &json!("node-1"))
    );
    assert_eq!(
        report["waves"][1]["nodes"][0]["blockers"],
        json!([{ "pod": "ns/shop-0", "reason": "budget always allows no disruption" }])
    );

    for (args, code, complaint) in [
        (&["--node", "nowhere"][..], 1, "no node named nowhere"),
        (&["-f", "missing.yaml"], 1, "can't use missing.yaml"),
        (
            &["-f", "../examples/rollout/workloads.yaml"],
            1,
            "expected one NodeRollout",
        ),
        (&[], 2, "--node"),
    ] {
        let outcome = plan(args);
        assert!(
            outcome.0 == code && outcome.1.contains(complaint),
            "{outcome:?}"
        );
    }
    Ok(())
}
