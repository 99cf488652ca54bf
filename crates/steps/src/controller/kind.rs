//! What each resource is made of.

use kube::{ResourceExt, core::object::HasStatus};
use serde::Serialize;
use serde_json::json;
use windlass_api::{
    paralus::{
        Namespace, NamespaceStatus, StageCondition, Task, TaskStatus, Tasklet, TaskletStatus,
    },
    steps::{Progress, Step, StepObject, StepRecord, StepStatus},
};
use windlass_conditions::{Staged, StandardStatus};
use windlass_runtime::{Cacheable, Identity};

use super::tasklet;
use crate::run::{Purpose, Run, Stage, TASKLET_STEP};

pub(super) const PRE_DELETE: &str = "preDelete";

pub(super) trait Kind:
    Cacheable<DynamicType = ()>
    + Serialize
    + Staged<Condition = StageCondition>
    + HasStatus<Status: Parts>
{
    /// One for each converge stage, in their order.
    fn stages(&self) -> Vec<Stage<'_>>;
    fn pre_delete(&self) -> Stage<'_>;
    fn account(&self) -> Option<&str>;
    fn is_suspended(&self) -> bool;

    /// Its revision, and what has run already.
    fn revision(&self) -> (Option<&String>, &[String]) {
        (None, &[])
    }

    fn stored(&self) -> Progress {
        self.status().cloned().unwrap_or_default().progress()
    }

    /// Without an account, its own or the default, it acts with the connection's rights.
    fn run(&self, default_account: Option<&str>) -> Run<'_> {
        let mut run = (self.stages().into_iter())
            .fold(Run::new(self), Run::stage)
            .pre_delete(self.pre_delete())
            .retry(tasklet::retry_request(self))
            .suspend(self.is_suspended());
        let (namespace, (revision, already_run)) =
            (self.namespace().unwrap_or_default(), self.revision());
        let account = self.account().or(default_account);
        run.identity = account.map(|name| Identity::service_account(&namespace, name));
        (run.revision, run.already_run) = (revision.cloned(), already_run);
        run
    }
}

/// The fields that the three statuses share.
pub(super) struct Common<'a> {
    record: &'a mut Option<StepRecord>,
    lists: Vec<(&'static str, &'a mut Vec<StepStatus>)>,
}

pub(super) trait Parts:
    StandardStatus<Condition = StageCondition> + Clone + Default + Serialize + Send + Sync
{
    fn common(&mut self) -> Common<'_>;

    /// Fills in the fields that only repeat a step's status.
    fn derive_references(&mut self) {}

    fn progress(mut self) -> Progress {
        let (common, mut progress) = (self.common(), Progress::default());
        progress.record = common.record.take().unwrap_or_default();
        let lists = common
            .lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty());
        progress
            .stages
            .extend(lists.map(|(name, list)| (name.to_owned(), std::mem::take(list))));
        progress
    }

    fn set_progress(&mut self, mut progress: Progress) {
        let common = self.common();
        for (name, list) in common.lists {
            *list = progress.stages.remove(name).unwrap_or_default();
        }
        let is_removing = common.record.insert(progress.record).removing;
        if !is_removing {
            self.derive_references();
        }
    }
}

macro_rules! parts {
    ($status:ty { $($name:literal => $list:ident),+ } $($reference:ident from $source:ident)?) => {
        impl Parts for $status {
            fn common(&mut self) -> Common<'_> {
                Common {
                    record: &mut self.record,
                    lists: vec![$(($name, &mut self.$list),)+ (PRE_DELETE, &mut self.pre_delete)],
                }
            }

            $(fn derive_references(&mut self) {
                self.$reference = self.$source.first().and_then(|step| step.object_ref.clone()).filter(|object| object.uid.is_some());
            })?
        }
    };
}

parts!(TaskletStatus { "init" => init, "install" => install, "postInstall" => post_install });
parts!(TaskStatus { "init" => init, "taskletCreate" => tasklet_create } tasklet_ref from tasklet_create);
parts!(NamespaceStatus { "init" => init, "namespaceCreate" => namespace_create, "postCreate" => post_create } namespace_ref from namespace_create);

macro_rules! common_spec {
    () => {
        fn pre_delete(&self) -> Stage<'_> {
            Stage::new(PRE_DELETE, &self.spec.pre_delete)
        }

        fn account(&self) -> Option<&str> {
            self.spec
                .service_account_name
                .as_deref()
                .filter(|name| !name.is_empty())
        }

        fn is_suspended(&self) -> bool {
            self.spec.suspend == Some(true)
        }
    };
}

impl Kind for Tasklet {
    common_spec!();

    fn revision(&self) -> (Option<&String>, &[String]) {
        (self.spec.revision.as_ref(), &self.spec.already_run)
    }

    fn stages(&self) -> Vec<Stage<'_>> {
        let spec = &self.spec;
        vec![
            Stage::new("init", &spec.init),
            Stage::new("install", &spec.install),
            Stage::new("postInstall", &spec.post_install),
        ]
    }
}

impl Kind for Task {
    common_spec!();

    fn stages(&self) -> Vec<Stage<'_>> {
        let step = tasklet::manifest(self)
            .map(|object| Step::builder(TASKLET_STEP).object(object).build());
        let create = Stage::new(tasklet::STAGE, step.into_iter().collect::<Vec<_>>());
        vec![
            Stage::new("init", &self.spec.init),
            Stage {
                purpose: Purpose::Tasklet,
                ..create
            },
        ]
    }
}

impl Kind for Namespace {
    common_spec!();

    fn stages(&self) -> Vec<Stage<'_>> {
        let template = self.spec.namespace_meta.clone().unwrap_or_default();
        let name = template
            .name
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| self.name_any());
        let metadata =
            json!({ "name": name, "labels": template.labels, "annotations": template.annotations });
        let object = StepObject::of(
            &json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata }),
        )
        .unwrap_or_default();
        let step = Step::builder("namespace")
            .object(object)
            .keep(self.spec.delete_namespace != Some(true))
            .build();
        vec![
            Stage::new("init", &self.spec.init),
            Stage {
                purpose: Purpose::Shared,
                ..Stage::new("namespaceCreate", vec![step])
            },
            Stage::new("postCreate", &self.spec.post_create).default_namespace(name),
        ]
    }
}
