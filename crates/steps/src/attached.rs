//! Steps inside kube's own `Controller`.

use std::{future::pending, mem, sync::Arc, time::Duration};

use futures::{StreamExt, channel::mpsc};
use kube::core::{ObjectMeta, object::HasStatus};
use kube_runtime::{Controller, controller::Action, reflector::ObjectRef};
use serde::Serialize;
use tokio::{sync::oneshot, task::JoinSet};
use windlass_api::steps::HasProgress;
use windlass_health::meta::is_terminating;
use windlass_runtime::{Cacheable, Connection, ErrorExt, Key, Manager, Next, Turns, WatchError};

use crate::{marks::Marks, owners::Owners, run::Run};

/// Carries out the steps of a resource of yours, from a reconciler in kube's [`Controller`].
///
/// It owns a finalizer, the teardown, the status's progress and its conditions `Ready` and `Stalled`.
/// The teardown of a deleted resource goes on by itself, so a reconciler that returns early, or kube's
/// `finalizer` helper, can't cut it short. It needs the rights that [`Owners`] lists.
///
/// Its watches end when this is dropped.
///
/// ```no_run
/// use std::{sync::Arc, time::Duration};
///
/// use futures::StreamExt;
/// use kube::{Api, runtime::{Controller, controller::Action, watcher}};
/// use windlass_runtime::Connection;
/// use windlass_steps::{Marks, Run, Stage, Steps};
///
/// # #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize)]
/// # #[kube(group = "example.com", version = "v1", kind = "App", namespaced, schema = "disabled")]
/// # #[kube(status = "windlass_api::steps::RunStatus")]
/// # struct AppSpec { steps: Vec<windlass_api::steps::Step> }
/// fn plan(app: &App) -> Run<'_> {
///     Run::new(app).stage(Stage::new("deploy", &app.spec.steps))
/// }
///
/// async fn reconcile(app: Arc<App>, steps: Arc<Steps<App>>) -> kube::Result<Action> {
///     steps.reconcile(&app).await
/// }
///
/// # async fn example(connection: Connection) -> Result<(), windlass_runtime::WatchError> {
/// let controller = Controller::new(Api::all(connection.client()), watcher::Config::default());
/// let marks = Marks::new("example.com", "app-controller");
/// let (controller, steps) = Steps::attach(controller, connection, marks, plan).await?;
/// let retry = |_, _: &_, _| Action::requeue(Duration::from_secs(5));
/// controller.run(reconcile, retry, Arc::new(steps)).count().await;
/// # Ok(()) }
/// ```
pub struct Steps<K: Cacheable> {
    driver: Arc<Driver<K>>,
    connection: Connection,
    _manager: JoinSet<Result<(), WatchError>>,
}

