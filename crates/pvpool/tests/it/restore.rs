//! Objects come back from a backup: with new UIDs, and without status, owners or bindings.

use std::{collections::BTreeMap, sync::Mutex};

use anyhow::{Result, ensure};
use k8s_openapi::api::{batch::v1::Job, core::v1::PersistentVolumeClaim};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use windlass_api::pvpool::{Checkout, LINEAGE};
use windlass_conditions::{READY, get};
use windlass_testkit::{
    Cluster, DiskState, Fault, Faults, Invariant, Launch, Match, PodBehavior, Scenario,
    SimulatedCsi, Sweep, TestNamespace, Verb,
    storage_class::{CSI, IMMEDIATE},
    wait_for, wait_for_list, wait_gone,
};

use crate::lab::{
    Lab, checkout, delete, exclusive, is_in, merge, message, operate, operator_config, pool,
    read_only, volume_of, with_job,
};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What is in a namespace, as Velero would create it again.
#[derive(Clone, Default)]
struct Backup {
    volumes: Vec<Value>,
    claims: Vec<Value>,
    jobs: Vec<Value>,
    owners: Vec<Value>,
    /// The volume of each claim.
    bindings: BTreeMap<String, String>,
}

async fn saved<K>(api: &Api<K>, is_wanted: impl Fn(&K) -> bool) -> Result<Vec<Value>>
where
    K: Clone + std::fmt::Debug + Serialize + DeserializeOwned,
{
    let retain = |object: &mut Value, pointer, keeps: &dyn Fn(&str) -> bool| {
        if let Some(Value::Object(fields)) = object.pointer_mut(pointer) {
            fields.retain(|key, _| keeps(key));
        }
    };
    let kept = ["name", "labels", "annotations", "finalizers"];
    let strip = |object: K| {
        let mut object = json!(object);
        retain(&mut object, "", &|key| key != "status");
        retain(&mut object, "/metadata", &|key| kept.contains(&key));
        retain(&mut object, "/metadata/annotations", &|key| {
            !key.ends_with("/bind-completed") && !key.ends_with("/bound-by-controller")
        });
        retain(&mut object, "/spec/claimRef", &|key| {
            key.starts_with("name")
        });
        if object["kind"] == "Job" {
            retain(&mut object, "/spec", &|key| key != "selector");
            for labels in ["/metadata/labels", "/spec/template/metadata/labels"] {
                retain(&mut object, labels, &|key| !key.ends_with("controller-uid"));
            }
        }
        object
    };
    let all = api.list(&ListParams::default()).await?;
    Ok(all.into_iter().filter(is_wanted).map(strip).collect())
}

fn bindings(claims: &[PersistentVolumeClaim]) -> BTreeMap<String, String> {
    let binding = |claim: &PersistentVolumeClaim| (claim.name_any(), volume_of(claim));
    claims.iter().map(binding).collect()
}

impl Lab {
    async fn back_up(&self) -> Result<Backup> {
        Ok(Backup {
            volumes: saved(&self.volumes, |volume| is_in(volume, self.name())).await?,
            claims: saved(&self.claims, |_| true).await?,
            jobs: saved(&self.jobs, |_| true).await?,
            owners: [
                saved(&self.checkouts, |_| true).await?,
                saved(&self.pools, |_| true).await?,
            ]
            .concat(),
            bindings: bindings(&self.claims.list(&ListParams::default()).await?.items),
        })
    }

    /// Deletes every object, and leaves the disks.
    async fn lose(&self, backup: &Backup) -> Result<()> {
        let names =
            (backup.volumes.iter()).map(|volume| volume["metadata"]["name"].as_str().unwrap());
        let retain = json!({ "spec": { "persistentVolumeReclaimPolicy": "Retain" } });
        for name in names.clone() {
            merge(&self.volumes, name, retain.clone()).await?;
        }
        let (at_once, all) = (DeleteParams::background(), ListParams::default());
        self.checkouts.delete_collection(&at_once, &all).await?;
        self.pools.delete_collection(&at_once, &all).await?;
        wait_for_list(&self.pools, <[_]>::is_empty).await?;
        wait_for_list(&self.claims, <[_]>::is_empty).await?;
        wait_for_list(&self.jobs, <[_]>::is_empty).await?;
        for name in names {
            delete(&self.volumes, name).await?;
            wait_gone(&self.volumes, name).await?;
        }
        Ok(())
    }

