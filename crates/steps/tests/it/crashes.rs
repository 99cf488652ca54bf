//! Stops the operator before and after its writes, and lets each of its watches lag.

mod keeping;
mod namespaces;
mod sets;

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Result, ensure};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ConfigMap, Secret},
};
use kube::{ResourceExt, api::ListParams};
use serde_json::{Value, json};
use windlass_testkit::{
    Cluster, Invariant, Launch, Scenario, Sweep, TestNamespace, wait_for, wait_for_list,
};

use crate::{
    lab::{Lab, delete, exclusive, held_job, map, operate, operator_config, says, secret, with},
    tasks::task,
};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    Install,
    Upgrade,
    Teardown,
}

struct Story {
    cluster: &'static Cluster,
    change: Change,
    /// Set while this run's Job can't have ended, because we haven't let it.
    job_is_held: Arc<AtomicBool>,
}

/// The ConfigMaps must appear in the order of their names.
fn release(version: &str) -> Value {
    let migrate = with(
        secret(json!({ "version": version })),
        "jobTemplate",
        held_job("j")["jobTemplate"].clone(),
    );
    let migrate = with(migrate, "jobTemplate.spec.ttlSecondsAfterFinished", 0);
    let task = with(
        task(json!([migrate, map(&format!("b{version}"))])),
        "spec.init",
        json!([map("a")]),
    );
    with(
        task,
        "spec.tasklet.spec.preDelete",
        json!([held_job("backup")]),
    )
}

impl Scenario for Story {
    fn controller(&self, launch: Launch) -> impl Future<Output = ()> + Send + 'static {
        operate(operator_config(self.cluster), launch.faults)
    }

    async fn prepare(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        lab.grant("ClusterRoleBinding", "default").await;
        lab.put(&map("foreign")["object"]).await?;
        if matches!(self.change, Change::Upgrade | Change::Teardown) {
            lab.put(&release("1")).await?;
            lab.end_job(0).await?;
            says(&lab.tasks, "t", "Ready", "").await?;
            wait_for_list(&lab.pods, <[_]>::is_empty).await?;
            wait_for_list(&lab.jobs, <[_]>::is_empty).await?;
        }
        Ok(())
    }

    fn invariants(&self, namespace: &TestNamespace) -> Vec<Invariant> {
        let lab = Lab::of(self.cluster, namespace);
        let mut started = HashSet::new();
        let runs_once = Invariant::new(lab.jobs, move |jobs: &[Job]| {
            started.extend(jobs.iter().map(ResourceExt::uid));
            if started.len() <= 1 {
                Ok(())
            } else {
                Err("a Job ran twice".into())
            }
        });
        let (mut uids, is_upgrade) = (HashMap::new(), self.change == Change::Upgrade);
        let in_order = Invariant::new(lab.maps, move |maps: &[ConfigMap]| {
            let has = |prefix: &str| maps.iter().any(|map| map.name_any().starts_with(prefix));
            let is_recreated = maps
                .iter()
                .any(|map| *uids.entry(map.name_any()).or_insert(map.uid()) != map.uid());
            let is_untouched = maps
                .iter()
                .any(|map| map.name_any() == "foreign" && map.labels().is_empty());
            if is_recreated || !is_untouched || (has("b") && !has("a")) || (is_upgrade && !has("b"))
            {
                return Err("an object was recreated, or made or removed out of turn".into());
            }
            Ok(())
        });
        self.job_is_held.store(true, Ordering::SeqCst);
        let (job_is_held, change) = (self.job_is_held.clone(), self.change);
        let after_the_job = Invariant::new(namespace.api(), move |maps: &[ConfigMap]| {
            let has = |name: &str| maps.iter().any(|map| map.name_any() == name);
            let has_gone_on = match change {
                Change::Install => has("b1"),
                Change::Upgrade => has("b2") || !has("b1"),
                Change::Teardown => !has("b1"),
            };
            if has_gone_on && job_is_held.load(Ordering::SeqCst) {
                return Err("a step started before the Job ahead of it had ended".into());
            }
            Ok(())
        });
        vec![runs_once, in_order, after_the_job]
    }

    async fn act(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        match self.change {
            Change::Install => lab.put(&release("1")).await?,
            Change::Upgrade => lab.put(&release("2")).await?,
            Change::Teardown => delete(&lab.tasks, "t").await?,
        }
        // Once the operator has recorded the Job, it has had its chance to go on too early.
        let stage = if self.change == Change::Teardown {
            "preDelete"
        } else {
            "install"
        };
        wait_for(&lab.tasklets, "t", |tasklet| {
            json!(tasklet.status)[stage][0]["jobState"] == "StepJobCreated"
        })
        .await?;
        wait_for_list(&lab.pods, |pods| {
            pods.iter()
                .any(|pod| json!(pod.status)["phase"] == "Running")
        })
        .await?;
        self.job_is_held.store(false, Ordering::SeqCst);
        lab.end_job(0).await?;
        Ok(())
    }

    async fn converge(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        Ok(self.final_state(&Lab::of(self.cluster, namespace)).await?)
    }

    /// With nothing left in the cluster, a later run's writes are all its own.
    async fn clean_up(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let (lab, params) = (
            Lab::of(self.cluster, namespace),
            kube::api::DeleteParams::default(),
        );
        if lab.tasks.get_opt("t").await?.is_some() {
            crate::lab::merge(&lab.tasks, "t", json!({ "metadata": { "annotations": { "windlass.dev/teardown": "skip-pre-delete" } } })).await?;
        }
        lab.tasks
            .delete_collection(&params, &ListParams::default())
            .await?;
        wait_for_list(&lab.tasks, <[_]>::is_empty).await?;
        Ok(check_nothing_is_left(&lab).await?)
    }
}

