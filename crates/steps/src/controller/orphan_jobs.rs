//! Takes our finalizer off Jobs whose owner is gone, as when its own finalizer was removed by hand.

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use windlass_runtime::{Cache, Key, Manager, Next, Queue};

use super::{kind::Kind, marks};
use crate::{Owner, job};

pub(super) fn mount<K: Kind>(manager: &mut Manager, resources: &Cache<K>) {
    let (queue, jobs) = (Queue::new(), manager.cache::<Job>());
    queue.follow(&jobs, |job| holder::<K>(job).map(|_| Key::of(job)));
    let by_holder = jobs.index(|job| holder::<K>(job).map(|owner| owner.uid));
    queue.follow(resources, move |resource| {
        by_holder
            .get(&resource.uid().unwrap_or_default())
            .into_iter()
            .map(|job| Key::of(&*job))
    });
    let resources = resources.clone();
    manager.add_controller("orphan-step-job", &queue, move |key| {
        reconcile(jobs.clone(), resources.clone(), key)
    });
}

/// The owner of a Job that our finalizer holds, if it is a `K`.
fn holder<K: Kind>(job: &Job) -> Option<Owner> {
    if job.finalizers().is_empty() {
        return None;
    }
    let marks = marks();
    marks
        .owner_of(job)
        .filter(|owner| owner.is::<K>() && job::is_held(job, &marks.job_finalizer))
}

async fn reconcile<K: Kind>(jobs: Cache<Job>, resources: Cache<K>, key: Key) -> kube::Result<Next> {
    let Some((owner, job)) = jobs
        .get(&key)
        .and_then(|job| Some((holder::<K>(&job)?, job)))
    else {
        return Ok(Next::OnChange);
    };
    let exists = |found: Option<std::sync::Arc<K>>| {
        found.is_some_and(|found| found.uid().as_ref() == Some(&owner.uid))
    };
    // The cache may only be behind, and then releasing the Job could lose its result.
    if !exists(resources.get(&owner.key())) && !exists(resources.refresh(&owner.key()).await?) {
        job::release(&jobs, &job, &marks().job_finalizer).await?;
    }
    Ok(Next::OnChange)
}
