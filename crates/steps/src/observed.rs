//! What one call of the executor has learnt of the cluster. No I/O.
//!
//! Each question gives the answer if it is known, and otherwise the action that finds it out.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::api::{
    core::v1::{Event, Pod},
    storage::v1::StorageClass,
};
use kube::core::GroupVersionKind;
use serde_json::Value;
use windlass_runtime::Key;

use crate::{
    action::{Action, Actor, Answer, Reply, Request, Survey, Verb, Version, Versions},
    failure::{Cause, Class, Failure},
    marks::Owner,
    source::{Size, Source},
    target::{Object, Served, Target, WatchKey},
    wanted::SourceRef,
};

/// How often one call sends the same verb for an object that keeps changing.
const MAX_SENDS: u8 = 3;

/// The actions that must be performed before a decision can be made.
#[derive(Debug)]
pub(crate) struct Pending(pub(crate) Vec<Action>);

/// Why a decision has no value.
#[derive(Debug)]
pub(crate) enum Stop {
    Pending(Pending),
    Failed(Failure),
}

pub(crate) type Decided<T> = Result<T, Stop>;

/// Separates the failure, which the caller is to handle, from the actions, which it passes on.
pub(crate) fn catch<T>(decided: Decided<T>) -> Result<Result<T, Failure>, Pending> {
    match decided {
        Ok(value) => Ok(Ok(value)),
        Err(Stop::Failed(failure)) => Ok(Err(failure)),
        Err(Stop::Pending(pending)) => Err(pending),
    }
}

