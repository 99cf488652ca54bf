//! Performs the planner's actions on a cluster. It makes no decisions.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::api::{
    apps::v1::ControllerRevision, batch::v1::Job, core::v1::Pod, storage::v1::StorageClass,
};
use kube::{
    Api, Client,
    api::{DynamicObject, ObjectMeta},
    core::GroupVersionKind,
};
use parking_lot::Mutex;
use tokio::{sync::OnceCell, task::JoinSet};
use windlass_runtime::{Cache, Cacheable, Connection, ErrorExt, Index, Key};

use crate::{
    action::{Action, Actor, Answer, Reply, Request, Verb, Versions},
    failure::{Class, Failure},
    kinds::{Kinds, Watch, found},
    marks::Marks,
    run::Run,
    target::{Object, Target},
    waker::Waker,
    wire,
    workload::workloads_of,
};

/// The watches that an owner uses. A watch ends when no owner has it any more.
pub(crate) type Watches = Mutex<HashMap<GroupVersionKind, Arc<OnceCell<Watch>>>>;

/// The connection and the caches that all owners share.
pub(crate) struct Cluster {
    connection: Connection,
    marks: Marks,
    kinds: Kinds,
    pub(crate) waker: Waker,
    pods: OnDemand<Pod>,
    pods_by_workload: Index<Pod>,
    classes: OnDemand<StorageClass>,
    /// The watches of Jobs and witnesses, which the next owner is likely to need again.
    lasting: Watches,
}

/// A cache that is started when it is first needed, unless a manager has filled it.
struct OnDemand<K: Cacheable>(Cache<K>, OnceCell<JoinSet<()>>);

impl<K: Cacheable> OnDemand<K> {
    async fn filled(&self, kinds: &Kinds) -> Result<&Cache<K>, Failure> {
        if !self.0.is_synced() {
            self.1.get_or_try_init(|| kinds.start(&self.0)).await?;
        }
        Ok(&self.0)
    }
}

impl Cluster {
    pub(crate) fn new(
        connection: Connection,
        marks: Marks,
        pods: Cache<Pod>,
        classes: Cache<StorageClass>,
    ) -> Self {
        let waker = Waker::default();
        waker.follow_pods(&pods);
        Self {
            kinds: Kinds::new(connection.clone(), marks.clone(), waker.clone()),
            pods_by_workload: pods.index(|pod| {
                workloads_of(pod)
                    .map(|key| key.to_string())
                    .collect::<Vec<_>>()
            }),
            pods: OnDemand(pods, OnceCell::new()),
            classes: OnDemand(classes, OnceCell::new()),
            lasting: Mutex::default(),
            connection,
            marks,
            waker,
        }
    }
}

/// Acts for one run.
pub(crate) struct Performer<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) run: &'a Run<'a>,
    pub(crate) watches: &'a Watches,
    pub(crate) account: std::sync::OnceLock<Result<Client, Failure>>,
}

