//! The sweeps of surging, and of a schedule whose rollout has gates.

use std::collections::HashSet;

use anyhow::Result;
use k8s_openapi::api::{apps::v1::Deployment, batch::v1::Job, core::v1::Pod};
use kube::{ResourceExt, api::ListParams};
use serde_json::json;
use windlass_api::navarchos::{NodeRollout, ScheduleResult};
use windlass_testkit::{
    Cluster, Invariant, Launch, Scenario, TestNamespace, wait_for_list, wait_gone,
};

use crate::{
    crashes::{BoxError, require, sweep},
    lab::{Lab, delete, operate},
    surge::{is_released, is_tainted},
    workloads::is_ready,
};

/// A lone replica under a budget is on the first of two nodes.
struct Surging {
    cluster: &'static Cluster,
    aborts: bool,
}

impl Scenario for Surging {
    fn controller(&self, launch: Launch) -> impl Future<Output = ()> + Send + 'static {
        operate(self.cluster, launch.faults)
    }

    async fn prepare(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        lab.add_nodes(&["a"]).await?;
        lab.lone_replica().await?;
        Ok(lab.budget("web", "web", 1).await?)
    }

    fn invariants(&self, namespace: &TestNamespace) -> Vec<Invariant> {
        let mut seen = HashSet::new();
        vec![Invariant::new(namespace.api(), move |pods: &[Pod]| {
            seen.extend(pods.iter().map(ResourceExt::uid));
            require(seen.len() <= 2, "a pod was replaced twice")?;
            require(pods.iter().any(is_ready), "no pod is ready")
        })]
    }

    async fn act(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        let mut spec = json!({ "uncordon": true, "recovery": { "minHealthySeconds": 0 } });
        if self.aborts {
            spec["nodeSelectors"] = json!([lab.selector(&["a"], 1), lab.selector(&["b"], 0)]);
        }
        lab.roll("r", spec).await?;
        if self.aborts {
            wait_for_list(&lab.pods, |pods| pods.len() == 2).await?;
            delete(&lab.rollouts, "r").await?;
        } else {
            lab.heal("web").await?;
        }
        Ok(())
    }

    async fn converge(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        if self.aborts {
            wait_gone(&lab.rollouts, "r").await?;
        } else {
            lab.says("r", "Completed").await?;
        }
        let home = lab.n(if self.aborts { "a" } else { "b" });
        let is_settled = |pod: &Pod| {
            !is_released(pod)
                && pod.owner_references().len() == 1
                && json!(pod.spec)["nodeName"] == home
        };
        wait_for_list(&lab.pods, |pods| matches!(pods, [only] if is_settled(only))).await?;
        wait_for_list(&lab.nodes, |nodes| !nodes.iter().any(is_tainted)).await?;
        Ok(require(
            lab.cordoned().await?.is_empty(),
            "a node is cordoned",
        )?)
    }

    async fn clean_up(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        delete(&lab.api::<Deployment>(), "web").await?;
        wait_for_list(&lab.pods, <[_]>::is_empty).await?;
        if !self.aborts {
            delete(&lab.rollouts, "r").await?;
        }
        remove(&lab, &["a", "b"]).await
    }
}

async fn remove(lab: &Lab, nodes: &[&str]) -> Result<(), BoxError> {
    wait_for_list(&lab.replacements, <[_]>::is_empty).await?;
    for node in nodes {
        lab.machine(node).remove().await?;
    }
    Ok(())
}

struct Scheduled(&'static Cluster);

impl Scenario for Scheduled {
    fn controller(&self, launch: Launch) -> impl Future<Output = ()> + Send + 'static {
        operate(self.0, launch.faults)
    }

    async fn prepare(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.0, namespace);
        lab.add_nodes(&["a"]).await?;
        let job = lab.after_drain(&json!({}));
        Ok(lab
            .schedule(&json!({ "beforeDrain": job, "verify": job, "uncordon": true }))
            .await?)
    }

    fn invariants(&self, namespace: &TestNamespace) -> Vec<Invariant> {
        let (lab, mut rollouts, mut jobs) =
            (Lab::of(self.0, namespace), HashSet::new(), HashSet::new());
        vec![
            Invariant::new(lab.rollouts.clone(), move |all: &[NodeRollout]| {
                rollouts.extend(all.iter().map(ResourceExt::uid));
                require(rollouts.len() <= 1, "one time got two rollouts")
            }),
            Invariant::new(lab.jobs.clone(), move |all: &[Job]| {
                jobs.extend(all.iter().map(ResourceExt::uid));
                require(jobs.len() <= 2, "a gate ran twice")
            }),
        ]
    }

    async fn act(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let result = Lab::of(self.0, namespace).tick(10).await?;
        Ok(require(
            result == Some(ScheduleResult::Started),
            &format!("{result:?}"),
        )?)
    }

    async fn converge(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.0, namespace);
        lab.node_says("a", "Completed", "drained and reopened")
            .await?;
        lab.schedule_says("Scheduled", "").await?;
        let is_done = |job: &Job| job.finalizers().is_empty() && job.owner_references().len() == 1;
        wait_for_list(&lab.jobs, |jobs| {
            jobs.len() == 2 && jobs.iter().all(is_done)
        })
        .await?;
        let rollouts = lab.rollouts.list(&ListParams::default()).await?;
        Ok(require(rollouts.items.len() == 1, "the rollout is gone")?)
    }

    async fn clean_up(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.0, namespace);
        let rollout = lab.rollouts.list(&ListParams::default()).await?.items[0].name_any();
        delete(&lab.rollouts, &rollout).await?;
        delete(&lab.schedules(), "s").await?;
        remove(&lab, &["a"]).await
    }
}

#[tokio::test]
async fn surge() -> Result<()> {
    sweep("surge", |cluster| Surging {
        cluster,
        aborts: false,
    })
    .await
}

#[tokio::test]
async fn surge_abort() -> Result<()> {
    sweep("surge_abort", |cluster| Surging {
        cluster,
        aborts: true,
    })
    .await
}

#[tokio::test]
async fn schedule_with_gates() -> Result<()> {
    sweep("schedule_with_gates", Scheduled).await
}