    async fn restore(&self, objects: &[Value]) -> Result<()> {
        for object in objects {
            self.put(object).await?;
        }
        Ok(())
    }

    /// A filled pool of two and a served Checkout.
    async fn work_and_lose_all(&self) -> Result<Backup> {
        self.put(&with_job(pool(2, IMMEDIATE), &[])).await?;
        self.put(&checkout("c")).await?;
        self.refilled_after("c").await?;
        wait_for(&self.checkouts, "c", |c| {
            c.annotations().contains_key(LINEAGE)
        })
        .await?;
        let backup = self.back_up().await?;
        self.lose(&backup).await?;
        Ok(backup)
    }

    async fn check_resumed(&self, backup: &Backup) -> Result<()> {
        ensure!(self.acquired("c").await?.name_any() == backup.bindings["c"]);
        self.settled().await?;
        let claims = self.claims.list(&ListParams::default()).await?.items;
        ensure!(bindings(&claims) == backup.bindings, "{claims:#?}");
        Ok(())
    }

    async fn until_restoring(&self, what: &str) -> Result<()> {
        let says = |c: &Checkout| {
            get(c.conditions(), READY)
                .is_some_and(|ready| ready.reason == "Restoring" && ready.message.contains(what))
        };
        Ok(wait_for(&self.checkouts, "c", says).await.map(drop)?)
    }
}

struct InVelerosOrder {
    cluster: &'static Cluster,
    backup: Mutex<Backup>,
}

impl InVelerosOrder {
    fn backup(&self) -> Backup {
        self.backup.lock().unwrap().clone()
    }
}

impl Scenario for InVelerosOrder {
    fn controller(&self, launch: Launch) -> impl Future<Output = ()> + Send + 'static {
        operate(operator_config(self.cluster), launch.faults)
    }

    async fn prepare(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let backup = Lab::of(self.cluster, namespace).work_and_lose_all().await?;
        *self.backup.lock().unwrap() = backup;
        Ok(())
    }

    fn invariants(&self, namespace: &TestNamespace) -> Vec<Invariant> {
        let (lab, saved) = (Lab::of(self.cluster, namespace), self.backup().bindings);
        let no_job = |jobs: &[Job]| {
            jobs.is_empty()
                .then_some(())
                .ok_or("a Job runs again".into())
        };
        let same_claims = move |claims: &[PersistentVolumeClaim]| {
            let is_kept = |claim: &PersistentVolumeClaim| {
                saved.get(&claim.name_any()) == Some(&volume_of(claim))
                    && claim.metadata.deletion_timestamp.is_none()
            };
            claims
                .iter()
                .all(is_kept)
                .then_some(())
                .ok_or("a claim is new or deleted".into())
        };
        vec![
            Invariant::new(lab.jobs, no_job),
            Invariant::new(lab.claims, same_claims),
        ]
    }

    async fn act(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let Backup {
            volumes,
            claims,
            owners,
            ..
        } = self.backup();
        let lab = Lab::of(self.cluster, namespace);
        Ok(lab.restore(&[volumes, claims, owners].concat()).await?)
    }

    async fn converge(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = Lab::of(self.cluster, namespace);
        Ok(lab.check_resumed(&self.backup()).await?)
    }

    async fn clean_up(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        Ok(Lab::of(self.cluster, namespace).clear().await?)
    }
}

/// `cargo xtask sweep` finds sweeps by this name.
mod crashes {
    use super::*;

    #[tokio::test]
    async fn restore_from_backup() -> Result<()> {
        let (cluster, _turn) = exclusive().await;
        let backup = Mutex::default();
        let sweep = Sweep::new("restore_from_backup").sample(1, 1);
        sweep
            .run(cluster, &InVelerosOrder { cluster, backup })
            .await?;
        Ok(())
    }
}

