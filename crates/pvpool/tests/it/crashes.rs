//! Stops the operator before and after its writes, and lets each of its watches lag.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{PersistentVolume, PersistentVolumeClaim},
};
use kube::ResourceExt;
use serde_json::{Value, json};
use windlass_pvpool::marks;
use windlass_testkit::{
    Cluster, DiskState, Invariant, Launch, Scenario, SimulatedCsi, Sweep, TestNamespace,
    storage_class::CSI, wait_for, wait_for_list, wait_gone,
};

use crate::lab::{
    Lab, checkout, claim, delete, draw, exclusive, is_in, operate, operator_config, pool,
    read_only, with, with_job,
};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    Fill,
    Shrink,
    Retemplate,
    DeletePool,
    Checkout,
    RivalCheckouts,
    ReadOnlyCheckout,
    CheckoutRacingShrink,
    CheckoutRacingPoolDeletion,
    CheckoutRacingItsDeletion,
    ReadOnlyCheckoutRacingItsDeletion,
    Draw,
    ReadOnlyDraw,
    DrawRivalledByCheckout,
    DrawRacingItsDeletion,
}

/// A claim that has the pool's labels and is none of its spares. No class serves it.
const FOREIGN: &str = "foreign";

/// The names of the claims that take a volume, and of their Checkouts if they have any.
fn is_checkout(name: &Value) -> bool {
    name == "c" || name == "d"
}

impl Change {
    fn deletes_the_checkout(self) -> bool {
        matches!(
            self,
            Self::CheckoutRacingItsDeletion
                | Self::ReadOnlyCheckoutRacingItsDeletion
                | Self::DrawRacingItsDeletion
        )
    }

    fn keeps_a_draw(self) -> bool {
        matches!(
            self,
            Self::Draw | Self::ReadOnlyDraw | Self::DrawRivalledByCheckout
        )
    }
}

struct Story {
    cluster: &'static Cluster,
    change: Change,
}

impl Story {
    fn lab(&self, namespace: &TestNamespace) -> Lab {
        Lab::of(self.cluster, namespace)
    }

    /// Once a volume is the Checkout's, or is reserved for it, its disk exists and a volume names it.
    fn disk_outlives_the_hand_over(&self, namespace: &TestNamespace) -> Invariant {
        let (csi, name) = (self.cluster.csi(), namespace.name().to_owned());
        let mut given = HashSet::new();
        let check = move |volumes: &[PersistentVolume]| {
            let mut named = HashSet::new();
            for volume in volumes.iter().filter(|volume| is_in(volume, &name)) {
                let disk = SimulatedCsi::handle_of(volume).unwrap();
                named.insert(disk);
                if is_checkout(&json!(volume.spec)["claimRef"]["name"])
                    || volume.annotations().contains_key(marks::RECLAIM_POLICY)
                {
                    given.insert(disk.to_owned());
                }
            }
            let is_safe =
                |disk: &str| named.contains(disk) && csi.disk(disk) == Some(DiskState::Exists);
            match given.iter().find(|disk| !is_safe(disk)) {
                Some(disk) => Err(format!("{disk} was checked out, and is lost")),
                None => Ok(()),
            }
        };
        Invariant::new(self.lab(namespace).volumes, check)
    }

    fn foreign_claim_is_untouched(&self, namespace: &TestNamespace) -> Invariant {
        let mut first = None;
        let check = move |claims: &[PersistentVolumeClaim]| {
            let now = claims.iter().find(|claim| claim.name_any() == FOREIGN);
            if now.is_some() && first.get_or_insert(now.cloned()).as_ref() == now {
                Ok(())
            } else {
                Err("the foreign claim was changed".into())
            }
        };
        Invariant::new(self.lab(namespace).claims, check)
    }

