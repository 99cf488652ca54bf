//! All that a reconciler needs around the executor, for a resource of the caller's.

mod orphan_jobs;

use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use kube::{ResourceExt, core::PartialObjectMeta};
use serde::Serialize;
use windlass_api::steps::Progress;
use windlass_runtime::{Cache, Cacheable, Key, Manager, Queue};

use crate::{Executor, Marks, Outcome, Run, Teardown, Verdict};

/// The resources of one kind that own steps, with their queue, finalizer and [`Executor`].
///
/// A reconciler calls [`hold`](Self::hold), makes a [`Run`], calls [`drive`](Self::drive), and stores
/// the outcome. Beside the executor's rights, the connection needs `list`, `watch` and `patch` on
/// `K`, and `list` and `watch` on namespaces.
#[derive(Clone)]
pub struct Owners<K: Cacheable> {
    pub(crate) cache: Cache<K>,
    pub(crate) namespaces: Cache<PartialObjectMeta<Namespace>>,
    queue: Queue<Key>,
    executor: Executor,
    finalizer: String,
}

impl<K: Cacheable<DynamicType = ()> + Serialize> Owners<K> {
    /// `finalizer` holds a deleted owner until its teardown is done. This also mounts a small
    /// controller that releases the Jobs of owners that went without one.
    pub fn new(manager: &mut Manager, marks: Marks, finalizer: impl Into<String>) -> Self {
        let executor = Executor::managed(manager, marks);
        Self::sharing(manager, executor, finalizer.into())
    }

    /// Several kinds that share one executor share its watches.
    pub(crate) fn sharing(manager: &mut Manager, executor: Executor, finalizer: String) -> Self {
        let (cache, queue) = (manager.cache::<K>(), Queue::new());
        queue.follow(&cache, |owner| Some(Key::of(owner)));
        orphan_jobs::mount(manager, &cache, executor.0.marks.clone());

        let woken = queue.clone();
        executor.on_change(move |owner| {
            if owner.is::<K>() {
                woken.push(owner.key());
            }
        });
        let (namespaces, by_namespace) = (manager.cache(), cache.index(ResourceExt::namespace));
        queue.follow(
            &namespaces,
            move |namespace: &PartialObjectMeta<Namespace>| {
                let doomed = is_deleted(namespace).then(|| by_namespace.get(&namespace.name_any()));
                doomed.into_iter().flatten().map(|owner| Key::of(&*owner))
            },
        );
        Self {
            cache,
            namespaces,
            queue,
            executor,
            finalizer,
        }
    }

    /// Gets an owner's key when it changes, or something that its steps made or wait for does. Give
    /// it to [`Manager::add_controller`].
    pub fn queue(&self) -> &Queue<Key> {
        &self.queue
    }

    /// The manager's cache of the owners.
    pub fn cache(&self) -> &Cache<K> {
        &self.cache
    }

    /// The executor, for what [`drive`](Self::drive) doesn't do, such as pausing an owner.
    pub fn executor(&self) -> &Executor {
        &self.executor
    }

    /// The owner, with the finalizer on it. `None` if it is gone, or torn down already.
    ///
    /// # Errors
    /// If the finalizer can't be added.
    pub async fn hold(&self, key: &Key) -> kube::Result<Option<Arc<K>>> {
        match self.cache.get(key) {
            Some(owner) if owner.finalizers().contains(&self.finalizer) => Ok(Some(owner)),
            Some(owner) if !is_deleted(&*owner) => {
                let hold = |owner: &mut K| owner.finalizers_mut().push(self.finalizer.clone());
                self.cache.patch(&owner, hold).await
            }
            _ => {
                self.executor.forget::<K>(key);
                Ok(None)
            }
        }
    }

    /// Advances the run, or tears it down if the owner is deleted. Once that is done, it lets the
    /// owner go and returns `None`.
    ///
    /// In a namespace that is being deleted, the teardown is [`Teardown::BestEffort`].
    ///
    /// # Errors
    /// If the finalizer can't be removed. The steps' own errors are part of the outcome.
    pub async fn drive(
        &self,
        owner: &K,
        run: &Run<'_>,
        stored: &Progress,
    ) -> kube::Result<Option<Outcome>> {
        if !is_deleted(owner) {
            return Ok(Some(self.executor.advance(run, stored).await));
        }
        let namespace = owner
            .namespace()
            .and_then(|name| self.namespaces.get(&Key::cluster(name)));
        let mode = match namespace {
            Some(namespace) if is_deleted(&*namespace) => Teardown::BestEffort,
            _ => Teardown::Full,
        };
        let outcome = self.executor.tear_down(run, stored, mode).await;
        if outcome.verdict != Verdict::Done {
            return Ok(Some(outcome));
        }
        let release = |owner: &mut K| owner.finalizers_mut().retain(|own| *own != self.finalizer);
        self.cache.patch(owner, release).await?;
        let orphaned = outcome.progress.record.orphaned;
        if !orphaned.is_empty() {
            tracing::warn!(?orphaned, "the teardown left objects behind");
        }
        Ok(None)
    }
}

fn is_deleted(object: &impl kube::Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}
