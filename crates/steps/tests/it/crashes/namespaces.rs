//! A Namespace, whose steps are on both sides of the real namespace that it makes.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{self, ConfigMap};
use kube::{Api, ResourceExt};
use serde_json::json;
use windlass_api::paralus::Namespace;
use windlass_testkit::{
    Cluster, Invariant, Launch, Scenario, Sweep, TestNamespace, wait_for, wait_gone,
};

use super::{BoxError, check_maps};
use crate::lab::{
    Lab, delete, exclusive, gate, map, merge, operate, operator_config, resource, says,
};

const INIT_GATE: &str = "init-gate";
const INNER_GATE: &str = "inner-gate";
const LAST: &str = "last";

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Create,
    /// With the real namespace.
    Delete,
}

struct Story {
    cluster: &'static Cluster,
    change: Change,
}

fn made_by(namespace: &TestNamespace) -> String {
    format!("{}-made", namespace.name())
}

impl Story {
    async fn create(&self, lab: &Lab) -> Result<()> {
        let spec = json!({
            "init": [gate(INIT_GATE)], "namespaceMeta": { "name": made_by(lab) },
            "postCreate": [gate(INNER_GATE), map(LAST)], "deleteNamespace": self.change == Change::Delete,
        });
        lab.put(&resource("Namespace", spec)).await?;
        for (gate, namespace) in [(INIT_GATE, lab.name()), (INNER_GATE, &made_by(lab))] {
            let maps = Api::<ConfigMap>::namespaced(lab.client(), namespace);
            wait_for(&maps, gate, |_| true).await?;
            // Once the operator says that it waits, it has had its chance to go on too early.
            let waits = |resource: &Namespace| {
                json!(resource.status)["conditions"]
                    .to_string()
                    .contains(gate)
            };
            wait_for(&lab.api(), "t", waits).await?;
            merge(&maps, gate, json!({ "data": { "open": "yes" } })).await?;
        }
        says(&lab.api::<Namespace>(), "t", "Ready", "")
            .await
            .map(drop)
    }
}

async fn check_inner_maps(lab: &Lab, count: usize) -> Result<()> {
    let maps = Api::<ConfigMap>::namespaced(lab.client(), &made_by(lab));
    let found = [maps.get_opt(INNER_GATE).await?, maps.get_opt(LAST).await?];
    ensure!(found.iter().flatten().count() == count, "{found:?}");
    Ok(())
}

impl Scenario for Story {
    fn controller(&self, launch: Launch) -> impl Future<Output = ()> + Send + 'static {
        operate(operator_config(self.cluster), launch.faults)
    }

    async fn prepare(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        lab.grant("ClusterRoleBinding", "default").await;
        lab.put(&map("foreign")["object"]).await?;
        if self.change == Change::Delete {
            self.create(&lab).await?;
        }
        Ok(())
    }

    fn invariants(&self, namespace: &TestNamespace) -> Vec<Invariant> {
        let (prefix, mut uids) = (namespace.name().to_owned(), HashMap::new());
        let in_order = Invariant::new(Api::all(namespace.client()), move |maps: &[ConfigMap]| {
            let is_of_this_run = |map: &&ConfigMap| map.namespace().unwrap().starts_with(&prefix);
            let find = |name: &str| {
                maps.iter()
                    .filter(is_of_this_run)
                    .find(|map| map.name_any() == name)
            };
            for (earlier, later) in [(INIT_GATE, INNER_GATE), (INNER_GATE, LAST)] {
                if find(later).is_some() && json!(find(earlier))["data"]["open"] != "yes" {
                    return Err(format!("{later} exists, and {earlier} isn't ready"));
                }
            }
            for map in [INIT_GATE, INNER_GATE, LAST].into_iter().filter_map(find) {
                if *uids.entry(map.name_any()).or_insert(map.uid()) != map.uid() {
                    return Err(format!("{} was made twice", map.name_any()));
                }
            }
            let foreign = find("foreign").filter(|map| map.labels().is_empty());
            foreign
                .map(drop)
                .ok_or("the foreign object was touched".into())
        });
        let (name, mut uids) = (made_by(namespace), HashSet::new());
        let made_once = Invariant::new(
            Api::all(namespace.client()),
            move |all: &[v1::Namespace]| {
                let made = all.iter().filter(|one| one.name_any() == name);
                uids.extend(made.map(ResourceExt::uid));
                (uids.len() <= 1)
                    .then_some(())
                    .ok_or("the namespace was made twice".into())
            },
        );
        vec![in_order, made_once]
    }

    async fn act(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        match self.change {
            Change::Create => self.create(&Lab::of(self.cluster, namespace)).await?,
            Change::Delete => delete(&namespace.api::<Namespace>(), "t").await?,
        }
        Ok(())
    }

    async fn converge(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let (lab, real) = (
            Lab::of(self.cluster, namespace),
            Api::<v1::Namespace>::all(namespace.client()),
        );
        if self.change == Change::Create {
            says(&lab.api::<Namespace>(), "t", "Ready", "").await?;
            check_inner_maps(&lab, 2).await?;
            return Ok(check_maps(&lab, &["foreign", INIT_GATE]).await?);
        }
        wait_gone(&lab.api::<Namespace>(), "t").await?;
        wait_gone(&real, &made_by(namespace)).await?;
        Ok(check_maps(&lab, &["foreign"]).await?)
    }

    async fn clean_up(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        if self.change == Change::Create {
            delete(&lab.api::<Namespace>(), "t").await?;
            wait_gone(&lab.api::<Namespace>(), "t").await?;
        }
        check_inner_maps(&lab, 0).await?;
        Ok(check_maps(&lab, &["foreign"]).await?)
    }
}

async fn sweep(name: &str, change: Change) -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    let story = Story { cluster, change };
    Sweep::new(name).sample(2, 1).run(cluster, &story).await?;
    Ok(())
}

#[tokio::test]
async fn namespace_creation() -> Result<()> {
    sweep("namespace_creation", Change::Create).await
}

#[tokio::test]
async fn namespace_deletion() -> Result<()> {
    sweep("namespace_deletion", Change::Delete).await
}
