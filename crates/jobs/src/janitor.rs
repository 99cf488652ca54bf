//! Releases the Jobs that their owner will never look at again.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use kube::api::PropagationPolicy;
use windlass_health::meta::{has_finalizer, set_finalizer};
use windlass_runtime::{Cache, Key, Manager, Next, Queue};

/// What is to become of a Job that has the finalizer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Custody {
    /// Its owner has yet to store its result.
    Hold,
    /// Its owner is gone or done with it, so the finalizer comes off.
    Release,
    /// The same, and the Job is deleted too.
    Delete,
}

/// Tells a [janitor](mount_janitor) about the Jobs of one kind of owner.
pub trait Custodian: Send + Sync + 'static {
    /// The finalizer that holds these Jobs.
    fn finalizer(&self) -> &str;

    /// Whether the Job says that it is of this kind of owner. It must not read a cache.
    fn is_ours(&self, job: &Job) -> bool;

    /// Decides from the caches.
    fn custody(&self, job: &Job) -> Custody;

    /// Reads the Job's owner from the server into the caches. This precedes every release, since a
    /// cache that lags would otherwise lose a result.
    fn refresh(&self, job: &Job) -> impl Future<Output = kube::Result<()>> + Send;

    /// Makes further changes to the Job, in the write that releases it if there is one.
    fn amend(&self, _job: &mut Job) {}
}

/// Adds a controller that releases Jobs as `custodian` decides, and returns its queue.
///
/// The queue follows `jobs`. Push a Job's key to it when the Job's owner changes or goes.
pub fn mount_janitor(
    manager: &mut Manager,
    name: &'static str,
    jobs: &Cache<Job>,
    custodian: impl Custodian,
) -> Queue<Key> {
    let (queue, jobs, custodian) = (Queue::new(), jobs.clone(), Arc::new(custodian));
    let follower = custodian.clone();
    queue.follow(&jobs, move |job| {
        follower.is_ours(job).then(|| Key::of(job))
    });
    manager.add_controller(name, &queue, move |key| {
        reconcile(jobs.clone(), custodian.clone(), key)
    });
    queue
}

async fn reconcile(
    jobs: Cache<Job>,
    custodian: Arc<impl Custodian>,
    key: Key,
) -> kube::Result<Next> {
    let Some(job) = jobs.get(&key).filter(|job| custodian.is_ours(job)) else {
        return Ok(Next::OnChange);
    };
    let was_held = has_finalizer(&*job, custodian.finalizer());
    let mut custody = custodian.custody(&job);
    if was_held && custody != Custody::Hold {
        custodian.refresh(&job).await?;
        custody = custodian.custody(&job);
    }
    let edit = |job: &mut Job| {
        custodian.amend(job);
        if custody != Custody::Hold {
            set_finalizer(job, custodian.finalizer(), false);
        }
    };
    if let Some(job) = jobs.patch(&job, edit).await?
        && was_held
        && custody == Custody::Delete
    {
        jobs.delete(&job, PropagationPolicy::Background).await?;
    }
    Ok(Next::OnChange)
}
