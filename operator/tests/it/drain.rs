//! `windlass drain`, on a cluster without our CRDs, as a user with only the rights that it declares.

use std::{os::unix::fs::symlink, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, ResourceExt};
use serde_json::json;
use windlass_rollout::{direct, marks};
use windlass_testkit::{
    Cluster, NodeOptions, PodBehavior, Process, eventually,
    lab::{await_rights, grant, merge},
    wait_for, wait_for_list,
};

const BINARY: &str = env!("CARGO_BIN_EXE_windlass");

/// New pods of `web` and `db` stay unready until they are healed.
const WORKLOADS: &str = "
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}, annotations: {windlass.dev/sim.never-ready: 'true'}}, spec: {containers: [{name: a, image: b}]}}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}, annotations: {windlass.dev/sim.never-ready: 'true'}},
    spec: {containers: [{name: a, image: b}], volumes: [{name: tmp, emptyDir: {}}]}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: pinned}, spec: {selector: {matchLabels: {app: pinned}},
  template: {metadata: {labels: {app: pinned}}, spec: {containers: [{name: a, image: b}], nodeSelector: {kubernetes.io/hostname: node-1}}}}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}},
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: a, image: b}]}}}}
";

struct Laptop {
    cluster: Cluster,
    kubeconfig: PathBuf,
    pods: Api<Pod>,
    nodes: Api<Node>,
}

fn is_ready(pod: &Pod) -> bool {
    let conditions = pod
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions
        .filter(|one| one.type_ == "Ready" && one.status == "True")
        .count()
        == 1
}

impl Laptop {
    async fn new() -> Result<Self> {
        let mut rules = direct::rules();
        rules.push(windlass_runtime::rule(
            "*",
            &["jobs", "endpointslices", "ingresses"],
            &["list"],
        ));
        let cluster = Cluster::builder()
            .nodes(1)
            .manifests(grant("sre", &rules))
            .start()
            .await?;
        await_rights(cluster.config_for("sre", &[]), &direct::rules()).await;
        let namespace = cluster.namespace("drain").await;
        namespace.apply(WORKLOADS).await?;
        let laptop = Self {
            kubeconfig: cluster.kubeconfig_for("sre", &[])?,
            pods: namespace.api(),
            nodes: Api::all(cluster.client()),
            cluster,
        };
        laptop.heal("web").await?;
        laptop.heal("db").await?;
        wait_for_list(&laptop.pods, |pods| {
            pods.iter().filter(|pod| is_ready(pod)).count() == 4
        })
        .await?;
        for name in ["node-2", "node-3"] {
            laptop.cluster.add_node(NodeOptions::new(name)).await?;
        }
        Ok(laptop)
    }

    async fn heal(&self, app: &str) -> Result<()> {
        let ails = |pod: &Pod| {
            pod.labels()["app"] == app && pod.annotations().contains_key(PodBehavior::NEVER_READY)
        };
        let pods = wait_for_list(&self.pods, |pods| pods.iter().any(ails)).await?;
        let name = pods.into_iter().find(ails).context("no pod")?.name_any();
        let healthy = json!({ "metadata": { "annotations": { PodBehavior::NEVER_READY: null } } });
        merge(&self.pods, &name, healthy).await?;
        Ok(())
    }

    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(BINARY);
        command
            .env_clear()
            .env("KUBECONFIG", &self.kubeconfig)
            .arg("drain")
            .args(args.split(' '));
        command
    }

    fn expect(&self, args: &str, code: i32, text: &str) -> Result<()> {
        let output = self.command(args).output()?;
        let said = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(
            output.status.code() == Some(code) && said.contains(text),
            "{args}: {}: {said}",
            output.status
        );
        Ok(())
    }

    async fn start_until(&self, args: &str, text: &str) -> Result<Process> {
        let process = self.cluster.spawn_process(&mut self.command(args))?;
        eventually(text, || async {
            ensure!(process.output().contains(text), "{}", process.output());
            Ok(())
        })
        .await?;
        Ok(process)
    }

    async fn marks_on(&self, node: &str) -> Result<String> {
        let node = json!(self.nodes.get(node).await?);
        let text = format!("{} {}", node["spec"], node["metadata"]["annotations"]);
        let marks = [
            "\"unschedulable\":true",
            marks::AWAITING_DRAIN,
            marks::UNRECOVERED,
        ];
        let names = ["cordoned", "tainted", "unrecovered"]
            .into_iter()
            .zip(marks);
        Ok(names
            .filter(|(_, mark)| text.contains(mark))
            .map(|(name, _)| name)
            .collect::<Vec<_>>()
            .join(" "))
    }
}

