//! An upgrade of a step of many objects: one stays, one changes, one moves, one goes and one is new.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use k8s_openapi::api::{batch::v1::Job, core::v1::ConfigMap};
use kube::ResourceExt;
use serde_json::json;
use windlass_testkit::{Cluster, Invariant, Launch, Scenario, Sweep, TestNamespace, wait_for_list};

use super::{BoxError, check_maps};
use crate::lab::{
    Lab, delete, exclusive, map, operate, operator_config, pod, set, step, tasklet, with,
};

struct Upgrade(&'static Cluster);

async fn release(lab: &Lab, is_second: bool) -> Result<()> {
    let name = if is_second { "second" } else { "first" };
    let mut members = vec![
        map("stays"),
        with(map("changes"), "object.data.k", name),
        map(name),
    ];
    let spec = json!({ "ttlSecondsAfterFinished": 0, "template": with(pod(&[]), "spec.restartPolicy", "Never") });
    let job = json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": "migrate" }, "spec": spec });
    members.push(if is_second { step(job) } else { map("moves") });
    let (source, many) = set(name, &members);
    lab.put(&source).await?;
    let steps = [with(many, "name", "all")]
        .into_iter()
        .chain(is_second.then(|| map("moves")));
    lab.put(&tasklet(json!({ "install": steps.collect::<Vec<_>>() })))
        .await?;
    Ok(())
}

impl Scenario for Upgrade {
    fn controller(&self, launch: Launch) -> impl Future<Output = ()> + Send + 'static {
        operate(operator_config(self.0), launch.faults)
    }

    async fn prepare(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.0, namespace);
        lab.grant("ClusterRoleBinding", "default").await;
        release(&lab, false).await?;
        Ok(lab.tasklet_says("Ready", "").await.map(drop)?)
    }

    fn invariants(&self, namespace: &TestNamespace) -> Vec<Invariant> {
        let (mut started, mut uids) = (HashSet::new(), HashMap::new());
        let runs_once = Invariant::new(namespace.api(), move |jobs: &[Job]| {
            started.extend(jobs.iter().map(ResourceExt::uid));
            if started.len() > 1 {
                Err("the Job ran twice".into())
            } else {
                Ok(())
            }
        });
        let none_is_deleted = Invariant::new(namespace.api(), move |maps: &[ConfigMap]| {
            let mut is_the_first = |name: &'static str| {
                let uid = maps
                    .iter()
                    .find(|map| map.name_any() == name)
                    .and_then(ResourceExt::uid);
                *uids.entry(name).or_insert(uid.clone()) == uid
            };
            match ["stays", "changes", "moves"]
                .into_iter()
                .find(|name| !is_the_first(name))
            {
                Some(name) => Err(format!("{name} was deleted on the way")),
                None => Ok(()),
            }
        });
        vec![runs_once, none_is_deleted]
    }

    async fn act(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        Ok(release(&Lab::of(self.0, namespace), true).await?)
    }

    async fn converge(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.0, namespace);
        lab.tasklet_says("Ready", "").await?;
        check_maps(&lab, &["changes", "moves", "second", "stays"]).await?;
        if json!(lab.maps.get("changes").await?.data)["k"] != "second" {
            return Err("the change is lost".into());
        }
        Ok(wait_for_list(&lab.jobs, <[_]>::is_empty).await.map(drop)?)
    }

    async fn clean_up(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.0, namespace);
        delete(&lab.tasklets, "t").await?;
        wait_for_list(&lab.tasklets, <[_]>::is_empty).await?;
        Ok(check_maps(&lab, &[]).await?)
    }
}

#[tokio::test]
async fn set_upgrade() -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    Sweep::new("set_upgrade")
        .sample(3, 1)
        .run(cluster, &Upgrade(cluster))
        .await?;
    Ok(())
}
