//! All that a reconciler needs around the executor, for a resource of the caller's.

use std::sync::Arc;

use k8s_openapi::{api::core::v1::Namespace, jiff::Timestamp};
use kube::{
    ResourceExt,
    api::ObjectMeta,
    core::{PartialObjectMeta, object::HasStatus},
};
use serde::Serialize;
use windlass_api::steps::{Progress, StepRecord};
use windlass_conditions::StandardStatus;
use windlass_health::meta::{has_finalizer, is_terminating, set_finalizer};
use windlass_runtime::{
    Cache, Cacheable, ErrorExt, Events, Key, Manager, Queue, StatusWriter, Written,
};

use crate::{
    executor::Executor,
    failure::{Class, Failure},
    janitor,
    marks::Marks,
    memory::{self, Work},
    outcome::{Outcome, Verdict},
    run::{Run, Teardown},
};

/// The resources of one kind that own steps, with their queue, finalizer and [`Executor`].
///
/// Beside the executor's rights, the connection needs `list`, `watch` and `patch` on `K`, `list` and
/// `watch` on namespaces (`get`, if it is confined), and all but `update` on ControllerRevisions. Each
/// owner has one of those as a dependent, which shows whether it was deleted with `--cascade=orphan`.
///
/// ```no_run
/// use windlass_runtime::{Key, Next};
/// use windlass_steps::{Owners, Run, Stage};
///
/// # use windlass_api::{paralus::{Tasklet as App, TaskletStatus}, steps::Progress};
/// # fn progress_of(_: &App) -> Progress { Progress::default() }
/// # fn set_progress(_: &mut TaskletStatus, _: &Progress) {}
/// async fn reconcile(apps: Owners<App>, key: Key) -> kube::Result<Next> {
///     let Some(app) = apps.hold(&key).await? else {
///         return Ok(Next::OnChange);
///     };
///     let run = Run::new(&*app).stage(Stage::new("install", &app.spec.install));
///     let Some(outcome) = apps.drive(&app, &run, &progress_of(&app)).await? else {
///         return Ok(Next::OnChange);
///     };
///     apps.store(&app, &run, &outcome, |status| set_progress(status, &outcome.progress)).await?;
///     Ok(outcome.recheck_after.into())
/// }
/// ```
#[derive(Clone)]
pub struct Owners<K: Cacheable> {
    cache: Cache<K>,
    namespaces: Cache<PartialObjectMeta<Namespace>>,
    queue: Queue<Key>,
    executor: Executor,
    finalizer: String,
    events: Events,
    /// Where Events go about an owner whose namespace is being deleted, and so takes none.
    pub(crate) own_namespace: String,
}

impl<K: Cacheable<DynamicType = ()> + Serialize> Owners<K> {
    /// `finalizer` holds a deleted owner until its teardown is done. This also mounts a small
    /// controller that releases the Jobs of owners that went without one.
    pub fn new(manager: &mut Manager, marks: Marks, finalizer: impl Into<String>) -> Self {
        let executor = Executor::with_witnesses(manager, marks);
        Self::sharing(manager, executor, finalizer.into())
    }

