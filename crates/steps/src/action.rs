//! What the planner asks for, and what the performer answers. No I/O.

use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{Event, Pod},
    storage::v1::StorageClass,
};
use kube::{
    Resource, ResourceExt,
    api::{DynamicObject, PropagationPolicy},
    core::GroupVersionKind,
};
use serde_json::Value;
use windlass_health::meta::is_finalized;
use windlass_runtime::Key;

use crate::{
    failure::Failure,
    marks::{Marks, Owner},
    source::{Size, Source},
    target::{Object, Served, Target},
    wanted::SourceRef,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    /// Finds a kind by discovery.
    Discover(GroupVersionKind, Versions),
    /// Looks an object up in the watch of its kind, which has only objects with our label.
    Look(Target),
    /// Looks up the pods of the workloads with this key, and wakes the owner when one changes.
    LookAtPods(Key),
    /// Looks up the Events that say why the workloads with this key can't create pods.
    LookAtEvents(Key),
    LookAtStorageClass(String),
    /// Looks up the version of an object that needn't be ours, and wakes the owner when it changes.
    Peek(Target),
    /// Reads manifests as the account, up to that size.
    Load(SourceRef, Size),
    /// Reads a custom kind's definition and some of its objects.
    Survey(Arc<Served>),
    /// Finds another owner that has a step to adopt the object, and the right to.
    FindHeir(Target),
    /// Reads the owner, to learn whether the run was made from its latest version.
    ConfirmOwner,
    Send(Box<Request>),
}

/// Which versions of a kind will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Versions {
    Exact,
    /// An object outlives the version that it was made in.
    Any,
}

/// One request for one object.
#[derive(Clone, PartialEq)]
pub(crate) struct Request {
    pub(crate) target: Target,
    pub(crate) actor: Actor,
    pub(crate) verb: Verb,
    /// The manifest or the merge patch.
    pub(crate) body: Value,
    /// The version of the object that the request is for. `None` if it expects no object.
    pub(crate) precondition: Option<Version>,
    pub(crate) has_secret: bool,
}

/// Whose rights a request has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Actor {
    /// The run's identity.
    Account,
    /// The executor's own connection.
    Controller,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Verb {
    Get,
    Apply,
    DryRunApply,
    Create,
    DryRunCreate,
    Patch,
    Delete(Propagation),
}

/// What a deletion does with the object's dependents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Propagation {
    Foreground,
    Background,
    Orphan,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Version {
    pub(crate) uid: Option<String>,
    pub(crate) resource_version: Option<String>,
}

/// An [`Action`] with its result.
pub(crate) enum Answer {
    Kind(
        GroupVersionKind,
        Versions,
        Result<Option<Arc<Served>>, Failure>,
    ),
    Cached(Target, Result<Option<Object>, Failure>),
    Pods(Key, Result<Vec<Arc<Pod>>, Failure>),
    StorageClass(String, Result<Option<Arc<StorageClass>>, Failure>),
    Events(Key, Result<Vec<Arc<Event>>, Failure>),
    Peeked(Target, Result<Option<Version>, Failure>),
    Loaded(SourceRef, Result<Arc<Source>, Failure>),
    Survey(Arc<Served>, Result<Arc<Survey>, Failure>),
    Heir(Target, Result<Option<Owner>, Failure>),
    OwnerIsCurrent(Result<bool, Failure>),
    /// `None` says that the object doesn't exist, or no longer does.
    Reply(Box<Request>, Result<Option<Reply>, Failure>),
}

pub(crate) struct Survey {
    /// `None` if it can't be read, or the kind has none.
    pub(crate) definition: Option<DynamicObject>,
    pub(crate) objects: Vec<DynamicObject>,
}

/// An object that the server returned.
pub(crate) struct Reply {
    pub(crate) whole: Object,
    /// As the watch of its kind has it from now on. `None` if it lacks our label.
    pub(crate) cached: Option<Object>,
}

impl Reply {
    /// `None` if the request removed the last finalizer: that deletes the object, and still returns it.
    pub(crate) fn new(whole: DynamicObject, cached: Option<Object>, marks: &Marks) -> Option<Self> {
        (!is_finalized(&whole)).then(|| Self {
            cached: cached.filter(|_| whole.labels().contains_key(&marks.owner_label)),
            whole: Arc::new(whole),
        })
    }
}

impl Version {
    pub(crate) fn of(object: &impl Resource) -> Self {
        Self {
            uid: object.uid(),
            resource_version: object.resource_version(),
        }
    }
}

impl Verb {
    pub(crate) fn is_dry_run(self) -> bool {
        matches!(self, Self::DryRunApply | Self::DryRunCreate)
    }

    /// The verb in RBAC's terms.
    pub(crate) fn right(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::Apply | Self::DryRunApply | Self::Patch => "patch",
            Self::Create | Self::DryRunCreate => "create",
            Self::Delete(_) => "delete",
        }
    }
}

impl Request {
    /// A request that expects no particular object.
    pub(crate) fn new(target: &Target, actor: Actor, verb: Verb, body: Value) -> Self {
        Self {
            target: target.clone(),
            actor,
            verb,
            body,
            precondition: None,
            has_secret: false,
        }
    }

    /// Makes it hold only for this version of the object.
    pub(crate) fn on(mut self, object: &impl Resource) -> Self {
        self.precondition = Some(Version::of(object));
        self
    }

    pub(crate) fn with_secret(mut self, has_secret: bool) -> Self {
        self.has_secret = has_secret;
        self
    }
}

/// Leaves the body out, since it may be a Secret's.
impl std::fmt::Debug for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} {} as {:?}", self.verb, self.target, self.actor)
    }
}

impl From<Propagation> for PropagationPolicy {
    fn from(propagation: Propagation) -> Self {
        match propagation {
            Propagation::Foreground => Self::Foreground,
            Propagation::Background => Self::Background,
            Propagation::Orphan => Self::Orphan,
        }
    }
}

impl Action {
    /// Whether it is about no one object, so that several steps may ask for it at once.
    pub(crate) fn is_shared(&self) -> bool {
        matches!(
            self,
            Self::Discover(..) | Self::Survey(_) | Self::ConfirmOwner
        )
    }
}
