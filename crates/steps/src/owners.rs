//! All that a reconciler needs around the executor, for a resource of the caller's.

mod orphan_jobs;

use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use kube::{ResourceExt, core::PartialObjectMeta};
use serde::Serialize;
use windlass_api::steps::Progress;
use windlass_runtime::{Cache, Cacheable, ErrorExt, Key, Manager, Queue};

use crate::{
    Executor, Marks, Outcome, Run, Teardown, Verdict,
    failure::{Class, Failure},
    pass::Pass,
};

/// The resources of one kind that own steps, with their queue, finalizer and [`Executor`].
///
/// A reconciler calls [`hold`](Self::hold), makes a [`Run`], calls [`drive`](Self::drive), and stores
/// the outcome. Beside the executor's rights, the connection needs `list`, `watch` and `patch` on
/// `K`, `list` and `watch` on namespaces (`get`, if it is confined),
/// and all but `update` on ControllerRevisions. Each owner has
/// one of those as a dependent, which shows whether it was deleted with `--cascade=orphan`.
#[derive(Clone)]
pub struct Owners<K: Cacheable> {
    cache: Cache<K>,
    namespaces: Cache<PartialObjectMeta<Namespace>>,
    queue: Queue<Key>,
    executor: Executor,
    finalizer: String,
}

impl<K: Cacheable<DynamicType = ()> + Serialize> Owners<K> {
    /// `finalizer` holds a deleted owner until its teardown is done. This also mounts a small
    /// controller that releases the Jobs of owners that went without one.
    pub fn new(manager: &mut Manager, marks: Marks, finalizer: impl Into<String>) -> Self {
        let executor = Executor::for_owners(manager, marks);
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
        // A Role can't allow a watch of namespaces. `teardown_of` then reads the owner's.
        let namespaces = if manager.connection().namespaces().is_all() {
            manager.cache()
        } else {
            Cache::new(manager.connection().client())
        };
        let by_namespace = cache.index(ResourceExt::namespace);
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
    /// After `kubectl delete --cascade=orphan`, the teardown is [`Teardown::Orphan`]. In a namespace
    /// that is being deleted, it is [`Teardown::BestEffort`].
    ///
    /// It also keeps the owner's [resume annotation](Executor::resume_annotation) up to date. A call
    /// that writes it does nothing else, and storing that call's outcome is a harmless conflict.
    ///
    /// # Errors
    /// If a request for the owner fails. The steps' own errors are part of the outcome.
    pub async fn drive(
        &self,
        owner: &K,
        run: &Run<'_>,
        stored: &Progress,
    ) -> kube::Result<Option<Outcome>> {
        if !is_deleted(owner) {
            return Ok(Some(match self.annotate(owner, run, stored).await? {
                Annotated::Written(_) => Outcome::unchanged(stored.clone()),
                Annotated::Already => self.executor.advance(run, stored).await,
                Annotated::Refused(warning) => {
                    let mut outcome = self.executor.advance(run, stored).await;
                    outcome.warnings.push(warning);
                    outcome
                }
            }));
        }
        let mode = self.teardown_of(owner, run).await?;
        let outcome = self.executor.tear_down(run, stored, mode).await;
        if outcome.verdict != Verdict::Done {
            return Ok(Some(outcome));
        }
        self.release(owner).await?;
        let orphaned = outcome.progress.record.orphaned;
        if !orphaned.is_empty() {
            tracing::warn!(?orphaned, "the teardown left objects behind");
        }
        Ok(None)
    }

    /// How the deleted owner is to be torn down.
    pub(crate) async fn teardown_of(&self, owner: &K, run: &Run<'_>) -> kube::Result<Teardown> {
        if let Some(name) = owner.namespace().filter(|_| !self.namespaces.is_synced()) {
            self.namespaces.refresh(&Key::cluster(name)).await?;
        }
        Ok(if Pass::aside(&self.executor, run).is_orphaning().await? {
            Teardown::Orphan
        } else if self.is_enclosed(owner) {
            Teardown::BestEffort
        } else {
            Teardown::Full
        })
    }

    /// Whether the owner's namespace is being deleted.
    pub(crate) fn is_enclosed(&self, owner: &K) -> bool {
        let namespace = owner
            .namespace()
            .and_then(|name| self.namespaces.get(&Key::cluster(name)));
        namespace.is_some_and(|namespace| is_deleted(&*namespace))
    }

    pub(crate) async fn release(&self, owner: &K) -> kube::Result<()> {
        let release = |owner: &mut K| owner.finalizers_mut().retain(|own| *own != self.finalizer);
        self.cache.patch(owner, release).await.map(drop)
    }

    /// Writes the resume annotation for that progress. A refusal must not stop the steps.
    pub(crate) async fn annotate(
        &self,
        owner: &K,
        run: &Run<'_>,
        progress: &Progress,
    ) -> kube::Result<Annotated<K>> {
        let Some((key, value)) = self.executor.resume_annotation(run, progress) else {
            return Ok(Annotated::Already);
        };
        let memory = self.executor.memory(&run.owner);
        let held = memory.lock().held(&key, "");
        let failure = if let Some((failure, _)) = held {
            failure
        } else {
            let annotate = |owner: &mut K| drop(owner.annotations_mut().insert(key.clone(), value));
            match self.cache.patch(owner, annotate).await {
                Err(error) if error.is_refusal() => {
                    let failure = Failure::new(Class::Refused, Failure::of(&error, true).message);
                    memory.lock().hold(&key, "", &failure);
                    failure
                }
                written => return written.map(Annotated::Written),
            }
        };
        Ok(Annotated::Refused(format!(
            "a restore would start anew, since the annotation {key} is refused: {}",
            failure.message
        )))
    }
}

/// What came of writing the resume annotation.
pub(crate) enum Annotated<K> {
    Already,
    /// The owner as it now is, unless it is gone.
    Written(Option<Arc<K>>),
    /// With the warning that says so.
    Refused(String),
}

fn is_deleted(object: &impl kube::Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}
