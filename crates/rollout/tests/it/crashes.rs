//! Stops the operator before and after its writes, and lets each of its watches lag.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{Node, Pod},
};
use kube::{ResourceExt, api::ListParams};
use serde_json::json;
use windlass_api::navarchos::{NodeReplacement, Phase};
use windlass_rollout::marks;
use windlass_testkit::{
    Cluster, Invariant, Launch, Scenario, Sweep, TestNamespace, wait_for_list, wait_gone,
};

use crate::{
    lab::{Lab, delete, exclusive, is_cordoned, merge, operate},
    workloads::{is_ready, sim},
};

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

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
            let has_ended =
                |job: &Job| json!(job.status)["succeeded"] == 1 && job.finalizers().is_empty();
            wait_for_list(&lab.jobs, |jobs| matches!(jobs, [job] if has_ended(job))).await?;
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
                !is_cordoned(&node)
                    && [marks::CORDONED_BY, marks::UNVERIFIED_JOB]
                        .iter()
                        .all(|mark| !node.annotations().contains_key(*mark)),
                "{node:?}"
            );
            ensure!(node.labels().contains_key(marks::DRAIN_COMPLETED) != self.aborts);
        }
        Ok(())
    }
}

pub(crate) fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| otherwise.into())
}

pub(crate) fn runs_once(lab: &Lab) -> Invariant {
    let mut jobs = HashMap::new();
    Invariant::new(lab.jobs.clone(), move |all: &[Job]| {
        let mut is_first = |job: &Job| {
            *jobs
                .entry(json!(job.spec)["template"]["spec"]["nodeName"].to_string())
                .or_insert(job.uid())
                == job.uid()
        };
        require(all.iter().all(&mut is_first), "a node got a second Job")
    })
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
        let drained_first = Invariant::new(lab.pods.clone(), |pods: &[Pod]| {
            let mut nodes = HashSet::new();
            let is_alone = |pod: &Pod| nodes.insert(json!(pod.spec)["nodeName"].to_string());
            require(
                pods.iter().all(is_alone),
                "a Job started before its node was drained",
            )
        });
        vec![one_closed, one_each, runs_once(&lab), drained_first]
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
            lab.says("r", "Aborting").await?;
            lab.end_job("0").await?;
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

/// Both pods of a Deployment are on a node that a person has cordoned, and a budget lets one go at a time.
struct Budgeted(&'static Cluster);

impl Scenario for Budgeted {
    fn controller(&self, launch: Launch) -> impl Future<Output = ()> + Send + 'static {
        operate(self.0, launch.faults)
    }

    async fn prepare(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.0, namespace);
        lab.add_nodes(&["a"]).await?;
        lab.workload("Deployment", "web", 2, &sim("start-delay", "300ms"))
            .await?;
        lab.budget("web", "web", 1).await?;
        lab.add_nodes(&["b"]).await?;
        merge(
            &lab.nodes,
            &lab.n("a"),
            json!({ "spec": { "unschedulable": true } }),
        )
        .await?;
        Ok(())
    }

    fn invariants(&self, namespace: &TestNamespace) -> Vec<Invariant> {
        let lab = Lab::of(self.0, namespace);
        let (theirs, bystander) = (lab.n("a"), lab.n("b"));
        let cordons_stay = Invariant::new(lab.nodes.clone(), move |nodes: &[Node]| {
            let is_closed = |name: &str| {
                nodes
                    .iter()
                    .any(|node| node.name_any() == name && is_cordoned(node))
            };
            require(is_closed(&theirs), "a person's cordon was lifted")?;
            require(
                !is_closed(&bystander),
                "a node outside the rollout was cordoned",
            )
        });
        let mut seen = HashSet::new();
        let budget_holds = Invariant::new(lab.pods.clone(), move |pods: &[Pod]| {
            seen.extend(pods.iter().map(ResourceExt::uid));
            require(seen.len() <= 4, "a pod was evicted twice")?;
            require(pods.iter().any(is_ready), "the budget was exceeded")
        });
        vec![cordons_stay, budget_holds]
    }

    async fn act(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.0, namespace);
        let spec = json!({ "nodeNames": [{ "name": lab.n("a") }], "uncordon": true, "recovery": { "minHealthySeconds": 0 } });
        Ok(lab.roll("r", spec).await?)
    }

    async fn converge(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.0, namespace);
        lab.says("r", "Completed").await?;
        let status = lab.node_says("a", "Completed", "").await?.status.unwrap();
        require(status.evicted_pods.len() == 2, &format!("{status:?}"))?;
        let pods = lab.pods.list(&ListParams::default()).await?.items;
        let has_moved = |pod: &Pod| is_ready(pod) && json!(pod.spec)["nodeName"] == lab.n("b");
        Ok(require(
            pods.len() == 2 && pods.iter().all(has_moved),
            "it completed before the pods had recovered",
        )?)
    }

    async fn clean_up(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.0, namespace);
        delete(&lab.api::<Deployment>(), "web").await?;
        wait_for_list(&lab.pods, <[_]>::is_empty).await?;
        Story {
            cluster: self.0,
            aborts: false,
        }
        .clean_up(namespace)
        .await
    }
}

pub(crate) async fn sweep<S: Scenario>(
    name: &str,
    scenario: fn(&'static Cluster) -> S,
) -> Result<()> {
    let (cluster, _turn) = exclusive().await?;
    let sweep = Sweep::new(name).sample(2, 1);
    sweep.run(cluster, &scenario(cluster)).await?;
    Ok(())
}

#[tokio::test]
async fn rollout_with_a_job() -> Result<()> {
    sweep("rollout_with_a_job", |cluster| Story {
        cluster,
        aborts: false,
    })
    .await
}

#[tokio::test]
async fn rollout_abort() -> Result<()> {
    sweep("rollout_abort", |cluster| Story {
        cluster,
        aborts: true,
    })
    .await
}

#[tokio::test]
async fn rollout_under_a_budget() -> Result<()> {
    sweep("rollout_under_a_budget", Budgeted).await
}
