//! The loop that joins the planner to the performer.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use k8s_openapi::{
    api::{core::v1::Pod, storage::v1::StorageClass},
    jiff::Timestamp,
};
use parking_lot::Mutex;
use windlass_api::steps::Progress;
use windlass_runtime::{Cache, Connection, Key, Manager, View};

use crate::{
    cluster::{Cluster, Watches},
    marks::{Marks, Owner},
    memory::Memory,
    observed::Observed,
    outcome::{Outcome, Reason},
    perform::{Performer, perform_all},
    plan::{Goal, Plan, Planner, Settings},
    resume::Lineage,
    run::{Run, Teardown},
};

/// Carries out steps for any number of owners of one kind or several. Clones share their watches.
///
/// It watches each kind that steps use, in its connection's namespaces, selected by the label of its
/// [`Marks`]. On a confined connection it refuses objects that are elsewhere or cluster-scoped, and
/// reads no storage classes.
///
/// Its connection needs `list` and `watch` on those kinds and on Jobs, pods, Events and storage classes,
/// `get` and `patch` on Jobs to release them, and `get` on the owners. Everything else is done as
/// the run's identity. Never run one owner twice at once.
///
/// The [crate's documentation](crate) opens with an example.
#[derive(Clone)]
pub struct Executor(Arc<Shared>);

struct Shared {
    settings: Settings,
    cluster: Cluster,
    /// By the owner's kind and key.
    owners: Mutex<HashMap<(String, Key), Arc<Remembered>>>,
}

pub(crate) struct Remembered {
    owner: Owner,
    pub(crate) memory: Mutex<Memory>,
    watches: Watches,
}

impl Executor {
    /// An executor with watches of its own, which start when they are first needed.
    pub fn new(connection: Connection, marks: Marks) -> Self {
        Self::with(connection, marks, None, None, None)
    }

    /// An executor that shares the manager's watches of pods and storage classes. Call it only from
    /// that manager's reconcilers.
    pub fn managed(manager: &mut Manager, marks: Marks) -> Self {
        Self::on(manager, marks, None)
    }

    /// A managed executor that also notices `--cascade=orphan` after the fact.
    pub(crate) fn with_witnesses(manager: &mut Manager, marks: Marks) -> Self {
        let namespace = manager.connection().client().default_namespace().into();
        Self::on(manager, marks, Some(namespace))
    }

    fn on(manager: &mut Manager, marks: Marks, witness_namespace: Option<String>) -> Self {
        let (connection, pods) = (manager.connection().clone(), manager.cache_of(View::pods()));
        let classes = connection.namespaces().is_all().then(|| manager.cache());
        Self::with(connection, marks, Some(pods), classes, witness_namespace)
    }

    fn with(
        connection: Connection,
        marks: Marks,
        pods: Option<Cache<Pod>>,
        classes: Option<Cache<StorageClass>>,
        witness_namespace: Option<String>,
    ) -> Self {
        Self(Arc::new(Shared {
            settings: Settings {
                marks: marks.clone(),
                namespaces: connection.namespaces().clone(),
                witness_namespace,
            },
            cluster: Cluster::new(connection, marks, pods, classes),
            owners: Mutex::default(),
        }))
    }

    /// Calls `listener` when something changes that an owner made or waits for. It must not block.
    pub fn on_change(&self, listener: impl Fn(&Owner) + Send + Sync + 'static) {
        self.0.cluster.waker.add(Box::new(listener));
    }

    /// Runs the stages as far as it can without waiting, restores what drifted, and then prunes.
    ///
    /// Errors don't end the call: they are part of the outcome, and are retried with backoff.
    pub async fn advance(&self, run: &Run<'_>, stored: &Progress) -> Outcome {
        Box::pin(self.pursue(run, stored, Goal::Converge)).await
    }

    /// Starts nothing, and only records the results of Jobs that were running. For a paused owner.
    pub async fn observe(&self, run: &Run<'_>, stored: &Progress) -> Outcome {
        self.advance(&run.clone().suspend(true), stored).await
    }

    /// Takes a teardown as far as it can without waiting. Remove your finalizer once it is done.
    ///
    /// `--cascade=orphan` and the owner's [`teardown` annotation](Marks::new) take precedence over `mode`.
    pub async fn tear_down(&self, run: &Run<'_>, stored: &Progress, mode: Teardown) -> Outcome {
        Box::pin(self.pursue(run, stored, Goal::TearDown(mode))).await
    }

    async fn pursue(&self, run: &Run<'_>, stored: &Progress, goal: Goal) -> Outcome {
        let (remembered, cluster) = (self.remembered(&run.owner), &self.0.cluster);
        cluster.waker.forget(&run.owner);
        let performer = Performer::new(cluster, run, &remembered.watches);
        let mut planner = Planner::new(&self.0.settings, run, stored, goal, Timestamp::now());
        let mut observed = Observed::default();
        let outcome = loop {
            let plan = planner.next(&observed, &mut remembered.memory.lock());
            let adopting = remembered.memory.lock().adopting.take();
            match adopting {
                Some(objects) if objects.is_empty() => {
                    drop(cluster.adopters.lock().remove(&run.owner));
                }
                Some(objects) => {
                    let claim = (run.identity.clone(), objects);
                    cluster.adopters.lock().insert(run.owner.clone(), claim);
                }
                None => {}
            }
            let actions = match plan {
                Plan::Perform(actions) => actions,
                Plan::Finish(outcome) => break *outcome,
            };
            perform_all(actions, &mut observed, |action| performer.perform(action)).await;
        };
        // Only a call that has reached every step knows which kinds are still in use.
        if outcome.reason == Reason::Ready {
            let in_use: HashSet<_> = observed.watches().collect();
            remembered
                .watches
                .lock()
                .retain(|key, _| in_use.contains(key));
        }
        outcome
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
        let marks = self.marks();
        let value = Lineage::of(run, marks).annotation(run, marks, progress)?;
        Some((marks.resume_annotation.clone(), value))
    }

    /// Drops what is remembered of a deleted owner, and the watches that only it used.
    pub fn forget<K: kube::Resource<DynamicType = ()>>(&self, owner: &Key) {
        let key = (K::kind(&()).into(), owner.clone());
        if let Some(gone) = self.0.owners.lock().remove(&key) {
            self.0.cluster.forget(&gone.owner);
        }
    }

    pub(crate) fn marks(&self) -> &Marks {
        &self.0.settings.marks
    }

    pub(crate) fn remembered(&self, owner: &Owner) -> Arc<Remembered> {
        let fresh = || {
            Arc::new(Remembered {
                owner: owner.clone(),
                memory: Mutex::default(),
                watches: Mutex::default(),
            })
        };
        let mut owners = self.0.owners.lock();
        let known = owners
            .entry((owner.kind.clone(), owner.key()))
            .or_insert_with(fresh);
        if known.owner != *owner {
            let namesake = std::mem::replace(known, fresh());
            self.0.cluster.forget(&namesake.owner);
        }
        known.clone()
    }
}