    async fn final_state(&self, lab: &Lab) -> Result<()> {
        if self.change == Change::RivalCheckouts {
            let (first, second) = (lab.acquired("c").await?, lab.acquired("d").await?);
            ensure!(SimulatedCsi::handle_of(&first) != SimulatedCsi::handle_of(&second));
        }
        if self.change.keeps_a_draw() {
            let volume = lab.bound("d").await?;
            let is_read_only = json!(volume.spec)["csi"]["readOnly"] == true;
            ensure!(is_read_only == (self.change == Change::ReadOnlyDraw));
            ensure!(volume.annotations().contains_key("windlass.dev/drawn-by"));
        }
        if self.change == Change::DrawRivalledByCheckout {
            lab.acquired("c").await?;
        }
        let mut expected = match self.change {
            Change::DeletePool | Change::CheckoutRacingPoolDeletion => {
                wait_gone(&lab.pools, "p").await.map(|()| 0)?
            }
            _ => lab.settled().await?.len(),
        };
        expected += usize::from(self.change.keeps_a_draw());
        // In a race the Checkout either wins its volume or is left waiting, with no claim.
        let checkouts = wait_for_list(&lab.checkouts, |checkouts| {
            let reason = |c: &_| json!(c)["status"]["conditions"][0]["reason"].clone();
            checkouts.iter().all(|c| {
                ["CheckedOut", "NotAvailable", "PoolDoesNotExist"]
                    .iter()
                    .any(|end| reason(c) == *end)
            })
        })
        .await?;
        let must_win = matches!(self.change, Change::Checkout | Change::ReadOnlyCheckout);
        if must_win
            || checkouts
                .iter()
                .any(|c| c.status.as_ref().unwrap().volume_name.is_some())
        {
            let volume = lab.acquired("c").await?;
            ensure!(
                self.cluster
                    .csi()
                    .disk(SimulatedCsi::handle_of(&volume).unwrap())
                    == Some(DiskState::Exists)
            );
            expected += checkouts.len();
        }
        wait_for_list(&lab.claims, |claims| claims.len() == expected + 1).await?;
        wait_for_list(&lab.jobs, <[_]>::is_empty).await?;
        wait_for_list(&lab.volumes, |volumes| {
            let specs: Vec<_> = volumes
                .iter()
                .filter(|volume| is_in(volume, lab.name()))
                .map(|volume| json!(volume.spec))
                .collect();
            specs.len() == expected
                && specs
                    .iter()
                    .all(|spec| spec["persistentVolumeReclaimPolicy"] == "Delete")
        })
        .await?;
        Ok(())
    }
}

