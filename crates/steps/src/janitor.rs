//! Takes the finalizer off Jobs whose owner is gone, as when its own was removed by hand.

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use windlass_health::meta::has_finalizer;
use windlass_jobs::{Custodian, Custody, mount_janitor};
use windlass_runtime::{Cache, Cacheable, Key, Manager, View};

use crate::{
    marks::{Marks, Owner},
    resume::Lineage,
};

#[derive(Clone)]
struct StepJobs<K: Cacheable> {
    owners: Cache<K>,
    marks: Marks,
}

pub(crate) fn mount<K: Cacheable<DynamicType = ()>>(
    manager: &mut Manager,
    owners: &Cache<K>,
    marks: Marks,
) {
    let jobs = manager.cache_of(View::jobs());
    let custodian = StepJobs {
        owners: owners.clone(),
        marks,
    };
    let queue = mount_janitor(manager, "orphan-step-job", &jobs, custodian.clone());
    let marks = custodian.marks;
    let by_holder = jobs.index(move |job| Some(holder::<K>(job, &marks)?.key().to_string()));
    queue.follow(owners, move |owner| {
        let held = by_holder.get(&Key::of(owner).to_string());
        held.into_iter().map(|job| Key::of(&*job))
    });
}

/// The owner of a Job that the finalizer holds, if it is a `K`.
fn holder<K: Cacheable<DynamicType = ()>>(job: &Job, marks: &Marks) -> Option<Owner> {
    let owner = has_finalizer(job, &marks.job_finalizer).then(|| marks.owner_of(job));
    owner.flatten().filter(Owner::is::<K>)
}

impl<K: Cacheable<DynamicType = ()>> Custodian for StepJobs<K> {
    fn finalizer(&self) -> &str {
        &self.marks.job_finalizer
    }

    fn is_ours(&self, job: &Job) -> bool {
        holder::<K>(job, &self.marks).is_some()
    }

    fn custody(&self, job: &Job) -> Custody {
        let exists = holder::<K>(job, &self.marks).is_some_and(|owner| {
            self.owners.get(&owner.key()).is_some_and(|found| {
                let annotation = found.annotations().get(&self.marks.resume_annotation);
                Lineage::new(Owner::of(&*found), annotation).includes(&owner)
            })
        });
        if exists {
            Custody::Hold
        } else {
            Custody::Release
        }
    }

    async fn refresh(&self, job: &Job) -> kube::Result<()> {
        if let Some(owner) = holder::<K>(job, &self.marks) {
            self.owners.refresh(&owner.key()).await?;
        }
        Ok(())
    }

    /// Without our label, the executor's watch wouldn't show the Job's end.
    fn amend(&self, job: &mut Job) {
        if let Some(owner) = holder::<K>(job, &self.marks) {
            let label = job.labels_mut().entry(self.marks.owner_label.clone());
            label.or_insert(owner.uid);
        }
    }
}
