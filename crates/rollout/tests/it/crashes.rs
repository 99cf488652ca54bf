//! Stops the operator before and after its writes, and lets each of its watches lag.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use k8s_openapi::api::{batch::v1::Job, core::v1::Node};
use kube::ResourceExt;
use serde_json::json;
use windlass_api::navarchos::{NodeReplacement, Phase};
use windlass_rollout::marks;
use windlass_testkit::{
    Cluster, Invariant, Launch, Scenario, Sweep, TestNamespace, wait_for_list, wait_gone,
};

use crate::{
    lab::{Lab, delete, exclusive, is_cordoned, operate},
    workloads::{is_ready, sim},
};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

const NODES: [&str; 2] = ["a", "b"];

struct Story {
    cluster: &'static Cluster,
    aborts: bool,
}

impl Story {
    async fn final_state(&self, lab: &Lab) -> Result<()> {
        if self.aborts {
            wait_gone(&lab.rollouts, "r").await?;
            wait_for_list(&lab.replacements, <[_]>::is_empty).await?;
            wait_for_list(&lab.jobs, <[_]>::is_empty).await?;
            ensure!(is_ready(&lab.pods.get("on-b").await?));
        } else {
            ensure!(lab.completed(&lab.says("r", "Completed").await?) == NODES);
            for node in NODES {
                let status = lab
                    .node_says(node, "Completed", "reopened")
                    .await?
                    .status
                    .unwrap();
                ensure!(status.evicted_pods == [format!("on-{node}")], "{status:?}");
            }
            wait_for_list(&lab.jobs, |jobs| {
                jobs.len() == 2 && jobs.iter().all(|job| job.finalizers().is_empty())
            })
            .await?;
        }
        for node in NODES {
            let node = lab.node(node).await?;
            ensure!(
                !is_cordoned(&node) && !node.annotations().contains_key(marks::CORDONED_BY),
                "{node:?}"
            );
            ensure!(node.labels().contains_key(marks::DRAIN_COMPLETED) != self.aborts);
        }
        Ok(())
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| otherwise.into())
}

impl Scenario for Story {
    fn controller(&self, launch: Launch) -> impl Future<Output = ()> + Send + 'static {
        operate(self.cluster, launch.faults)
    }

    async fn prepare(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        lab.add_nodes(&NODES).await?;
        for node in NODES {
            lab.pod(&format!("on-{node}"), node, &json!({})).await?;
        }
        Ok(())
    }

    fn invariants(&self, namespace: &TestNamespace) -> Vec<Invariant> {
        let (lab, prefix) = (
            Lab::of(self.cluster, namespace),
            namespace.name().to_owned(),
        );
        let one_closed = Invariant::new(lab.nodes.clone(), move |nodes: &[Node]| {
            let closed = nodes
                .iter()
                .filter(|node| node.name_any().starts_with(&prefix) && is_cordoned(node));
            require(closed.count() <= 1, "two nodes are cordoned")
        });
        let mut seen = HashSet::new();
        let one_each = Invariant::new(
            lab.replacements.clone(),
            move |all: &[NodeReplacement]| {
                seen.extend(all.iter().map(ResourceExt::uid));
                require(seen.len() <= NODES.len(), "a node got a second replacement")?;
                require(
                    all.iter()
                        .filter(|one| one.phase() == Phase::InProgress)
                        .count()
                        <= 1,
                    "two nodes are in progress",
                )
            },
        );
        let mut jobs = HashMap::new();
        let runs_once = Invariant::new(lab.jobs.clone(), move |all: &[Job]| {
            let mut is_first = |job: &Job| {
                *jobs
                    .entry(json!(job.spec)["template"]["spec"]["nodeName"].to_string())
                    .or_insert(job.uid())
                    == job.uid()
            };
            require(all.iter().all(&mut is_first), "a node got a second Job")
        });
        vec![one_closed, one_each, runs_once]
    }

    async fn act(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        let pod = sim("run-time", if self.aborts { "forever" } else { "1ms" });
        lab.roll(
            "r",
            json!({ "uncordon": true, "afterDrain": lab.after_drain(&pod) }),
        )
        .await?;
        if self.aborts {
            wait_for_list(&lab.jobs, |jobs| !jobs.is_empty()).await?;
            delete(&lab.rollouts, "r").await?;
        }
        Ok(())
    }

    async fn converge(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        Ok(self.final_state(&Lab::of(self.cluster, namespace)).await?)
    }

    async fn clean_up(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        if !self.aborts {
            delete(&lab.rollouts, "r").await?;
        }
        wait_for_list(&lab.replacements, <[_]>::is_empty).await?;
        for node in NODES {
            lab.machine(node).remove().await?;
        }
        Ok(())
    }
}

/// Runs a seeded sample of the crash points, or with `WINDLASS_SWEEP=all` every one.
async fn sweep(name: &str, aborts: bool) -> Result<()> {
    let (cluster, _turn) = exclusive().await?;
    let is_full = std::env::var("WINDLASS_SWEEP").is_ok_and(|extent| extent == "all");
    let sweep = if is_full {
        Sweep::new(name)
    } else {
        Sweep::new(name).sample(3, 1)
    };
    println!(
        "{name}: {} runs passed",
        sweep
            .run(cluster, &Story { cluster, aborts })
            .await?
            .passed
            .len()
    );
    Ok(())
}

#[tokio::test]
async fn a_rollout_with_a_job() -> Result<()> {
    sweep("rollout", false).await
}

#[tokio::test]
async fn its_abort() -> Result<()> {
    sweep("abort", true).await
}
