//! Stops the operator before and after its writes, and lets each of its watches lag.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use k8s_openapi::api::{batch::v1::Job, core::v1::ConfigMap};
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::{Value, json};
use windlass_api::paralus::Namespace;
use windlass_testkit::{Cluster, Invariant, Launch, Scenario, Sweep, TestNamespace, wait_for_list};

use crate::{
    lab::{
        Lab, delete, exclusive, job, map, operate, operator_config, resource, says, secret, with,
    },
    tasks::task,
};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    Install,
    Upgrade,
    Teardown,
    Namespace,
}

struct Story {
    cluster: &'static Cluster,
    change: Change,
}

/// The ConfigMaps must appear in the order of their names.
fn release(version: &str) -> Value {
    let migrate = with(
        secret(json!({ "version": version })),
        "jobTemplate",
        job("j", &[])["jobTemplate"].clone(),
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
        json!([job("backup", &[])]),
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
            says(&lab.tasks, "t", "Ready", "").await?;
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
        vec![runs_once, in_order]
    }

    async fn act(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        match self.change {
            Change::Install => lab.put(&release("1")).await?,
            Change::Upgrade => lab.put(&release("2")).await?,
            Change::Teardown => delete(&lab.tasks, "t").await?,
            Change::Namespace => {
                let spec = json!({ "init": [map("a")], "namespaceMeta": { "name": format!("{}-made", lab.name()) }, "postCreate": [map("b")] });
                lab.put(&resource("Namespace", spec)).await?;
            }
        }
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
        lab.api::<Namespace>()
            .delete_collection(&params, &ListParams::default())
            .await?;
        wait_for_list(&lab.tasks, <[_]>::is_empty).await?;
        wait_for_list(&lab.api::<Namespace>(), <[_]>::is_empty).await?;
        Ok(check_maps(&lab, &["foreign"]).await?)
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
                check_maps(lab, &["foreign"]).await?;
            }
            Change::Namespace => {
                says(&lab.api::<Namespace>(), "t", "Ready", "").await?;
                Api::<ConfigMap>::namespaced(lab.client(), &format!("{}-made", lab.name()))
                    .get("b")
                    .await?;
            }
        }
        Ok(wait_for_list(&lab.jobs, <[_]>::is_empty).await.map(drop)?)
    }
}

async fn check_maps(lab: &Lab, expected: &[&str]) -> Result<()> {
    let names = lab.map_names().await?;
    ensure!(names == expected, "{names:?} instead of {expected:?}");
    Ok(())
}

/// Runs a seeded sample of the crash points, or with `WINDLASS_SWEEP=all` every one.
async fn sweep(change: Change) -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    let mut sweep = Sweep::new(format!("{change:?}"));
    if std::env::var("WINDLASS_SWEEP").as_deref() != Ok("all") {
        sweep = sweep.sample(3, 1);
    }
    let report = sweep.run(cluster, &Story { cluster, change }).await?;
    println!("{change:?}: {} runs passed", report.passed.len());
    Ok(())
}

#[tokio::test]
async fn install() -> Result<()> {
    sweep(Change::Install).await
}

#[tokio::test]
async fn upgrade_with_prune() -> Result<()> {
    sweep(Change::Upgrade).await
}

#[tokio::test]
async fn teardown() -> Result<()> {
    sweep(Change::Teardown).await
}

#[tokio::test]
async fn namespace() -> Result<()> {
    sweep(Change::Namespace).await
}