#[tokio::test]
async fn it_refuses_as_kubectl_does_undoes_a_surge_when_stopped_and_resumes_after_a_kill()
-> Result<()> {
    const BOTH: &str = "node/node-1 node-2 --ignore-daemonsets --delete-emptydir-data=true --min-healthy 0 --timeout 0";
    let laptop = Box::pin(Laptop::new()).await?;
    for (args, code, text) in [
        ("node-1 nowhere", 1, "there is no node named nowhere"),
        ("-l a=b", 1, "no node matches a=b"),
        ("--selector=", 2, "would select everything"),
        ("node-1 -l a=b", 2, "cannot be used with"),
        ("node-1 --timeout 5", 2, "such as 90s"),
        ("node-1 --dry-run", 3, "it belongs to a DaemonSet"),
        (&format!("{BOTH} --dry-run=server"), 0, "surge    "),
    ] {
        laptop.expect(args, code, text)?;
    }
    assert_eq!(laptop.marks_on("node-1").await?, "");
    laptop.expect(
        "node-1 --force=false",
        1,
        "To go ahead, add --ignore-daemonsets --delete-emptydir-data",
    )?;
    let by_label = "-l kubernetes.io/hostname=node-1 --chunk-size 0 --grace-period -1";
    laptop.expect(
        &format!("{by_label} --pod-selector app=pinned"),
        0,
        "gone (1 of 1)",
    )?;

    let mut stopped = laptop.start_until(BOTH, "db-0: gone").await?;
    let is_released = |pod: &Pod| pod.annotations().contains_key(marks::SURGED);
    let pods = wait_for_list(&laptop.pods, |pods| pods.iter().any(is_released)).await?;
    let old = pods
        .into_iter()
        .find(is_released)
        .context("no pod")?
        .name_any();
    assert_eq!(laptop.marks_on("node-2").await?, "tainted");
    assert_eq!(stopped.terminate().await?.code(), Some(130));
    for text in [
        &format!("{old} is back in its ReplicaSet"),
        "node-1 stays cordoned, and 1 of 2 pods are gone",
        "not started: node-2",
    ] {
        assert!(stopped.output().contains(text), "{}", stopped.output());
    }
    assert_eq!(laptop.marks_on("node-2").await?, "");
    let is_web = |pod: &&Pod| pod.labels()["app"] == "web";
    wait_for_list(&laptop.pods, |pods| {
        pods.iter()
            .filter(is_web)
            .map(ResourceExt::name_any)
            .eq([old.clone()])
    })
    .await?;

    let killed = laptop.start_until(BOTH, "node-1: cordoned").await?;
    wait_for(&laptop.pods, &old, is_released).await?;
    Command::new("kill")
        .args(["-KILL", &killed.id().to_string()])
        .status()?;
    laptop.heal("web").await?;
    // The pod of `db` left two runs ago, and its workload is still waited for.
    laptop.expect(
        &format!("{BOTH} --recovery-timeout 1s"),
        1,
        "not recovered in time: StatefulSet",
    )?;
    assert_eq!(laptop.marks_on("node-1").await?, "cordoned unrecovered");
    laptop.heal("db").await?;
    laptop.expect(BOTH, 0, "node-2: drained")?;
    for node in ["node-1", "node-2"] {
        assert_eq!(laptop.marks_on(node).await?, "cordoned");
    }

    let plugins = tempfile::tempdir()?;
    symlink(BINARY, plugins.path().join("kubectl-windlass"))?;
    let mut kubectl = Command::new(laptop.cluster.kubectl_path().context("no kubectl")?);
    let help = kubectl
        .env("PATH", plugins.path())
        .args(["windlass", "drain", "--help"])
        .output()?;
    assert!(String::from_utf8(help.stdout)?.contains("Usage: kubectl windlass drain"));
    Ok(())
}
