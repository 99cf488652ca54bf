//! Runs each program as its comment says.
#![cfg(test)]

use std::{fs::File, process::Command};

use anyhow::{Result, ensure};
use k8s_openapi::api::{apps::v1::StatefulSet, coordination::v1::Lease};
use kube::Api;
use serde_json::json;
use windlass_testkit::{Cluster, Process, SharedCluster, eventually, wait_for};

async fn cluster() -> &'static Cluster {
    static CLUSTER: SharedCluster = SharedCluster::new();
    CLUSTER.get(Cluster::builder().nodes(1), |_| async {}).await
}

fn program(path: &str, cluster: &Cluster) -> Command {
    let mut command = Command::new(path);
    command
        .env_clear()
        .env("KUBECONFIG", cluster.kubeconfig_path());
    command
}

fn finish(command: &mut Command) -> Result<(bool, String)> {
    let output = command.output()?;
    Ok((
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat())?,
    ))
}

#[test]
fn conditions_are_written_only_when_they_change() -> Result<()> {
    let expected = "write Provisioned=True Ready=Unknown\n\
                    write Provisioned=True Ready=False Seeded=False Stalled=True\n\
                    nothing to write\n\
                    write Provisioned=True Ready=True Seeded=True\n";
    assert_eq!(
        finish(&mut Command::new(env!("CARGO_BIN_EXE_conditions")))?,
        (true, expected.into())
    );
    Ok(())
}

#[tokio::test]
async fn a_workload_is_ready_until_its_only_node_is_drained() -> Result<()> {
    let cluster = cluster().await;
    let namespace = cluster.namespace("drain").await;
    let shop = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: shop}, spec: {selector: {matchLabels: {app: shop}},
      template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: shop, image: busybox}]}}}}";
    namespace.apply(shop).await?;
    let readiness_with = async |available: i32| {
        let has_them = |set: &StatefulSet| json!(set.status)["availableReplicas"] == available;
        let file = cluster.dir().join("shop.json");
        std::fs::write(
            &file,
            json!(wait_for(&namespace.api(), "shop", has_them).await?).to_string(),
        )?;
        finish(program(env!("CARGO_BIN_EXE_readiness"), cluster).stdin(File::open(file)?))
    };
    let (is_ready, text) = readiness_with(1).await?;
    assert!(is_ready && text.starts_with("Current"), "{text}");

    let (is_drained, text) = finish(program(env!("CARGO_BIN_EXE_drain"), cluster).arg("node-1"))?;
    assert!(is_drained && text.ends_with("Pods evicted: 1\n"), "{text}");
    let (is_ready, text) = readiness_with(0).await?;
    assert!(
        !is_ready && text.starts_with("InProgress: 0 of 1"),
        "{text}"
    );
    Ok(())
}

#[tokio::test]
async fn the_second_candidate_leads_once_the_first_has_stopped() -> Result<()> {
    let cluster = cluster().await;
    let start = |name| {
        cluster.spawn_process(program(env!("CARGO_BIN_EXE_leader-election"), cluster).arg(name))
    };
    let until = async |process: &Process, line: &str| {
        eventually(line, || async {
            ensure!(process.output().contains(line), "{}", process.output());
            Ok(())
        })
        .await
    };
    let mut first = start("first")?;
    until(&first, "first is the leader").await?;
    let second = start("second")?;
    until(&second, "second is waiting").await?;
    let lease = Api::<Lease>::default_namespaced(cluster.client())
        .get("example")
        .await?;
    assert!(
        lease
            .spec
            .unwrap()
            .holder_identity
            .unwrap()
            .starts_with("first_")
    );

    assert!(first.terminate().await?.success());
    Ok(until(&second, "second is the leader").await?)
}