impl<K> Steps<K>
where
    K: Cacheable<DynamicType = ()> + Serialize,
    K: HasStatus<Status: HasProgress + Clone + Default + Serialize + Send + Sync>,
{
    /// Starts the watches, and returns `controller` set to wake up when something changes that a
    /// resource's steps made or wait for. With leader election, call it once this process leads.
    ///
    /// `plan` says what a resource is made of. It is also asked during the teardown, when all else may
    /// be gone, so it gets nothing but the resource. The finalizer is `teardown`, under the prefix of `marks`.
    ///
    /// # Errors
    /// If a kind that it watches can't be listed, as when a right or the CRD is missing.
    pub async fn attach(
        controller: Controller<K>,
        connection: Connection,
        marks: Marks,
        plan: impl Fn(&K) -> Run<'_> + Send + Sync + 'static,
    ) -> Result<(Controller<K>, Self), WatchError> {
        let mut manager = Manager::new(connection.clone(), &marks.field_manager);
        let finalizer = marks.teardown_annotation.clone();
        let driver = Arc::new(Driver {
            owners: Owners::new(&mut manager, marks, finalizer),
            plan: Box::new(plan),
            turns: Turns::default(),
        });
        let (wake, woken) = mpsc::unbounded();
        let background = driver.clone();
        manager.add_controller("teardown", driver.owners.queue(), move |key| {
            background.clone().wake_or_tear_down(key, wake.clone())
        });

        let (started, (alive, ended)) = (manager.started(), oneshot::channel::<()>());
        let mut running = JoinSet::new();
        running.spawn(async move {
            let _alive = alive;
            manager.run(pending()).await
        });
        tokio::select! {
            () = started => {}
            Some(outcome) = running.join_next() => {
                outcome.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
            }
        }
        // kube reports a wake-up for an object that it doesn't have as an error. Its own watch will bring it.
        let store = controller.store();
        let woken = woken.filter(move |owner| std::future::ready(store.get(owner).is_some()));
        let controller = controller
            .reconcile_on(woken)
            .graceful_shutdown_on(async { drop(ended.await) });
        let steps = Self {
            driver,
            connection,
            _manager: running,
        };
        Ok((controller, steps))
    }

    /// Takes the resource's steps as far as they go without waiting, and writes its status. Return
    /// the action from your reconciler. If that has written to the resource, pass what the write returned.
    ///
    /// Neither a failed step nor a conflict is an error: the first is in the status, and the second
    /// brings another reconcile.
    ///
    /// # Errors
    /// If the resource can't be patched, or is outside the namespaces of a confined connection.
    pub async fn reconcile(&self, resource: &K) -> kube::Result<Action> {
        let key = Key::of(resource);
        let namespaces = self.connection.namespaces();
        if (key.namespace.as_deref()).is_some_and(|own| !namespaces.contains(own)) {
            let why = format!("{key} is outside the namespaces that the connection is confined to");
            return Err(kube::Error::Service(why.into()));
        }
        // The caller's watch and ours can each lag. If our copy is older or has another spec, do nothing:
        // the watch that is behind will cause another reconcile.
        let is_the_same = |own: &K| {
            let [own, given] = [own.meta(), resource.meta()];
            let version = |meta: &ObjectMeta| meta.resource_version.as_ref()?.parse::<u64>().ok();
            (&own.uid, own.generation) == (&given.uid, given.generation)
                && version(own) >= version(given)
                && !is_terminating(resource)
        };
        let recheck = self.driver.pass(&key, is_the_same).await?;
        Ok(recheck.map_or_else(Action::await_change, Action::requeue))
    }
}

type Plan<K> = Box<dyn Fn(&K) -> Run<'_> + Send + Sync>;

struct Driver<K: Cacheable> {
    owners: Owners<K>,
    plan: Plan<K>,
    /// Keeps a teardown from starting while the caller's reconcile of the same owner still runs.
    turns: Turns<Key>,
}

impl<K> Driver<K>
where
    K: Cacheable<DynamicType = ()> + Serialize,
    K: HasStatus<Status: HasProgress + Clone + Default + Serialize + Send + Sync>,
{
    async fn wake_or_tear_down(
        self: Arc<Self>,
        key: Key,
        wake: mpsc::UnboundedSender<ObjectRef<K>>,
    ) -> kube::Result<Next> {
        match self.owners.cache().get(&key) {
            Some(owner) if !is_terminating(&*owner) => {
                // It fails only once the controller has ended.
                let _ = wake.unbounded_send(ObjectRef::from_obj(&*owner));
                Ok(Next::OnChange)
            }
            _ => self.pass(&key, is_terminating).await.map(Next::from),
        }
    }

    /// Drives the cached owner, which has our own writes, if it is `wanted`. Says when to look again.
    async fn pass(&self, key: &Key, wanted: impl Fn(&K) -> bool) -> kube::Result<Option<Duration>> {
        let _turn = self.turns.take(key.clone()).await;
        if (self.owners.cache().get(key)).is_some_and(|owner| !wanted(&owner)) {
            return Ok(None);
        }
        match self.drive(key).await {
            // The newer version wakes us when the watch brings it.
            Err(error) if error.is_conflict() => Ok(None),
            outcome => outcome,
        }
    }

    async fn drive(&self, key: &Key) -> kube::Result<Option<Duration>> {
        let Some(owner) = self.owners.hold(key).await? else {
            return Ok(None);
        };
        let stored = mem::take(owner.status().cloned().unwrap_or_default().progress_mut());
        let run = (self.plan)(&owner);
        let Some(outcome) = self.owners.drive(&owner, &run, &stored).await? else {
            return Ok(None);
        };
        let record = |status: &mut K::Status| status.progress_mut().clone_from(&outcome.progress);
        self.owners.store(&owner, &run, &outcome, record).await?;
        Ok(outcome.recheck_after)
    }
}
