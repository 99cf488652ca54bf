//! Releases the init Jobs that no pool will look at again, and deletes those that would be in the way.

use std::sync::Arc;

use k8s_openapi::api::{batch::v1::Job, core::v1::PersistentVolumeClaim};
use kube::ResourceExt;
use windlass_api::pvpool::Pool;
use windlass_health::meta;
use windlass_jobs::{Custodian, Custody, mount_janitor};
use windlass_runtime::{Key, Manager};

use crate::{inventory::Inventory, marks};

pub(super) fn mount(manager: &mut Manager, inventory: &Inventory) {
    let queue = mount_janitor(
        manager,
        "orphan-job",
        &inventory.jobs,
        Spares(inventory.clone()),
    );
    queue.follow(&inventory.claims, |claim| {
        pool_key(claim).map(|_| Key::of(claim))
    });
    let spares = inventory.clone();
    inventory.pools.on_change(move |before, after| {
        if let Some(gone) = before.filter(|before| after.map(meta::uid) != Some(meta::uid(*before)))
        {
            for spare in spares.claims_of(gone) {
                queue.push(Key::of(&*spare));
            }
        }
    });
}

struct Spares(Inventory);

impl Spares {
    /// The spare that controls the Job, and the key of that spare's pool.
    fn of(&self, job: &Job) -> Option<(Arc<PersistentVolumeClaim>, Key)> {
        let spare = self.0.claims.get(&Key::of(job))?;
        let pool = pool_key(&spare).filter(|_| meta::controls(&*spare, job))?;
        Some((spare, pool))
    }
}

impl Custodian for Spares {
    fn finalizer(&self) -> &str {
        marks::JOB_FINALIZER
    }

    fn is_ours(&self, job: &Job) -> bool {
        marks::is_held(job)
    }

    fn custody(&self, job: &Job) -> Custody {
        let is_restored =
            job.owner_references().is_empty() && marks::get(job, marks::OWNER).is_some();
        match self
            .of(job)
            .map(|(spare, pool)| (spare, self.0.pools.get(&pool)))
        {
            Some((spare, Some(pool))) if meta::controls(&*pool, &*spare) => Custody::Hold,
            // The spare of a pool that was forced out waits for the Job's pods, and the Job for the spare.
            Some(_) => Custody::Delete,
            // It would start over, on a volume that is filled or half filled.
            None if is_restored => Custody::Delete,
            None => Custody::Release,
        }
    }

    async fn refresh(&self, job: &Job) -> kube::Result<()> {
        self.0.claims.refresh(&Key::of(job)).await?;
        if let Some((_, pool)) = self.of(job) {
            self.0.pools.refresh(&pool).await?;
        }
        Ok(())
    }
}

fn pool_key(spare: &PersistentVolumeClaim) -> Option<Key> {
    meta::controller_of_kind::<Pool>(spare).map(|pool| Key::beside(spare, &pool.name))
}
