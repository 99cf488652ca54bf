//! Planning a drain in a cluster of the largest size that Kubernetes supports.

use std::{fs, time::Duration};

use anyhow::{Result, ensure};
use criterion::Criterion;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde::Deserialize;
use serde_json::{from_value, json};
use windlass_cluster::{Drain, Ledger, Verdict};

use crate::Sample;

const NODES: usize = 5_000;
const PODS_PER_NODE: usize = 30;
const WORKLOADS: usize = 3_000;
const HOSTNAME: &str = "kubernetes.io/hostname";

/// Criterion's medians for one plan, and for building the ledger from objects in memory.
pub fn plan_and_build() -> Result<[Sample; 2]> {
    let nodes: Vec<_> = (0..NODES).map(node).collect::<Result<_>>()?;
    let pods: Vec<_> = (0..NODES * PODS_PER_NODE).map(pod).collect::<Result<_>>()?;
    let build = || {
        let mut ledger = Ledger::new();
        ledger.relist(&nodes)?;
        ledger.relist(&pods)?;
        anyhow::Ok(ledger)
    };
    let (ledger, drain) = (build()?, Drain::of(["node-0"]));
    let plan = ledger.plan_drain(&drain)?;
    ensure!(
        plan.verdict == Verdict::Fits && plan.moves.len() == PODS_PER_NODE,
        "the plan is wrong: {plan:?}"
    );

    let folder = tempfile::tempdir()?;
    let mut criterion = Criterion::default()
        .output_directory(folder.path())
        .sample_size(10);
    criterion.bench_function("plan", |b| b.iter(|| ledger.plan_drain(&drain)));
    criterion.bench_function("build", |b| b.iter_with_large_drop(build));
    let median = |name| {
        let estimates = fs::read(folder.path().join(name).join("new/estimates.json"))?;
        let Estimates { median } = serde_json::from_slice(&estimates)?;
        anyhow::Ok(Sample::timed(Duration::from_secs_f64(
            median.point_estimate / 1e9,
        )))
    };
    Ok([median("plan")?, median("build")?])
}

#[derive(Deserialize)]
struct Estimates {
    median: Estimate,
}

#[derive(Deserialize)]
struct Estimate {
    /// In nanoseconds.
    point_estimate: f64,
}

fn node(index: usize) -> Result<Node> {
    let name = format!("node-{index}");
    Ok(from_value(json!({
        "metadata": {"name": name, "labels": {HOSTNAME: name, "zone": (index % 3).to_string()}},
        "status": {
            "allocatable": {"cpu": "32", "memory": "128Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }))?)
}

/// Workloads differ in size. Every third is tied to a zone, and every fifth spreads over hosts.
fn pod(index: usize) -> Result<Pod> {
    let workload = index % WORKLOADS;
    let labels = json!({"app": format!("app-{workload}")});
    let requests = json!({"cpu": format!("{}m", 100 + workload % 900), "memory": "1Gi"});
    let mut spec = json!({
        "nodeName": format!("node-{}", index / PODS_PER_NODE),
        "containers": [{"name": "app", "resources": {"requests": requests}}],
    });
    if workload.is_multiple_of(3) {
        spec["nodeSelector"] = json!({"zone": (index / PODS_PER_NODE % 3).to_string()});
    }
    if workload.is_multiple_of(5) {
        let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": labels}});
        spec["affinity"] =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    }
    Ok(from_value(json!({
        "metadata": {
            "namespace": format!("team-{}", workload % 100),
            "name": format!("pod-{index}"),
            "labels": labels,
            "ownerReferences": [{"kind": "ReplicaSet", "controller": true}],
        },
        "spec": spec,
    }))?)
}
