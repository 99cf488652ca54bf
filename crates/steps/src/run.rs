use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
};

use kube::{Resource, ResourceExt, api::ApiResource};
use serde::Serialize;
use serde_json::json;
use windlass_api::steps::{Step, StepRecord};
use windlass_runtime::Identity;

use crate::{manifest, marks::Owner, size};

/// The name of the step that applies a Task's Tasklet.
pub(crate) const TASKLET_STEP: &str = "tasklet";

/// How hard a teardown tries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Teardown {
    /// Run the pre-delete stage to its end, then remove the objects. Stop at a failure.
    #[default]
    Full,
    /// Only remove the objects.
    SkipPreDelete,
    /// For an owner whose namespace is being deleted, which must not hang: skip what fails or
    /// drags on, and list it as orphaned.
    BestEffort,
    /// Leave everything in place.
    Orphan,
}

/// Steps that run in order, and whose statuses are stored together.
#[derive(Clone, Debug)]
#[must_use]
pub struct Stage<'a> {
    pub(crate) name: String,
    pub(crate) steps: Cow<'a, [Step]>,
    pub(crate) namespace: Option<String>,
    pub(crate) purpose: Purpose,
}

/// The bundled resources apply their Tasklet and their namespace as steps, with a few differences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Plain,
    /// A Task's Tasklet. It reports its own failures and timeouts, and in the Task's namespace it is
    /// made with the executor's rights.
    Tasklet,
    /// An object that may exist already, as long as it has no other owner.
    Shared,
}

impl<'a> Stage<'a> {
    /// A stage. Its name is the key of its statuses in the progress.
    pub fn new(name: impl Into<String>, steps: impl Into<Cow<'a, [Step]>>) -> Self {
        Self {
            name: name.into(),
            steps: steps.into(),
            namespace: None,
            purpose: Purpose::Plain,
        }
    }

    /// Objects and Jobs that name no namespace go here, and not into the owner's.
    pub fn default_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    pub(crate) fn namespace_for<'s>(&'s self, owner: &'s Owner) -> Option<&'s str> {
        self.namespace.as_deref().or(owner.namespace.as_deref())
    }
}

/// What to carry out, for whom, and with whose rights.
#[derive(Clone, Debug)]
#[must_use]
#[expect(clippy::struct_field_names, reason = "as the spec names it")]
pub struct Run<'a> {
    pub(crate) owner: Owner,
    pub(crate) owner_resource: ApiResource,
    pub(crate) owner_version: Option<String>,
    pub(crate) owner_bytes: usize,
    pub(crate) owner_annotations: Annotations,
    /// Whether the owner is being deleted with `--cascade=orphan`, and still shows it.
    pub(crate) is_orphaning: bool,
    /// The fingerprints of the Secrets that whoever reads the owner can see anyway.
    pub(crate) inline_secrets: HashSet<String>,
    generation: Option<i64>,
    retry: String,
    pub(crate) identity: Option<Identity>,
    pub(crate) stages: Vec<Stage<'a>>,
    pub(crate) pre_delete: Option<Stage<'a>>,
    pub(crate) is_suspended: bool,
    pub(crate) revision: Option<String>,
    pub(crate) already_run: &'a [String],
}

/// Its `Debug` leaves the values out, since kubectl keeps a copy of the whole spec in one.
#[derive(Clone)]
pub(crate) struct Annotations(pub(crate) BTreeMap<String, String>);

impl std::fmt::Debug for Annotations {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl<'a> Run<'a> {
    /// A run without stages. `owner` is your resource as you read it, with the stored progress.
    pub fn new<K: Resource<DynamicType = ()> + Serialize>(owner: &K) -> Self {
        let whole = json!(owner);
        Self {
            owner: Owner::of(owner),
            owner_annotations: Annotations(owner.annotations().clone()),
            is_orphaning: owner.finalizers().iter().any(|own| own == "orphan"),
            inline_secrets: manifest::secrets(&whole["spec"]).into_iter().collect(),
            owner_resource: ApiResource::erase::<K>(&()),
            owner_version: owner.meta().resource_version.clone(),
            owner_bytes: size::without_status(whole),
            generation: owner.meta().generation,
            retry: String::new(),
            identity: None,
            stages: Vec::new(),
            pre_delete: None,
            is_suspended: false,
            revision: None,
            already_run: &[],
        }
    }

    /// Adds a stage, which starts when those before it are complete.
    pub fn stage(mut self, stage: Stage<'a>) -> Self {
        self.stages.push(stage);
        self
    }

    /// Sets the stage that a teardown runs before it removes anything.
    pub fn pre_delete(mut self, stage: Stage<'a>) -> Self {
        self.pre_delete = Some(stage);
        self
    }

    /// Carries the steps out with this identity's rights, and not with the connection's.
    ///
    /// Always do so when users write the steps, or they get all of your controller's rights.
    pub fn acting_as(mut self, identity: Identity) -> Self {
        self.identity = Some(identity);
        self
    }

    /// Each new value retries the failed steps, as a new generation of the owner does.
    pub fn retry(mut self, request: impl Into<String>) -> Self {
        self.retry = request.into();
        self
    }

    /// While this is true, nothing is applied, started, restored or pruned. A teardown still runs.
    pub fn suspend(mut self, is_suspended: bool) -> Self {
        self.is_suspended = is_suspended;
        self
    }

    /// Names this version of the steps. Those with a `hook` run once for each value.
    pub fn revision(mut self, revision: impl Into<String>) -> Self {
        self.revision = Some(revision.into());
        self
    }

    /// The last revision whose hooks have run, as the record or the run says.
    pub(crate) fn revision_done<'s>(&'s self, record: &'s StepRecord) -> &'s str {
        let own = self
            .revision
            .as_ref()
            .filter(|own| self.already_run.contains(own));
        own.unwrap_or(&record.revision)
    }

    /// Those of all stages, and of the one that precedes a teardown.
    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        let stages = self.stages.iter().chain(&self.pre_delete);
        stages.flat_map(|stage| stage.steps.iter())
    }

    pub(crate) fn tasklet_stage(&self) -> Option<&Stage<'a>> {
        (self.stages.iter()).find(|stage| stage.purpose == Purpose::Tasklet)
    }

    pub(crate) fn attempt(&self) -> String {
        StepRecord::attempt_for(self.generation, &self.retry)
    }

    /// The attempt of an owner that is just created, as a restored one is.
    pub(crate) fn first_attempt(&self) -> String {
        StepRecord::attempt_for(Some(1), &self.retry)
    }
}
