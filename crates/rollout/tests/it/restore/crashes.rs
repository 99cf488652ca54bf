//! A restore, with the operator stopped at each of its writes.

use std::sync::Mutex;

use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;
use windlass_api::navarchos::{NodeReplacement, NodeRollout, Phase};
use windlass_rollout::marks;
use windlass_testkit::{
    Cluster, Invariant, Launch, Scenario, TestNamespace, wait_for, wait_for_list,
};

use super::{Backup, await_adoption, restore};
use crate::{
    crashes::{BoxError, require, runs_once, sweep},
    lab::{Lab, delete, operate, wipe},
};

/// Node a was done at the time of the backup, and b's Job was running.
struct Resumed(&'static Cluster, Mutex<Option<Backup>>);

impl Scenario for Resumed {
    fn controller(&self, launch: Launch) -> impl Future<Output = ()> + Send + 'static {
        operate(self.0, launch.faults)
    }

    async fn prepare(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.0, namespace);
        lab.add_nodes(&["a", "b"]).await?;
        lab.patch_nodes(&json!({})).await?;
        lab.end_job("0").await?;
        lab.job_pod().await?;
        let lists_b = |rollout: &NodeRollout| {
            rollout.annotations()[marks::CHECKPOINT]
                .contains(&format!(r#""started":["{}"]"#, lab.n("b")))
        };
        wait_for(&lab.rollouts, "r", lists_b).await?;
        wait_for(&lab.nodes, &lab.n("b"), |node| {
            node.annotations().contains_key(marks::UNVERIFIED_JOB)
        })
        .await?;
        let backup = Backup::take(&lab).await?;
        // The running Job holds up the deletion, so the controller undoes nothing.
        wipe(&lab.rollouts).await?;
        wipe(&lab.replacements).await?;
        *self.1.lock().unwrap() = Some(backup);
        Ok(())
    }

    fn invariants(&self, namespace: &TestNamespace) -> Vec<Invariant> {
        let lab = Lab::of(self.0, namespace);
        let done = lab.n("a");
        let stays_done = Invariant::new(
            lab.replacements.clone(),
            move |all: &[NodeReplacement]| {
                let is_again = |one: &NodeReplacement| {
                    one.spec.node_name == done && one.phase() == Phase::InProgress
                };
                require(
                    !all.iter().any(is_again),
                    "a completed node was started again",
                )
            },
        );
        vec![runs_once(&lab), stays_done]
    }

    async fn act(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.0, namespace);
        let backup = self.1.lock().unwrap().take().unwrap();
        restore(&lab.rollouts, &backup.rollouts).await?;
        restore(&lab.replacements, &backup.replacements).await?;
        lab.node_says("b", "RunningJob", "").await?;
        Ok(lab.end_job("0").await?)
    }

    async fn converge(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.0, namespace);
        let completed = lab.completed(&lab.says("r", "Completed").await?);
        await_adoption(&lab, 2).await?;
        Ok(require(
            completed == ["a", "b"] && lab.cordoned().await?.is_empty(),
            "a node was left out or closed",
        )?)
    }

    async fn clean_up(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.0, namespace);
        delete(&lab.rollouts, "r").await?;
        wait_for_list(&lab.replacements, <[_]>::is_empty).await?;
        for node in ["a", "b"] {
            lab.machine(node).remove().await?;
        }
        Ok(())
    }
}

#[tokio::test]
async fn rollout_restore() -> Result<()> {
    sweep("rollout_restore", |cluster| Resumed(cluster, None.into())).await
}
