//! Changes that must lose nothing: an orphaning deletion, a restore, and a recreation.

use std::collections::HashSet;

use k8s_openapi::api::{
    apps::v1::{ControllerRevision, StatefulSet},
    batch::v1::Job,
    core::v1::{ConfigMap, PersistentVolumeClaim},
};
use kube::ResourceExt;
use serde_json::{Value, json};
use windlass_testkit::{
    Cluster, Invariant, Launch, Scenario, Sweep, TestNamespace, wait_for_list, wait_gone,
};

use super::BoxError;
use crate::{
    job_objects::job_object,
    lab::{Lab, delete, exclusive, job, map, operate, operator_config, tasklet, with},
    recreating::{database, install_database},
    restore::{Object, back_up, restore},
};

#[derive(Clone, Copy, PartialEq)]
enum Change {
    /// An installation, an orphaning deletion, and a restore of what was deleted.
    Restore,
    Recreate,
}

struct Story {
    cluster: &'static Cluster,
    change: Change,
}

fn steps() -> Value {
    let seed = with(job_object(&[]), "object.spec.ttlSecondsAfterFinished", 0);
    json!([map("m"), seed, job("j", &[])])
}

/// No more than `most` objects of the kind ever exist, and with `are_kept` none is deleted.
fn at_most<K: Object + Sync>(api: kube::Api<K>, most: usize, are_kept: bool) -> Invariant {
    let mut seen = HashSet::new();
    Invariant::new(api, move |objects: &[K]| {
        let ours = || {
            objects
                .iter()
                .filter(|object| object.name_any() != "kube-root-ca.crt")
        };
        seen.extend(ours().map(ResourceExt::uid));
        let left = ours()
            .filter(|object| object.meta().deletion_timestamp.is_none())
            .count();
        if seen.len() > most || (are_kept && left < seen.len()) {
            return Err(format!("{} were made, and {left} are left", seen.len()));
        }
        Ok(())
    })
}

impl Scenario for Story {
    fn controller(&self, launch: Launch) -> impl Future<Output = ()> + Send + 'static {
        operate(operator_config(self.cluster), launch.faults)
    }

    async fn prepare(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        lab.grant("RoleBinding", "default").await;
        if self.change == Change::Recreate {
            install_database(&lab).await?;
        }
        Ok(())
    }

    fn invariants(&self, namespace: &TestNamespace) -> Vec<Invariant> {
        vec![
            at_most(namespace.api::<Job>(), 2, false),
            at_most(namespace.api::<ConfigMap>(), 1, true),
            at_most(namespace.api::<PersistentVolumeClaim>(), 2, true),
            at_most(namespace.api::<StatefulSet>(), 2, false),
        ]
    }

    async fn act(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        if self.change == Change::Recreate {
            return Ok(lab
                .put(&tasklet(json!({ "install": database("Parallel", "db") })))
                .await?);
        }
        lab.install(steps(), "Ready").await?;
        let backup = back_up(&lab.tasklets, "t").await?;
        wait_for_list(&lab.api::<ControllerRevision>(), <[_]>::is_empty).await?;
        restore(&lab.tasklets, &backup).await?;
        Ok(())
    }

    async fn converge(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        lab.tasklet_says("Ready", "").await?;
        if self.change == Change::Recreate {
            let spec = json!(lab.api::<StatefulSet>().get("db").await?.spec);
            if spec["replicas"] != 2 || spec["podManagementPolicy"] != "Parallel" {
                return Err(spec.to_string().into());
            }
        }
        Ok(())
    }

    async fn clean_up(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        delete(&lab.tasklets, "t").await?;
        wait_gone(&lab.tasklets, "t").await?;
        wait_for_list(&lab.jobs, <[_]>::is_empty).await?;
        Ok(wait_gone(&lab.maps, "m").await?)
    }
}

async fn sweep(name: &str, change: Change) -> anyhow::Result<()> {
    let (cluster, _turn) = exclusive().await;
    Sweep::new(name)
        .sample(2, 1)
        .run(cluster, &Story { cluster, change })
        .await?;
    Ok(())
}

#[tokio::test]
async fn tasklet_orphaning_and_restore() -> anyhow::Result<()> {
    sweep("tasklet_orphaning_and_restore", Change::Restore).await
}

#[tokio::test]
async fn stateful_set_recreation() -> anyhow::Result<()> {
    sweep("stateful_set_recreation", Change::Recreate).await
}
