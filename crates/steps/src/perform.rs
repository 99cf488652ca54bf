//! Performs the planner's actions on a cluster. It makes no decisions.

use std::sync::{Arc, OnceLock};

use futures::{StreamExt, stream};
use k8s_openapi::api::{apps::v1::ControllerRevision, batch::v1::Job};
use kube::{
    Api, Client,
    api::{DynamicObject, ObjectMeta},
};
use serde_json::Value;
use tokio::sync::OnceCell;
use windlass_runtime::{ErrorExt, api_in};

use crate::{
    action::{Action, Actor, Answer, Reply, Request, Verb, Version, Versions},
    cluster::{Cluster, Watches},
    failure::{Cause, Class, Failure},
    inquiry,
    kinds::found,
    lanes::{CONCURRENCY, Lanes},
    observed::Observed,
    run::Run,
    source::{Size, Source},
    target::{Object, Target},
    waker::Interest,
    wanted::SourceRef,
    wire,
};

/// Acts for one run.
pub(crate) struct Performer<'a> {
    cluster: &'a Cluster,
    run: &'a Run<'a>,
    watches: &'a Watches,
    /// Only a preview needs the objects that dry runs return, which take much memory.
    pub(crate) keeps_dry_runs: bool,
    lanes: Lanes<'a>,
    account: OnceLock<Result<Client, Failure>>,
    missing_account: OnceCell<Option<String>>,
}

impl<'a> Performer<'a> {
    pub(crate) fn new(cluster: &'a Cluster, run: &'a Run<'a>, watches: &'a Watches) -> Self {
        Self {
            cluster,
            run,
            watches,
            keeps_dry_runs: false,
            lanes: Lanes::new(&cluster.lanes),
            account: OnceLock::new(),
            missing_account: OnceCell::new(),
        }
    }

    pub(crate) async fn perform(&self, action: Action) -> Answer {
        let (cluster, owner) = (self.cluster, &self.run.owner);
        match action {
            Action::Discover(gvk, versions) => {
                let served = match versions {
                    Versions::Exact => cluster.kinds.discover(&gvk).await,
                    Versions::Any => cluster.kinds.discover_any_version(&gvk).await,
                };
                Answer::Kind(gvk, versions, served.map(|served| served.map(Arc::new)))
            }
            Action::Look(target) => {
                let cached = self.look(&target).await;
                Answer::Cached(target, cached)
            }
            Action::LookAtPods(workload) => {
                cluster.waker.note(owner, Interest::Pods(workload.clone()));
                let pods = cluster.pods(&workload).await;
                Answer::Pods(workload, pods)
            }
            Action::LookAtEvents(workload) => {
                cluster.waker.note(owner, Interest::Pods(workload.clone()));
                let events = cluster.events(&workload).await;
                Answer::Events(workload, events)
            }
            Action::LookAtStorageClass(name) => {
                let class = cluster.class(&name).await;
                Answer::StorageClass(name, class)
            }
            Action::Peek(target) => {
                let version = self.peek(&target).await;
                Answer::Peeked(target, version)
            }
            Action::Load(name, allowed) => {
                let source = Box::pin(self.load(&name, allowed)).await;
                Answer::Loaded(name, source)
            }
            Action::Survey(kind) => {
                let survey = Box::pin(inquiry::survey(&cluster.connection, &kind)).await;
                Answer::Survey(kind, survey.map(Arc::new))
            }
            Action::FindHeir(target) => {
                let heir = Box::pin(inquiry::heir(cluster, owner, &target)).await;
                Answer::Heir(target, heir)
            }
            Action::ConfirmOwner => Answer::OwnerIsCurrent(self.is_owner_current().await),
            Action::Send(request) => {
                let reply = self.send(&request).await;
                Answer::Reply(request, reply)
            }
        }
    }

    async fn look(&self, target: &Target) -> Result<Option<Object>, Failure> {
        let (kinds, key) = (&self.cluster.kinds, target.own_watch());
        let slot = kinds.slot(&key);
        let watch = slot
            .get_or_try_init(|| Box::pin(kinds.start_watch(target)))
            .await?;
        if target.is::<Job>() || target.is::<ControllerRevision>() {
            self.cluster
                .lasting
                .lock()
                .insert(key.clone(), slot.clone());
        }
        self.watches.lock().insert(key, slot.clone());
        Ok(watch.get(&target.key))
    }