impl Scenario for Story {
    fn controller(&self, launch: Launch) -> impl Future<Output = ()> + Send + 'static {
        operate(operator_config(self.cluster), launch.faults)
    }

    async fn prepare(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        self.lab(namespace).put(&claim(FOREIGN, "none")).await?;
        if self.change != Change::Fill {
            let replicas = if matches!(
                self.change,
                Change::Shrink | Change::Retemplate | Change::DeletePool
            ) {
                2
            } else {
                1
            };
            self.lab(namespace).fill(&pool(replicas, CSI)).await?;
        }
        Ok(())
    }

    fn invariants(&self, namespace: &TestNamespace) -> Vec<Invariant> {
        let (lab, name) = (self.lab(namespace), namespace.name().to_owned());
        let mut holders = HashMap::new();
        let given_once = Invariant::new(lab.volumes, move |volumes: &[PersistentVolume]| {
            for volume in volumes {
                let holder = json!(volume.spec)["claimRef"].clone();
                let is_checked_out = is_in(volume, &name) && is_checkout(&holder["name"]);
                if holder["uid"] == Value::Null
                    || (is_checked_out
                        && *holders
                            .entry(SimulatedCsi::handle_of(volume).map(String::from))
                            .or_insert(holder["uid"].clone())
                            != holder["uid"])
                    || (json!(volume.spec)["persistentVolumeReclaimPolicy"] != "Delete"
                        && !volume.annotations().contains_key(marks::RECLAIM_POLICY))
                {
                    return Err(format!(
                        "{} is free, given twice, or has lost its policy",
                        volume.name_any()
                    ));
                }
            }
            Ok(())
        });
        let (mut names, mut uids) = (HashSet::new(), HashSet::new());
        let runs_once = Invariant::new(lab.jobs, move |jobs: &[Job]| {
            names.extend(jobs.iter().map(ResourceExt::name_any));
            uids.extend(jobs.iter().map(ResourceExt::uid));
            if names.len() == uids.len() {
                Ok(())
            } else {
                Err("a Job ran twice".into())
            }
        });
        let (mut seen, change) = (HashSet::new(), self.change);
        let no_churn = Invariant::new(lab.claims, move |claims: &[PersistentVolumeClaim]| {
            seen.extend(
                claims
                    .iter()
                    .map(ResourceExt::name_any)
                    .filter(|name| name != FOREIGN && !is_checkout(&json!(name))),
            );
            let most = match change {
                Change::Retemplate => 4,
                Change::RivalCheckouts | Change::DrawRivalledByCheckout => 3,
                _ if change.deletes_the_checkout() => 3,
                _ => 2,
            };
            if seen.len() <= most {
                Ok(())
            } else {
                Err(format!("{} spares were made", seen.len()))
            }
        });
        let mut invariants = vec![
            given_once,
            runs_once,
            no_churn,
            self.foreign_claim_is_untouched(namespace),
        ];
        // In every other story the claim lives to the end.
        if !change.deletes_the_checkout() {
            invariants.push(self.disk_outlives_the_hand_over(namespace));
        }
        invariants
    }

    async fn act(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        let lab = self.lab(namespace);
        match self.change {
            Change::Fill => lab.put(&with_job(pool(2, CSI), &[])).await?,
            Change::Shrink => lab.put(&pool(1, CSI)).await?,
            Change::Retemplate => {
                lab.put(&with(pool(2, CSI), "spec.template.metadata.labels.v", "2"))
                    .await?;
            }
            Change::DeletePool => delete(&lab.pools, "p").await?,
            Change::ReadOnlyCheckout | Change::ReadOnlyCheckoutRacingItsDeletion => {
                lab.put(&read_only("c")).await?;
            }
            Change::Draw | Change::DrawRivalledByCheckout | Change::DrawRacingItsDeletion => {
                lab.put(&draw("d", CSI)).await?;
            }
            Change::ReadOnlyDraw => {
                lab.put(&with(draw("d", CSI), "spec.accessModes", ["ReadOnlyMany"]))
                    .await?;
            }
            _ => lab.put(&checkout("c")).await?,
        }
        // A deletion waits for the hand-over to begin, or it would nearly always come before it.
        let begun = async || wait_for(&lab.claims, "c", |_| true).await;
        match self.change {
            Change::RivalCheckouts => lab.put(&checkout("d")).await?,
            Change::DrawRivalledByCheckout => lab.put(&checkout("c")).await?,
            Change::DrawRacingItsDeletion => delete(&lab.claims, "d").await?,
            Change::CheckoutRacingShrink => lab.put(&pool(0, CSI)).await?,
            Change::CheckoutRacingPoolDeletion => {
                begun().await?;
                delete(&lab.pools, "p").await?;
            }
            change if change.deletes_the_checkout() => {
                begun().await?;
                delete(&lab.checkouts, "c").await?;
            }
            _ => {}
        }
        Ok(())
    }

    async fn converge(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        Ok(self.final_state(&self.lab(namespace)).await?)
    }

    async fn clean_up(&self, namespace: &TestNamespace) -> Result<(), BoxError> {
        delete(&self.lab(namespace).claims, FOREIGN).await?;
        if self.change.keeps_a_draw() {
            delete(&self.lab(namespace).claims, "d").await?;
        }
        self.lab(namespace).clear().await?;
        for disk in self.cluster.csi().disks().keys() {
            self.cluster.csi().wait_deleted(disk).await?;
        }
        Ok(())
    }
}

async fn sweep(name: &str, change: Change) -> Result<()> {
    let (cluster, _turn) = exclusive().await;
    let sweep = Sweep::new(name).sample(2, 1);
    sweep.run(cluster, &Story { cluster, change }).await?;
    Ok(())
}

macro_rules! sweeps {
    ($($test:ident: $change:ident,)*) => {$(
        #[tokio::test]
        async fn $test() -> Result<()> {
            sweep(stringify!($test), Change::$change).await
        }
    )*};
}

sweeps! {
    fill: Fill,
    shrink: Shrink,
    template_change: Retemplate,
    pool_deletion: DeletePool,
    plain_checkout: Checkout,
    rival_checkouts: RivalCheckouts,
    read_only_checkout: ReadOnlyCheckout,
    checkout_racing_a_shrink: CheckoutRacingShrink,
    checkout_racing_the_pools_deletion: CheckoutRacingPoolDeletion,
    checkout_racing_its_own_deletion: CheckoutRacingItsDeletion,
    read_only_checkout_racing_its_own_deletion: ReadOnlyCheckoutRacingItsDeletion,
    plain_draw: Draw,
    read_only_draw: ReadOnlyDraw,
    draw_rivalled_by_a_checkout: DrawRivalledByCheckout,
    draw_racing_its_own_deletion: DrawRacingItsDeletion,
}
