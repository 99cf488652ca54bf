use std::{collections::HashMap, sync::Arc};

use k8s_openapi::api::{
    apps::v1::ControllerRevision, batch::v1::Job, core::v1::Pod, storage::v1::StorageClass,
};
use parking_lot::Mutex;
use tokio::{sync::OnceCell, task::JoinSet};
use windlass_api::steps::Progress;
use windlass_runtime::{Cache, Cacheable, Connection, Index, Key, Manager, View};

use crate::{
    Marks, Outcome, Owner, Run,
    failure::Failure,
    kinds::Kinds,
    memory::{Memory, Waker},
    pass::Pass,
    resume::Lineage,
    workload::workloads_of,
};

/// How hard a teardown tries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Teardown {
    /// Run the pre-delete stage to its end, then remove the objects. Stop at a failure.
    #[default]
    Full,
    /// Only remove the objects.
    SkipPreDelete,
    /// For an owner whose namespace is being deleted, which must not hang: skip what fails or
    /// drags on, and list it as orphaned.
    BestEffort,
    /// Leave everything in place.
    Orphan,
}

/// Carries out steps for any number of owners of one kind or several. Clones share their watches.
///
/// It watches each kind that steps use, in its connection's namespaces, selected by the label of its
/// [`Marks`]. On a confined connection it refuses objects that are elsewhere or cluster-scoped, and
/// reads no storage classes.
///
/// Its connection needs `list` and `watch` on those kinds and on Jobs, pods and storage classes,
/// `get` and `patch` on Jobs to release them, and `get` on the owners. Everything else is done as
/// the run's identity. Never run one owner twice at once.
#[derive(Clone)]
pub struct Executor(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) connection: Connection,
    pub(crate) marks: Marks,
    pub(crate) kinds: Kinds,
    pub(crate) waker: Waker,
    pub(crate) jobs: OnDemand<Job>,
    pub(crate) pods: OnDemand<Pod>,
    pub(crate) pods_by_workload: Index<Pod>,
    /// Absent on a confined connection, which may not list them.
    pub(crate) classes: Option<OnDemand<StorageClass>>,
    /// Only for [`Owners`](crate::Owners), which decide how an owner is torn down.
    pub(crate) witnesses: Option<OnDemand<ControllerRevision>>,
    memories: Mutex<HashMap<(String, Key), Remembered>>,
}

type Remembered = (Owner, Arc<Mutex<Memory>>);

/// A cache that is started when it is first needed, unless a manager has filled it.
pub(crate) struct OnDemand<K: Cacheable> {
    cache: Cache<K>,
    task: OnceCell<JoinSet<()>>,
}

impl<K: Cacheable> OnDemand<K> {
    fn new(cache: Cache<K>) -> Self {
        Self {
            cache,
            task: OnceCell::new(),
        }
    }

    /// The cache as it is, for requests that don't rest on its content.
    pub(crate) fn unfilled(&self) -> &Cache<K> {
        &self.cache
    }

    pub(crate) async fn filled(&self, kinds: &Kinds) -> Result<&Cache<K>, Failure> {
        if !self.cache.is_synced() {
            self.task
                .get_or_try_init(|| kinds.start(&self.cache))
                .await?;
        }
        Ok(&self.cache)
    }
}

impl Shared {
    fn managed(manager: &mut Manager, marks: Marks) -> Self {
        let connection = manager.connection().clone();
        let classes = (connection.namespaces().is_all()).then(|| manager.cache());
        let (jobs, pods) = (
            manager.cache_of(View::jobs()),
            manager.cache_of(View::pods()),
        );
        Self::new(connection, marks, Some(jobs), pods, classes)
    }

    fn new(
        connection: Connection,
        marks: Marks,
        jobs: Option<Cache<Job>>,
        pods: Cache<Pod>,
        classes: Option<Cache<StorageClass>>,
    ) -> Self {
        let waker = Waker::default();
        let kinds = Kinds::new(connection.clone(), marks.clone(), waker.clone());
        waker.follow_pods(&pods);
        let jobs = jobs
            .inspect(|jobs| waker.follow_owners(jobs, &marks))
            .unwrap_or_else(|| kinds.labelled(()));
        Self {
            connection,
            marks,
            kinds,
            waker,
            jobs: OnDemand::new(jobs),
            pods_by_workload: pods.index(|pod| {
                workloads_of(pod)
                    .map(|key| key.to_string())
                    .collect::<Vec<_>>()
            }),
            pods: OnDemand::new(pods),
            classes: classes.map(OnDemand::new),
            witnesses: None,
            memories: Mutex::default(),
        }
    }
}