    async fn peek(&self, target: &Target) -> Result<Option<Version>, Failure> {
        let (kinds, key) = (&self.cluster.kinds, target.any_watch());
        let interest = Interest::Object(target.served.resource.kind.clone(), target.key.clone());
        self.cluster.waker.note(&self.run.owner, interest);
        let slot = kinds.slot(&key);
        let watch = slot
            .get_or_try_init(|| Box::pin(kinds.start_peeking(target)))
            .await?;
        self.watches.lock().insert(key, slot.clone());
        Ok(watch.get(&target.key).map(|object| Version::of(&*object)))
    }

    /// Reads a whole object as the account.
    pub(crate) async fn get(&self, target: &Target) -> Result<Option<Object>, Failure> {
        let request = Request::new(target, Actor::Account, Verb::Get, Value::Null);
        Ok(self.send(&request).await?.map(|reply| reply.whole))
    }

    async fn load(&self, name: &SourceRef, allowed: Size) -> Result<Arc<Source>, Failure> {
        let holder = self.get(&name.target()).await?;
        let holder = holder.ok_or_else(|| Failure::new(Class::Refused, "it doesn't exist"))?;
        self.parse(holder, name, allowed).await
    }

    pub(crate) async fn parse(
        &self,
        holder: Object,
        name: &SourceRef,
        allowed: Size,
    ) -> Result<Arc<Source>, Failure> {
        let (namespace, marks) = (name.default_namespace.clone(), self.cluster.marks.clone());
        let parse = move || Source::parse(&holder, namespace.as_deref(), allowed, &marks);
        match tokio::task::spawn_blocking(parse).await {
            Ok(parsed) => parsed
                .map(Arc::new)
                .map_err(|why| Failure::new(Class::Invalid, why)),
            Err(_) => Err(Failure::new(Class::Transient, "reading it was cut short")),
        }
    }

    async fn is_owner_current(&self) -> Result<bool, Failure> {
        let (run, client) = (self.run, self.cluster.connection.client());
        let api: Api<DynamicObject> =
            api_in(client, run.owner.namespace.as_deref(), &run.owner_resource);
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
        let creates =
            matches!(request.verb, Verb::Apply | Verb::Create) || request.verb.is_dry_run();
        let sending = || Box::pin(wire::send(&client, request, &marks.field_manager));
        let object = match self.lanes.run(sending).await {
            Ok(object) => object,
            Err(error) if error.is_not_found() && !creates => None,
            Err(error) => {
                if error.is_not_found() {
                    self.cluster.kinds.rediscover();
                }
                let failure = self.failure(request, error);
                return Err(Box::pin(self.blame_account(request, failure)).await);
            }
        };
        if request.verb.is_dry_run() {
            let object = object.filter(|_| self.keeps_dry_runs);
            return Ok(object.and_then(|object| Reply::new(object, None, marks)));
        }
        if request.target.served.resource.kind == "CustomResourceDefinition"
            && request.verb != Verb::Get
        {
            self.cluster.kinds.rediscover();
        }
        let slot = self
            .watches
            .lock()
            .get(&request.target.own_watch())
            .cloned();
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

    /// The server refuses an account that doesn't exist as it does one without rights.
    async fn blame_account(&self, request: &Request, failure: Failure) -> Failure {
        let is_refused = (failure.cause, request.actor) == (Cause::Forbidden, Actor::Account);
        let Some(identity) = self.run.identity.as_ref().filter(|_| is_refused) else {
            return failure;
        };
        let inquire = || inquiry::missing_account(&self.cluster.connection, identity);
        match self.missing_account.get_or_init(inquire).await.clone() {
            Some(message) => Failure { message, ..failure },
            None => failure,
        }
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

/// Performs the actions side by side, and records each answer.
pub(crate) async fn perform_all<F: Future<Output = Answer>>(
    actions: Vec<Action>,
    observed: &mut Observed,
    perform: impl FnMut(Action) -> F,
) {
    let mut answers = stream::iter(actions)
        .map(perform)
        .buffer_unordered(CONCURRENCY);
    while let Some(answer) = answers.next().await {
        observed.absorb(answer);
    }
}