impl Story {
    async fn final_state(&self, lab: &Lab) -> Result<()> {
        match self.change {
            Change::Install | Change::Upgrade => {
                says(&lab.tasks, "t", "Ready", "").await?;
                let (version, count) = if self.change == Change::Install {
                    ("b1", 1)
                } else {
                    ("b2", 2)
                };
                let status = json!(lab.tasklets.get("t").await?.status);
                ensure!(
                    status["record"]["jobCount"] == count
                        && status["install"][0]["jobState"] == "StepJobComplete",
                    "{status}"
                );
                check_maps(lab, &["a", version, "foreign"]).await?;
            }
            Change::Teardown => {
                wait_for_list(&lab.tasks, <[_]>::is_empty).await?;
                check_nothing_is_left(lab).await?;
            }
        }
        Ok(wait_for_list(&lab.jobs, <[_]>::is_empty).await.map(drop)?)
    }
}

async fn check_nothing_is_left(lab: &Lab) -> Result<()> {
    ensure!(lab.tasklets.get_opt("t").await?.is_none());
    ensure!(lab.api::<Secret>().get_opt("s").await?.is_none());
    check_maps(lab, &["foreign"]).await
}

async fn check_maps(lab: &Lab, expected: &[&str]) -> Result<()> {
    let names = lab.map_names().await?;
    ensure!(names == expected, "{names:?} instead of {expected:?}");
    Ok(())
}

async fn sweep(name: &str, change: Change) -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    let story = Story {
        cluster,
        change,
        job_is_held: Arc::default(),
    };
    Sweep::new(name).sample(2, 1).run(cluster, &story).await?;
    Ok(())
}

#[tokio::test]
async fn task_install() -> Result<()> {
    sweep("task_install", Change::Install).await
}

#[tokio::test]
async fn task_upgrade_with_prune() -> Result<()> {
    sweep("task_upgrade_with_prune", Change::Upgrade).await
}

#[tokio::test]
async fn task_teardown() -> Result<()> {
    sweep("task_teardown", Change::Teardown).await
}
