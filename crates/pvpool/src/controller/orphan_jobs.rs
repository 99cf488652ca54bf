//! Takes our finalizer off init Jobs that no pool will look at again, and deletes those that
//! would be in the way.

use std::sync::Arc;

use k8s_openapi::api::{batch::v1::Job, core::v1::PersistentVolumeClaim};
use kube::{ResourceExt, api::PropagationPolicy};
use windlass_api::pvpool::Pool;
use windlass_runtime::{Key, Manager, Next, Queue};

use crate::{Inventory, marks};

pub(super) fn mount(manager: &mut Manager, inventory: &Inventory) {
    let queue = Queue::new();
    queue.follow(&inventory.jobs, |job| {
        marks::is_held(job).then(|| Key::of(job))
    });
    queue.follow(&inventory.claims, |claim| {
        marks::controller_of_kind::<Pool>(claim).map(|_| Key::of(claim))
    });
    let (spares, orphans) = (inventory.clone(), queue.clone());
    inventory.pools.on_change(move |before, after| {
        if let Some(gone) =
            before.filter(|before| after.map(marks::uid) != Some(marks::uid(*before)))
        {
            spares
                .claims_of(gone)
                .iter()
                .for_each(|spare| orphans.push(Key::of(&**spare)));
        }
    });
    let inventory = Arc::new(inventory.clone());
    manager.add_controller("orphan-job", &queue, move |key| {
        reconcile(inventory.clone(), key)
    });
}

async fn reconcile(inventory: Arc<Inventory>, key: Key) -> kube::Result<Next> {
    let Some(job) = inventory.jobs.get(&key).filter(|job| marks::is_held(job)) else {
        return Ok(Next::OnChange);
    };
    if is_looked_after(&job, &inventory) {
        return Ok(Next::OnChange);
    }
    // The caches may only be behind, and then releasing the Job could lose its result.
    let spare = inventory
        .claims
        .refresh(&key)
        .await?
        .filter(|spare| marks::controls(&**spare, &*job));
    if let Some(pool) = spare.as_deref().and_then(pool_key) {
        inventory.pools.refresh(&pool).await?;
    }
    // The spare of a pool that was forced out waits for the Job's pods, and the Job for the spare.
    let blocks_its_spare = spare.as_deref().and_then(pool_key).is_some();
    // It would start over, on a volume that is filled or half filled.
    let is_restored =
        job.owner_references().is_empty() && marks::get(&*job, marks::OWNER).is_some();
    if !is_looked_after(&job, &inventory)
        && let Some(job) = inventory.jobs.patch(&job, marks::release).await?
        && (blocks_its_spare || is_restored)
    {
        inventory
            .jobs
            .delete(&job, PropagationPolicy::Background)
            .await?;
    }
    Ok(Next::OnChange)
}

fn is_looked_after(job: &Job, inventory: &Inventory) -> bool {
    let spare = inventory
        .claims
        .get(&Key::of(job))
        .filter(|spare| marks::controls(&**spare, job));
    spare.is_some_and(|spare| {
        pool_key(&spare)
            .and_then(|pool| inventory.pools.get(&pool))
            .is_some_and(|pool| marks::controls(&*pool, &*spare))
    })
}

fn pool_key(spare: &PersistentVolumeClaim) -> Option<Key> {
    marks::controller_of_kind::<Pool>(spare).map(|pool| Key::beside(spare, &pool.name))
}
