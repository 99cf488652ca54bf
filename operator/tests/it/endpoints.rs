//! The probes, the metrics and the JSON log of an operator that has only its installed rights.

use std::{
    collections::BTreeSet,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use windlass_testkit::{Cluster, Process, eventually};

use crate::install::{ACCOUNT, await_rights, kubectl, manifests};

struct Operator {
    process: Process,
    address: String,
}

impl Operator {
    async fn start(cluster: &Cluster) -> Result<Self> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_windlass"));
        command.env_clear().arg("run").envs([
            (
                "WINDLASS_KUBECONFIG",
                cluster.kubeconfig_for(ACCOUNT, &[])?.to_str().unwrap(),
            ),
            ("WINDLASS_LEADER_ELECTION", "true"),
            ("WINDLASS_LEADER_ELECTION_NAMESPACE", "windlass-system"),
            ("WINDLASS_METRICS_ADDR", "127.0.0.1:0"),
            ("WINDLASS_LOG_FORMAT", "json"),
        ]);
        let process = cluster.spawn_process(&mut command)?;
        let address = eventually("the address", || async {
            let first: Value = process.output().lines().next().context("no log")?.parse()?;
            anyhow::Ok(
                first["address"]
                    .as_str()
                    .context(first.to_string())?
                    .to_owned(),
            )
        })
        .await?;
        Ok(Self { process, address })
    }

    fn get(&self, path: &str) -> Result<String> {
        let (mut stream, mut answer) = (TcpStream::connect(&self.address)?, String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut answer)?;
        Ok(answer)
    }

    /// Waits until the answer has each of these lines.
    async fn shows(&self, path: &str, lines: &[&str]) -> Result<String> {
        let look = || async {
            let answer = self.get(path)?;
            let missing = lines
                .iter()
                .find(|line| answer.lines().all(|got| got != **line));
            ensure!(missing.is_none(), "no {missing:?} in {answer}");
            Ok(answer)
        };
        Ok(eventually(path, look).await?)
    }
}

#[tokio::test]
async fn the_metrics_count_what_the_examples_did_and_the_alerts_use_them() -> Result<()> {
    let install = manifests(&["--image", "windlass:dev"])?;
    let cluster = Cluster::builder()
        .nodes(2)
        .manifests(install)
        .start()
        .await?;
    await_rights(&cluster, &windlass_rollout::rules()).await?;
    let mut leader = Operator::start(&cluster).await?;
    leader
        .shows("/readyz", &["HTTP/1.0 200 OK", "working"])
        .await?;
    let standby = Operator::start(&cluster).await?;
    standby
        .shows("/readyz", &["HTTP/1.0 200 OK", "standing by"])
        .await?;
    standby.shows("/healthz", &["HTTP/1.0 200 OK"]).await?;
    standby.shows("/metrics", &["windlass_leader 0.0"]).await?;

    kubectl(&cluster, "apply -f examples/pool -f examples/task")?;
    cluster
        .apply(
            "{apiVersion: cluster.paralus.dev/v2, kind: Tasklet, metadata: {name: forbidden}, spec: {install:
              [{name: map, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: map}}}]}}",
        )
        .await?;
    kubectl(
        &cluster,
        "wait --for=condition=Ready task/shop checkout/build-1",
    )?;
    kubectl(&cluster, "wait --for=condition=Complete job/build")?;
    cluster
        .add_node(windlass_testkit::NodeOptions::new("old"))
        .await?;
    cluster
        .apply("{apiVersion: navarchos.pusher.com/v1alpha1, kind: NodeRollout, metadata: {name: old}, spec: {nodeNames: [{name: old}]}}")
        .await?;
    let lines = [
        "windlass_leader 1.0",
        r#"windlass_spares{state="desired"} 3.0"#,
        r#"windlass_spares{state="available"} 3.0"#,
        "windlass_checkout_duration_seconds_count 1",
        r#"windlass_pool_spares{namespace="default",name="build-cache",state="available"} 3.0"#,
        r#"windlass_pool_waiters{namespace="default",name="build-cache"} 0.0"#,
        r#"windlass_resource_state{namespace="default",name="shop",kind="Task",state="ready"} 1.0"#,
        r#"windlass_resource_state{namespace="",name="old",kind="NodeRollout",state="ready"} 1.0"#,
        r#"windlass_step_outcomes_total{kind="Tasklet",outcome="complete"} 5"#,
        r#"windlass_step_outcomes_total{kind="Tasklet",outcome="failed"} 1"#,
        r#"windlass_resources{kind="Tasklet",state="stalled"} 1.0"#,
        r#"windlass_resources{kind="Task",state="ready"} 1.0"#,
        r#"windlass_node_outcomes_total{outcome="completed"} 1"#,
        r#"windlass_cluster_nodes{state="open"} 2.0"#,
        r#"windlass_cluster_nodes{state="closed"} 1.0"#,
        r#"windlass_cluster_resources{resource="pods",state="allocatable"} 750.0"#,
        r#"windlass_reconciles_total{controller="pool",result="panic"} 0"#,
    ];
    let metrics = leader.shows("/metrics", &lines).await?;
    assert!(metrics.contains(r#"windlass_api_requests_total{method="PATCH",code="200"}"#));
    assert!(
        metrics.contains(r#"windlass_reconcile_duration_seconds_count{controller="checkout"}"#)
    );
    let sum = |name| -> f64 {
        let series = metrics.lines().filter(|line| line.starts_with(name));
        (series.filter_map(|line| line.rsplit_once(' ')?.1.parse::<f64>().ok())).sum()
    };
    assert_eq!(sum("windlass_pool_served_total").to_string(), "3");
    assert!(sum("windlass_pool_fill_seconds") > 0.0);
    assert!(
        !metrics.contains("build-1"),
        "Checkouts come and go too often to be named"
    );
    let alerted = metric_names(include_str!("../../alerts.yaml"));
    assert!(
        !alerted.is_empty() && alerted.is_subset(&metric_names(&metrics)),
        "{alerted:?}"
    );

    assert!(leader.process.terminate().await?.success());
    standby
        .shows("/metrics", &["windlass_leader 1.0", lines[2]])
        .await?;
    for line in leader.process.output().lines() {
        let entry: Value = line.parse()?;
        assert!(
            ["timestamp", "level", "message"]
                .iter()
                .all(|key| entry[key].is_string()),
            "{line}"
        );
    }
    Ok(())
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    words.filter(|word| word.starts_with("windlass_")).collect()
}

#[test]
fn a_taken_port_ends_it_with_one_line_of_json() -> Result<()> {
    let (listener, dir) = (TcpListener::bind("127.0.0.1:0")?, tempfile::tempdir()?);
    let (taken, kubeconfig) = (listener.local_addr()?, dir.path().join("kubeconfig"));
    std::fs::write(
        &kubeconfig,
        format!(
            "{{current-context: c, contexts: [{{name: c, context: {{cluster: c}}}}], clusters: [{{name: c, cluster: {{server: 'http://{taken}'}}}}]}}"
        ),
    )?;
    let output = Command::new(env!("CARGO_BIN_EXE_windlass"))
        .env_clear()
        .env("KUBECONFIG", kubeconfig)
        .args([
            "run",
            "--log-format=json",
            &format!("--metrics-addr={taken}"),
        ])
        .output()?;
    let entry: Value = serde_json::from_slice(&output.stderr)?;
    assert_eq!(
        (output.status.code(), &entry["level"]),
        (Some(1), &"ERROR".into())
    );
    assert!(
        entry["message"]
            .as_str()
            .unwrap()
            .starts_with(&format!("can't listen on {taken}"))
    );
    Ok(())
}