impl Performer<'_> {
    pub(crate) async fn perform(&self, action: Action) -> Answer {
        let Cluster { kinds, waker, .. } = self.cluster;
        match action {
            Action::Discover(gvk, versions) => {
                let served = match versions {
                    Versions::Exact => kinds.discover(&gvk).await,
                    Versions::Any => kinds.discover_any_version(&gvk).await,
                };
                Answer::Kind(gvk, versions, served.map(|served| served.map(Arc::new)))
            }
            Action::Look(target) => {
                let cached = self.look(&target).await;
                Answer::Cached(target, cached)
            }
            Action::LookAtPods(workload) => {
                waker.watch_pods(&self.run.owner, workload.clone());
                let filled = self.cluster.pods.filled(kinds).await;
                let pods = filled.map(|_| self.cluster.pods_by_workload.get(&workload.to_string()));
                Answer::Pods(workload, pods)
            }
            Action::LookAtStorageClass(name) => {
                let classes = self.cluster.classes.filled(kinds).await;
                let class = classes.map(|classes| classes.get(&Key::cluster(&name)));
                Answer::StorageClass(name, class)
            }
            Action::ConfirmOwner => Answer::OwnerIsCurrent(self.is_owner_current().await),
            Action::Send(request) => {
                let reply = self.send(&request).await;
                Answer::Reply(request, reply)
            }
        }
    }

    async fn look(&self, target: &Target) -> Result<Option<Object>, Failure> {
        let (kinds, gvk) = (&self.cluster.kinds, target.gvk());
        let slot = kinds.slot(&gvk);
        let watch = slot.get_or_try_init(|| kinds.start_watch(target)).await?;
        if target.is::<Job>() || target.is::<ControllerRevision>() {
            self.cluster
                .lasting
                .lock()
                .insert(gvk.clone(), slot.clone());
        }
        self.watches.lock().insert(gvk, slot.clone());
        Ok(watch.get(&target.key))
    }

    async fn is_owner_current(&self) -> Result<bool, Failure> {
        let (run, client) = (self.run, self.cluster.connection.client());
        let api: Api<DynamicObject> = match &run.owner.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &run.owner_resource),
            None => Api::all_with(client, &run.owner_resource),
        };
        let live = found(api.get_metadata(&run.owner.name).await)?;
        Ok(live.is_some_and(|live| live.metadata.resource_version == run.owner_version))
    }

    fn client(&self, actor: Actor) -> Result<Client, Failure> {
        let connection = &self.cluster.connection;
        let Some(identity) = self
            .run
            .identity
            .as_ref()
            .filter(|_| actor == Actor::Account)
        else {
            return Ok(connection.client());
        };
        let connect = || match connection.impersonating(identity) {
            Ok(connection) => Ok(connection.client()),
            Err(error) => Err(Failure::new(Class::Invalid, error.to_string())),
        };
        self.account.get_or_init(connect).clone()
    }

    async fn send(&self, request: &Request) -> Result<Option<Reply>, Failure> {
        let (client, marks) = (self.client(request.actor)?, &self.cluster.marks);
        let creates = matches!(
            request.verb,
            Verb::Apply | Verb::Create | Verb::DryRunCreate
        );
        let object = match wire::send(&client, request, &marks.field_manager).await {
            Ok(object) => object,
            Err(error) if error.is_not_found() && !creates => None,
            Err(error) => {
                if error.is_not_found() {
                    self.cluster.kinds.rediscover();
                }
                return Err(self.failure(request, error));
            }
        };
        if request.verb == Verb::DryRunCreate {
            return Ok(None);
        }
        if request.target.served.resource.kind == "CustomResourceDefinition" {
            self.cluster.kinds.rediscover();
        }
        let slot = self.watches.lock().get(&request.target.gvk()).cloned();
        let watch = slot.as_ref().and_then(|slot| slot.get());
        let Some(object) = object else {
            if let Some((watch, gone)) = watch.zip(request.precondition.clone()) {
                watch.record_gone(ObjectMeta {
                    name: Some(request.target.key.name.clone()),
                    namespace: request.target.key.namespace.clone(),
                    uid: gone.uid,
                    resource_version: gone.resource_version,
                    ..ObjectMeta::default()
                });
            }
            return Ok(None);
        };
        let cached = watch.map(|watch| watch.record(object.clone()));
        Ok(Reply::new(object, cached, marks))
    }

    fn failure(&self, request: &Request, error: kube::Error) -> Failure {
        if !request.has_secret {
            return error.into();
        }
        let who = match (&self.run.identity, request.actor) {
            (Some(identity), Actor::Account) => format!("User \"{identity}\""),
            _ => "the controller".into(),
        };
        let (verb, resource) = (request.verb.right(), &request.target.served.resource.plural);
        Failure::withholding(
            &error,
            &format!("{who} cannot {verb} resource \"{resource}\""),
        )
    }
}