impl Executor {
    /// An executor with watches of its own, which start when they are first needed.
    pub fn new(connection: Connection, marks: Marks) -> Self {
        let (client, namespaces) = (connection.client(), connection.namespaces());
        let pods = Cache::of(client.clone(), (), View::pods().within(namespaces.clone()));
        let classes = namespaces.is_all().then(|| Cache::new(client));
        Self(Arc::new(Shared::new(
            connection, marks, None, pods, classes,
        )))
    }

    /// An executor that shares the manager's watches of Jobs, pods and storage classes. Call it
    /// only from that manager's reconcilers.
    pub fn managed(manager: &mut Manager, marks: Marks) -> Self {
        Self(Arc::new(Shared::managed(manager, marks)))
    }

    /// A managed executor that also notices `--cascade=orphan` after the fact.
    pub(crate) fn for_owners(manager: &mut Manager, marks: Marks) -> Self {
        let mut shared = Shared::managed(manager, marks);
        shared.witnesses = Some(OnDemand::new(shared.kinds.labelled(())));
        Self(Arc::new(shared))
    }

    /// Calls `listener` when something changes that an owner made or waits for. It must not block.
    pub fn on_change(&self, listener: impl Fn(&Owner) + Send + Sync + 'static) {
        self.0.waker.add(Box::new(listener));
    }

    /// Runs the stages as far as it can without waiting, restores what drifted, and then prunes.
    ///
    /// Errors don't end the call: they are part of the outcome, and are retried with backoff.
    pub async fn advance(&self, run: &Run<'_>, stored: &Progress) -> Outcome {
        Box::pin(Pass::new(self, run).advance(stored.clone())).await
    }

    /// Starts nothing, and only records the results of Jobs that were running. For a paused owner.
    pub async fn observe(&self, run: &Run<'_>, stored: &Progress) -> Outcome {
        Box::pin(Pass::new(self, run).observe(stored.clone())).await
    }

    /// Takes a teardown as far as it can without waiting. Remove your finalizer once it is done.
    pub async fn tear_down(&self, run: &Run<'_>, stored: &Progress, mode: Teardown) -> Outcome {
        Box::pin(Pass::new(self, run).tear_down(stored.clone(), mode)).await
    }

    /// The key and value of the annotation that lets the owner resume from this progress after a
    /// restore from backup, which has no status. `None` if the owner has it already.
    ///
    /// Set it before you call [`advance`](Self::advance) with that progress. [`Owners`](crate::Owners) does.
    pub fn resume_annotation(
        &self,
        run: &Run<'_>,
        progress: &Progress,
    ) -> Option<(String, String)> {
        let marks = &self.0.marks;
        let value = Lineage::of(run, marks).annotation(run, marks, progress)?;
        Some((marks.resume_annotation.clone(), value))
    }

    /// Drops what is remembered of a deleted owner, and the watches that only it used.
    pub fn forget<K: kube::Resource<DynamicType = ()>>(&self, owner: &Key) {
        if let Some((owner, _)) = self
            .0
            .memories
            .lock()
            .remove(&(K::kind(&()).into(), owner.clone()))
        {
            self.0.waker.ignore_pods(&owner);
        }
    }

    pub(crate) fn memory(&self, owner: &Owner) -> Arc<Mutex<Memory>> {
        let mut memories = self.0.memories.lock();
        let fresh = || (owner.clone(), Arc::default());
        let remembered = memories
            .entry((owner.kind.clone(), owner.key()))
            .or_insert_with(fresh);
        if remembered.0 != *owner {
            self.0
                .waker
                .ignore_pods(&std::mem::replace(remembered, fresh()).0);
        }
        remembered.1.clone()
    }
}