#[tokio::test]
async fn owners_wait_for_their_claims_and_claims_for_their_volumes() -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    let (lab, faults) = (Lab::within(cluster).await, Faults::new());
    let _operator = lab.run_operator(&faults);
    let backup = lab.work_and_lose_all().await?;
    faults.clear();

    lab.restore(&backup.owners).await?;
    lab.until_restoring("claim c to be restored").await?;
    let waiting = lab.pool_says("Filling").await?;
    assert!(message(waiting.conditions(), READY).contains("to be restored"));
    lab.restore(&backup.claims).await?;
    lab.until_restoring(&backup.bindings["c"]).await?;
    lab.restore(&backup.volumes).await?;
    // In place of the binder's resync, which is up to 15 s away.
    for claim in backup.bindings.keys() {
        merge(
            &lab.claims,
            claim,
            json!({ "metadata": { "labels": { "a": "b" } } }),
        )
        .await?;
    }
    lab.check_resumed(&backup).await?;
    let only_patches =
        (faults.writes().iter()).all(|w| w.verb == Verb::Patch || w.resource == "events");
    assert!(only_patches, "{}", faults.trace());

    // From now on it is a Checkout like any other.
    delete(&lab.claims, "c").await?;
    wait_gone(&lab.volumes, &backup.bindings["c"]).await?;
    wait_for(&lab.claims, "c", |claim| {
        json!(claim.status)["phase"] == "Bound"
    })
    .await?;
    lab.clear().await
}

#[tokio::test]
async fn a_half_filled_spare_is_replaced_and_its_job_is_stopped() -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    let lab = Lab::within(cluster).await;
    let operator = lab.run_operator(&Faults::new());
    let endless = with_job(pool(1, IMMEDIATE), &[(PodBehavior::RUN_TIME, "forever")]);
    lab.put(&endless).await?;
    let name = wait_for_list(&lab.jobs, |jobs| jobs.len() == 1).await?[0].name_any();
    wait_for(&lab.claims, &name, |claim| {
        json!(claim.status)["phase"] == "Bound"
    })
    .await?;
    let backup = lab.back_up().await?;
    lab.lose(&backup).await?;
    drop(operator);

    for objects in [
        &backup.volumes,
        &backup.claims,
        &backup.jobs,
        &backup.owners,
    ] {
        lab.restore(objects).await?;
    }
    let _operator = lab.run_operator(&Faults::new());
    wait_gone(&lab.jobs, &name).await?;
    wait_gone(&lab.volumes, &backup.bindings[&name]).await?;
    lab.clear().await
}

#[tokio::test]
async fn a_read_only_copy_that_the_backup_caught_halfway_keeps_its_disk() -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    let (lab, faults) = (Lab::within(cluster).await, Faults::new());
    let operator = lab.run_operator(&faults);
    let original = volume_of(&lab.fill(&pool(1, CSI)).await?[0]);
    let creations = Match::any().verb(Verb::Create);
    let held = faults.inject(creations.resource("persistentvolumes"), Fault::Hang);
    lab.put(&read_only("c")).await?;
    held.hit().await?;
    wait_for(&lab.checkouts, "c", |c| {
        c.annotations().contains_key(LINEAGE)
    })
    .await?;
    let backup = Backup {
        volumes: saved(&lab.volumes, |volume| volume.name_any() == original).await?,
        claims: saved(&lab.claims, |claim| claim.name_any() == "c").await?,
        owners: saved(&lab.checkouts, |_| true).await?,
        ..Backup::default()
    };
    lab.lose(&backup).await?;
    drop(operator);

    lab.restore(&[backup.volumes, backup.claims, backup.owners].concat())
        .await?;
    let _operator = lab.run_operator(&Faults::new());
    let copy = lab.acquired("c").await?;
    wait_gone(&lab.volumes, &original).await?;
    let disk = SimulatedCsi::handle_of(&copy).unwrap();
    assert_eq!(cluster.csi().disk(disk), Some(DiskState::Exists));
    lab.clear().await
}