impl From<Pending> for Stop {
    fn from(pending: Pending) -> Self {
        Self::Pending(pending)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

type Answers<K, V> = HashMap<K, Result<V, Failure>>;

#[derive(Default)]
pub(crate) struct Observed {
    kinds: Answers<(GroupVersionKind, Versions), Option<Arc<Served>>>,
    objects: HashMap<Target, Known>,
    pods: Answers<Key, Vec<Arc<Pod>>>,
    storage_classes: Answers<String, Option<Arc<StorageClass>>>,
    events: Answers<Key, Vec<Arc<Event>>>,
    peeked: Answers<Target, Option<Version>>,
    sources: Answers<SourceRef, Arc<Source>>,
    surveys: Answers<Arc<Served>, Arc<Survey>>,
    heirs: Answers<Target, Option<Owner>>,
    owner_is_current: Option<Result<bool, Failure>>,
}

/// What is known of one object.
#[derive(Default)]
pub(crate) struct Known {
    /// As the watch has it, with the replies since.
    cached: Option<Result<Option<Object>, Failure>>,
    /// As the watch had it before any request.
    pub(crate) at_first: Option<Object>,
    /// As the watch has it after our apply.
    pub(crate) applied: Option<Object>,
    /// As an apply would leave it, if the performer keeps the replies to dry runs.
    pub(crate) tried: Option<Object>,
    /// The last reply, and who got it.
    live: Option<(Actor, Option<Object>)>,
    /// Whether a precondition has shown the watch to be behind.
    is_outdated: bool,
    sent: HashMap<Verb, Sent>,
}

/// The last request with one verb.
struct Sent {
    actor: Actor,
    precondition: Option<Version>,
    result: Result<(), Failure>,
    count: u8,
}

fn known<T: Clone>(
    answer: Option<&Result<T, Failure>>,
    ask: impl FnOnce() -> Action,
) -> Decided<T> {
    Ok(answer.ok_or_else(|| Pending(vec![ask()]))?.clone()?)
}

impl Observed {
    pub(crate) fn absorb(&mut self, answer: Answer) {
        match answer {
            Answer::Kind(gvk, versions, served) => drop(self.kinds.insert((gvk, versions), served)),
            Answer::Pods(key, pods) => drop(self.pods.insert(key, pods)),
            Answer::StorageClass(name, class) => drop(self.storage_classes.insert(name, class)),
            Answer::Events(key, events) => drop(self.events.insert(key, events)),
            Answer::Peeked(target, version) => drop(self.peeked.insert(target, version)),
            Answer::Loaded(name, source) => drop(self.sources.insert(name, source)),
            Answer::Survey(kind, survey) => drop(self.surveys.insert(kind, survey)),
            Answer::Heir(target, heir) => drop(self.heirs.insert(target, heir)),
            Answer::OwnerIsCurrent(is_current) => self.owner_is_current = Some(is_current),
            Answer::Cached(target, cached) => {
                let known = self.objects.entry(target).or_default();
                known.at_first = cached.clone().ok().flatten();
                known.cached = Some(cached);
            }
            Answer::Reply(request, reply) => {
                let known = self.objects.entry(request.target.clone()).or_default();
                known.absorb(*request, reply);
            }
        }
    }

    /// `None` if the cluster doesn't serve the kind.
    pub(crate) fn kind(
        &self,
        gvk: &GroupVersionKind,
        versions: Versions,
    ) -> Decided<Option<Arc<Served>>> {
        let answer = self.kinds.get(&(gvk.clone(), versions));
        known(answer, || Action::Discover(gvk.clone(), versions))
    }

    /// The pods of the workloads with this key, whatever their kind and UID.
    pub(crate) fn pods(&self, workload: Key) -> Decided<Vec<Arc<Pod>>> {
        known(self.pods.get(&workload), || Action::LookAtPods(workload))
    }

    pub(crate) fn storage_class(&self, name: &str) -> Decided<Option<Arc<StorageClass>>> {
        let answer = self.storage_classes.get(name);
        known(answer, || Action::LookAtStorageClass(name.into()))
    }

    pub(crate) fn events(&self, workload: Key) -> Decided<Vec<Arc<Event>>> {
        known(self.events.get(&workload), || {
            Action::LookAtEvents(workload)
        })
    }

    /// Only tells when to read the object again: the account may have no right to know of it.
    pub(crate) fn peek(&self, target: &Target) -> Decided<Option<Version>> {
        known(self.peeked.get(target), || Action::Peek(target.clone()))
    }

    pub(crate) fn source(&self, name: &SourceRef, allowed: Size) -> Decided<Arc<Source>> {
        known(self.sources.get(name), || {
            Action::Load(name.clone(), allowed)
        })
    }

    pub(crate) fn survey(&self, kind: &Arc<Served>) -> Decided<Arc<Survey>> {
        known(self.surveys.get(kind), || Action::Survey(kind.clone()))
    }

    pub(crate) fn heir(&self, target: &Target) -> Decided<Option<Owner>> {
        known(self.heirs.get(target), || Action::FindHeir(target.clone()))
    }

    /// Fails unless the server has the owner exactly as the run does. On an old view, a Job that has
    /// run and gone would look as if it never started.
    pub(crate) fn confirm_owner(&self) -> Decided<()> {
        if known(self.owner_is_current.as_ref(), || Action::ConfirmOwner)? {
            return Ok(());
        }
        Err(Failure::new(Class::Transient, "its owner has changed meanwhile").into())
    }

    pub(crate) fn of(&self, target: &Target) -> Option<&Known> {
        self.objects.get(target)
    }

    /// The object if it has our label, or only its metadata if nothing else bears on its readiness.
    pub(crate) fn cached(&self, target: &Target) -> Decided<Option<Object>> {
        let answer = self.of(target).and_then(|known| known.cached.as_ref());
        known(answer, || Action::Look(target.clone()))
    }

    /// The whole object, as the server last returned it.
    pub(crate) fn live(&self, target: &Target, actor: Actor) -> Decided<Option<Object>> {
        let reply = || self.of(target).and_then(|known| known.reply_for(actor));
        if let Some(live) = reply() {
            return Ok(live.clone());
        }
        self.send(Request::new(target, actor, Verb::Get, Value::Null))?;
        Err(keeps_changing(target).into())
    }

    /// Whether [`live`](Self::live) knows better than [`cached`](Self::cached), or must be asked.
    pub(crate) fn has_newer(&self, target: &Target, actor: Actor) -> bool {
        self.of(target)
            .is_some_and(|known| known.is_outdated || known.reply_for(actor).is_some())
    }

    /// The result of the request. Once it has succeeded, the other questions show its effect.
    pub(crate) fn send(&self, request: Request) -> Decided<()> {
        let sent = (self.of(&request.target)).and_then(|known| known.sent.get(&request.verb));
        match sent {
            Some(sent)
                if (sent.actor, &sent.precondition) == (request.actor, &request.precondition) =>
            {
                Ok(sent.result.clone()?)
            }
            _ => self.send_again(request),
        }
    }

    /// The object that the request created, or the one that had its name: check whose it is.
    pub(crate) fn create_or_read(&self, request: Request) -> Decided<Object> {
        let target = request.target.clone();
        match catch(self.send(request))? {
            Err(failure) if failure.cause != Cause::Exists => Err(failure.into()),
            _ => {
                Ok((self.live(&target, Actor::Controller)?)
                    .ok_or_else(|| keeps_changing(&target))?)
            }
        }
    }

    /// The result of a dry run of a creation, to which "already exists" is a yes.
    pub(crate) fn try_creation(&self, request: Request) -> Decided<()> {
        match catch(self.send(request))? {
            Err(failure) if failure.cause != Cause::Exists => Err(failure.into()),
            _ => Ok(()),
        }
    }

    /// Asks for the request even if it has been sent.
    pub(crate) fn send_again(&self, request: Request) -> Decided<()> {
        if self.count(&request.target, request.verb) >= MAX_SENDS {
            return Err(keeps_changing(&request.target).into());
        }
        Err(Pending(vec![Action::Send(request.into())]).into())
    }

    /// How often that verb has been sent for the object.
    pub(crate) fn count(&self, target: &Target, verb: Verb) -> u8 {
        let sent = self.of(target).and_then(|known| known.sent.get(&verb));
        sent.map_or(0, |sent| sent.count)
    }

    /// The watches that were used.
    pub(crate) fn watches(&self) -> impl Iterator<Item = WatchKey> {
        let looked_at = self
            .objects
            .iter()
            .filter(|(_, known)| known.cached.is_some());
        let own = looked_at.map(|(target, _)| target.own_watch());
        own.chain(self.peeked.keys().map(Target::any_watch))
    }
}

pub(crate) fn keeps_changing(target: &Target) -> Failure {
    Failure::new(Class::Transient, format!("{target} keeps changing"))
}

impl Known {
    /// What the controller has read is kept from the account, which may lack the right to read it.
    fn reply_for(&self, actor: Actor) -> Option<&Option<Object>> {
        let (reader, live) = self.live.as_ref()?;
        (actor == Actor::Controller || actor == *reader).then_some(live)
    }

    fn absorb(&mut self, request: Request, reply: Result<Option<Reply>, Failure>) {
        let (verb, actor) = (request.verb, request.actor);
        let result = match reply {
            reply if verb == Verb::DryRunCreate => reply.map(drop),
            Ok(reply) if verb == Verb::DryRunApply => {
                self.tried = reply.map(|reply| reply.whole);
                Ok(())
            }
            Ok(reply) => {
                let (whole, cached) = reply.map(|reply| (reply.whole, reply.cached)).unzip();
                let cached = cached.flatten();
                if verb == Verb::Apply {
                    self.applied = cached.clone().or_else(|| whole.clone());
                }
                self.live = Some((actor, whole));
                if let Some(Ok(known)) = &mut self.cached {
                    *known = cached;
                }
                Ok(())
            }
            Err(failure) => {
                if matches!(failure.cause, Cause::Outdated | Cause::Exists) {
                    (self.live, self.is_outdated) = (None, true);
                    self.sent.remove(&Verb::Get);
                }
                Err(failure)
            }
        };
        let count = self.sent.get(&verb).map_or(0, |sent| sent.count) + 1;
        let sent = Sent {
            actor,
            precondition: request.precondition,
            result,
            count,
        };
        self.sent.insert(verb, sent);
    }
}