    /// Several kinds that share one executor share its watches.
    pub(crate) fn sharing(manager: &mut Manager, executor: Executor, finalizer: String) -> Self {
        let (cache, queue) = (manager.cache::<K>(), Queue::new());
        queue.follow(&cache, |owner| Some(Key::of(owner)));
        janitor::mount(manager, &cache, executor.marks().clone());

        let woken = queue.clone();
        executor.on_change(move |owner| {
            if owner.is::<K>() {
                woken.push(owner.key());
            }
        });
        // A Role can't allow a watch of namespaces. `drive` then reads the owner's.
        let namespaces = if manager.connection().namespaces().is_all() {
            manager.cache()
        } else {
            Cache::new(manager.connection().client())
        };
        let by_namespace = cache.index(ResourceExt::namespace);
        queue.follow(
            &namespaces,
            move |namespace: &PartialObjectMeta<Namespace>| {
                let doomed =
                    is_terminating(namespace).then(|| by_namespace.get(&namespace.name_any()));
                doomed.into_iter().flatten().map(|owner| Key::of(&*owner))
            },
        );
        Self {
            cache,
            namespaces,
            queue,
            executor,
            finalizer,
            events: manager.events(),
            own_namespace: manager.connection().client().default_namespace().into(),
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

    /// The executor that [`drive`](Self::drive) uses.
    pub fn executor(&self) -> &Executor {
        &self.executor
    }

    /// The owner, with the finalizer on it. `None` if it is gone, or torn down already.
    ///
    /// # Errors
    /// If the finalizer can't be added.
    pub async fn hold(&self, key: &Key) -> kube::Result<Option<Arc<K>>> {
        self.hold_if(key, |_| true).await
    }

    /// The first outcome of a new owner has no effects: it only asks to be stored. So unless the owner
    /// `has_begun`, its finalizer can wait for [`store`](Self::store), which saves a write.
    pub(crate) async fn hold_if(
        &self,
        key: &Key,
        has_begun: impl FnOnce(&K) -> bool,
    ) -> kube::Result<Option<Arc<K>>> {
        match self.cache.get(key) {
            Some(owner) if self.is_held(&owner) => Ok(Some(owner)),
            Some(owner) if !is_terminating(&*owner) => {
                let resume = &self.executor.marks().resume_annotation;
                if has_begun(&owner) || owner.annotations().contains_key(resume) {
                    return self
                        .cache
                        .patch(&owner, |own| self.add_finalizer(own))
                        .await;
                }
                Ok(Some(owner))
            }
            _ => {
                self.executor.forget::<K>(key);
                Ok(None)
            }
        }
    }

    fn is_held(&self, owner: &K) -> bool {
        has_finalizer(owner, &self.finalizer)
    }

    fn add_finalizer(&self, owner: &mut K) {
        set_finalizer(owner, &self.finalizer, true);
    }

    /// Advances the run, or tears it down if the owner is deleted. Once that is done, it lets the
    /// owner go and returns `None`.
    ///
    /// After `kubectl delete --cascade=orphan`, the teardown is [`Teardown::Orphan`]. In a namespace
    /// that is being deleted, it is [`Teardown::BestEffort`].
    ///
    /// If the owner's [resume annotation](Executor::resume_annotation) is behind `stored`, it writes
    /// that and does nothing else. Storing that call's outcome is a harmless conflict.
    ///
    /// # Errors
    /// If a request for the owner fails. The steps' own errors are part of the outcome.
    pub async fn drive(
        &self,
        owner: &K,
        run: &Run<'_>,
        stored: &Progress,
    ) -> kube::Result<Option<Outcome>> {
        if !is_terminating(owner) {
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
        if let Some(name) = owner.namespace().filter(|_| !self.namespaces.is_synced()) {
            self.namespaces.refresh(&Key::cluster(name)).await?;
        }
        let namespace =
            (owner.namespace()).and_then(|name| self.namespaces.get(&Key::cluster(name)));
        let is_enclosed = namespace.is_some_and(|namespace| is_terminating(&*namespace));
        let mode = if is_enclosed {
            Teardown::BestEffort
        } else {
            Teardown::Full
        };
        let outcome = self.executor.tear_down(run, stored, mode).await;
        if outcome.verdict != Verdict::Done {
            return Ok(Some(outcome));
        }
        let release = |owner: &mut K| set_finalizer(owner, &self.finalizer, false);
        self.cache.patch(owner, release).await?;
        self.announce_leftovers(owner, run, &outcome.progress.record, is_enclosed);
        Ok(None)
    }

    /// Writes the outcome of [`drive`](Self::drive) to the owner's status, and records its Event.
    ///
    /// `edit` must put the outcome's progress into the status. `Ready`, `Stalled` and
    /// `observedGeneration` are set here. The resume annotation is written first, so a backup of an
    /// owner that is ready has every result. Returns the owner as it then is, or `None` if it has
    /// changed or gone since it was read.
    ///
    /// # Errors
    /// If a request fails.
    pub async fn store(
        &self,
        owner: &K,
        run: &Run<'_>,
        outcome: &Outcome,
        edit: impl FnOnce(&mut K::Status),
    ) -> kube::Result<Option<Arc<K>>>
    where
        K: HasStatus<Status: StandardStatus + Clone + Default + Serialize>,
    {
        let cached = self.cache.get(&Key::of(owner));
        let mut current =
            cached.filter(|cached| cached.resource_version() == owner.resource_version());
        if current.is_some()
            && !is_terminating(owner)
            && let Annotated::Written(annotated) =
                self.annotate(owner, run, &outcome.progress).await?
        {
            current = annotated;
        }
        if let Some(new) = current.take_if(|own| !self.is_held(own) && !is_terminating(&**own)) {
            current = self
                .cache
                .patch(&new, |own| self.add_finalizer(own))
                .await?;
        }
        let Some(owner) = current else {
            return Ok(None);
        };
        let (writer, summary) = (StatusWriter::for_cache(&self.cache), outcome.summary());
        Ok(
            match writer.report(&owner, &summary, &self.events, edit).await? {
                Written::Updated(written) => Some(written),
                Written::Unchanged => Some(owner),
                _ => None,
            },
        )
    }

    /// Records an Event for what a teardown has orphaned, and one for what it has kept.
    fn announce_leftovers(&self, owner: &K, run: &Run<'_>, record: &StepRecord, is_enclosed: bool) {
        // An Event lives in the namespace of its subject. The UID keeps those of two owners apart.
        let stand_in = Namespace {
            metadata: ObjectMeta {
                name: owner.namespace(),
                namespace: Some(self.own_namespace.clone()),
                uid: owner.uid(),
                ..ObjectMeta::default()
            },
            ..Namespace::default()
        };
        for (reason, verb, names) in [
            ("Orphaned", "left behind", &record.orphaned),
            ("Kept", "kept", &record.kept),
        ] {
            let note = format!("{} {verb}: {}", run.owner, names.join(", "));
            match (names.is_empty(), is_enclosed, reason) {
                (true, ..) => {}
                (_, true, _) => self.events.warning(&stand_in, reason, &note),
                (_, _, "Orphaned") => self.events.warning(owner, reason, &note),
                _ => self.events.normal(owner, reason, &note),
            }
        }
    }

    /// Writes the resume annotation for that progress. A refusal must not stop the steps.
    async fn annotate(
        &self,
        owner: &K,
        run: &Run<'_>,
        progress: &Progress,
    ) -> kube::Result<Annotated<K>> {
        let Some((key, value)) = self.executor.resume_annotation(run, progress) else {
            return Ok(Annotated::Already);
        };
        let (remembered, now) = (self.executor.remembered(&run.owner), Timestamp::now());
        let work = (Work::Annotate, String::new());
        let held = remembered
            .memory
            .lock()
            .refusals
            .holding(&work, &None, now)
            .cloned();
        let failure = if let Some(held) = held {
            held.error
        } else {
            let annotate = |owner: &mut K| {
                owner.annotations_mut().insert(key.clone(), value);
                self.add_finalizer(owner);
            };
            match self.cache.patch(owner, annotate).await {
                Err(error) if error.is_refusal() => {
                    let failure = Failure::withholding(&error, "the controller cannot patch it");
                    let (refusals, delays) = (
                        &mut remembered.memory.lock().refusals,
                        memory::delays(Class::Refused),
                    );
                    refusals.record(work, None, failure.clone(), delays, now);
                    failure
                }
                written => return written.map(Annotated::Written),
            }
        };
        let subject = format!(
            "a restore would start from the beginning, since the annotation {key} is refused"
        );
        Ok(Annotated::Refused(failure.about(&subject).message))
    }
}

/// What came of writing the resume annotation.
enum Annotated<K> {
    Already,
    /// The owner as it now is, unless it is gone.
    Written(Option<Arc<K>>),
    /// With the warning that says so.
    Refused(String),
}
