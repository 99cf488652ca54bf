//! Takes the finalizer off Jobs whose owner is gone, as when its own was removed by hand.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use windlass_runtime::{Cache, Cacheable, Key, Manager, Next, Queue, View};

use crate::{Marks, Owner, job, resume::Lineage};

struct Janitor<K: Cacheable> {
    jobs: Cache<Job>,
    owners: Cache<K>,
    marks: Marks,
}

pub(super) fn mount<K: Cacheable<DynamicType = ()>>(
    manager: &mut Manager,
    owners: &Cache<K>,
    marks: Marks,
) {
    let (queue, jobs) = (Queue::new(), manager.cache_of(View::jobs()));
    let (followed, indexed) = (marks.clone(), marks.clone());
    queue.follow(&jobs, move |job| {
        holder::<K>(job, &followed).map(|_| Key::of(job))
    });
    let by_holder =
        jobs.index(move |job| holder::<K>(job, &indexed).map(|owner| owner.key().to_string()));
    queue.follow(owners, move |owner| {
        let held = by_holder.get(&Key::of(owner).to_string());
        held.into_iter().map(|job| Key::of(&*job))
    });
    let janitor = Arc::new(Janitor {
        jobs,
        owners: owners.clone(),
        marks,
    });
    manager.add_controller("orphan-step-job", &queue, move |key| {
        janitor.clone().reconcile(key)
    });
}

/// The owner of a Job that the finalizer holds, if it is a `K`.
fn holder<K: Cacheable<DynamicType = ()>>(job: &Job, marks: &Marks) -> Option<Owner> {
    let owner = job::is_held(job, &marks.job_finalizer).then(|| marks.owner_of(job));
    owner.flatten().filter(Owner::is::<K>)
}

impl<K: Cacheable<DynamicType = ()>> Janitor<K> {
    async fn reconcile(self: Arc<Self>, key: Key) -> kube::Result<Next> {
        let held = self
            .jobs
            .get(&key)
            .and_then(|job| Some((holder::<K>(&job, &self.marks)?, job)));
        let Some((owner, job)) = held else {
            return Ok(Next::OnChange);
        };
        let exists = |found: Option<Arc<K>>| {
            found.is_some_and(|found| {
                let annotation = found.annotations().get(&self.marks.resume_annotation);
                Lineage::new(Owner::of(&*found), annotation).includes(&owner)
            })
        };
        // The cache may only be behind, and then releasing the Job could lose its result.
        if !exists(self.owners.get(&owner.key()))
            && !exists(self.owners.refresh(&owner.key()).await?)
        {
            job::release(&self.jobs, &job, &self.marks.job_finalizer).await?;
        }
        Ok(Next::OnChange)
    }
}
