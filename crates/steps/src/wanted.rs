//! Steps, checked and with their defaults and fingerprints worked out. No I/O.

use std::{ops::Deref, sync::Arc};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::GroupVersionKind;
use windlass_api::JobTemplate;
use windlass_manifests::Tier;
use windlass_runtime::Key;

use crate::{
    content::Content, criterion::Criteria, failure::Failure, path::FieldPath, run::Purpose,
    target::Target,
};

pub(crate) struct WantedStage<'a> {
    pub(crate) name: &'a str,
    /// A set is followed by one step for each of its Jobs, whose runs need statuses of their own.
    pub(crate) steps: Vec<WantedStep<'a>>,
}

pub(crate) struct WantedStep<'a> {
    pub(crate) name: String,
    /// Tells the step from all others of the run.
    pub(crate) id: String,
    pub(crate) subject: Subject,
    pub(crate) job: Option<WantedJob<'a>>,
    pub(crate) timeout_seconds: Option<u32>,
    pub(crate) is_awaited: bool,
    pub(crate) may_fail: bool,
    pub(crate) timing: Timing,
    /// The IDs of the steps whose changes restart its pods.
    pub(crate) restart_on: Vec<String>,
    /// Whether a `restartOn` names it.
    pub(crate) is_trigger: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timing {
    Always,
    /// A hook that runs for this revision.
    Due,
    /// A hook that doesn't. Its objects are left as they are.
    Dormant,
}

/// What a step does before its Job.
pub(crate) enum Subject {
    Nothing,
    Object(WantedObject),
    Set(WantedSet),
    Awaited(Awaited),
}

#[derive(Clone)]
pub(crate) struct WantedObject {
    pub(crate) content: Arc<Content>,
    /// A fingerprint that covers a Secret's values, for the status. It is set only if a Job depends on
    /// the Secret, and the owner's spec shows those values anyway.
    pub(crate) secret_hash: String,
    pub(crate) criteria: Arc<Criteria>,
    pub(crate) ignored: Arc<[FieldPath]>,
    pub(crate) purpose: Purpose,
    pub(crate) policy: Policy,
    pub(crate) tier: Tier,
    pub(crate) restart: Restart,
}

#[derive(Clone, Copy)]
pub(crate) struct Policy {
    pub(crate) adopt: bool,
    pub(crate) recreate: bool,
    pub(crate) keep: bool,
}

/// The annotation of a workload's pods whose change restarts them.
#[derive(Clone)]
pub(crate) enum Restart {
    Never,
    /// It keeps its value, until the steps of `restartOn` have applied their objects.
    Unknown,
    On(String),
}

/// The objects of `manifestsFrom`.
pub(crate) struct WantedSet {
    /// In the order of their tiers and kinds, without the Jobs.
    pub(crate) members: Vec<WantedObject>,
    /// How many steps for its Jobs follow.
    pub(crate) jobs: usize,
    /// Of all its objects, without the values of Secrets.
    pub(crate) hash: String,
    pub(crate) sources: Vec<SourceRef>,
    /// Why its objects aren't known.
    pub(crate) failure: Option<Failure>,
}

/// Names a Secret or ConfigMap with manifests.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SourceRef {
    pub(crate) is_secret: bool,
    pub(crate) key: Key,
    /// Of its objects.
    pub(crate) default_namespace: Option<String>,
}

/// The object of `waitFor`.
pub(crate) struct Awaited {
    pub(crate) gvk: GroupVersionKind,
    pub(crate) key: Key,
    pub(crate) criteria: Arc<Criteria>,
    pub(crate) hash: String,
}

#[derive(Clone)]
pub(crate) struct WantedJob<'a> {
    pub(crate) template: &'a JobTemplate,
    pub(crate) namespace: String,
    pub(crate) hash: String,
}

impl SourceRef {
    pub(crate) fn target(&self) -> Target {
        if self.is_secret {
            Target::built_in::<Secret>(self.key.clone())
        } else {
            Target::built_in::<ConfigMap>(self.key.clone())
        }
    }
}

impl Subject {
    /// What the status has as `objectSpecHash`, once all is applied.
    pub(crate) fn hash(&self) -> Option<&str> {
        match self {
            Self::Nothing => None,
            Self::Object(object) => Some(&object.public_hash),
            Self::Set(set) => Some(&set.hash),
            Self::Awaited(awaited) => Some(&awaited.hash),
        }
    }
}

impl WantedStep<'_> {
    pub(crate) fn object(&self) -> Option<&WantedObject> {
        match &self.subject {
            Subject::Object(object) => Some(object),
            _ => None,
        }
    }

    pub(crate) fn set(&self) -> Option<&WantedSet> {
        match &self.subject {
            Subject::Set(set) => Some(set),
            _ => None,
        }
    }

    /// Its one object, or the members of its set.
    pub(crate) fn objects(&self) -> &[WantedObject] {
        match &self.subject {
            Subject::Object(object) => std::slice::from_ref(object),
            Subject::Set(set) => &set.members,
            Subject::Nothing | Subject::Awaited(_) => &[],
        }
    }
}

impl WantedObject {
    /// Objects with the same key are one group of an inventory.
    pub(crate) fn group_key(&self) -> impl Ord {
        let gvk = &self.content.gvk;
        let kind = (&gvk.group, &gvk.kind, &gvk.version);
        (self.tier, kind, &self.content.namespace, self.policy.keep)
    }
}

impl Deref for WantedObject {
    type Target = Content;

    fn deref(&self) -> &Content {
        &self.content
    }
}
