//! One owner in the [`Model`], its reconciles, and shorthand for its steps.

use std::{collections::VecDeque, rc::Rc, time::Duration};

use k8s_openapi::{api::core::v1::ConfigMap, jiff::Timestamp};
use serde_json::{Value, from_value, json};
use windlass_api::steps::{Progress, Step};
use windlass_runtime::Namespaces;

use super::model::{Model, marks, refusal};
use crate::{
    action::{Answer, Verb},
    failure::Failure,
    memory::Memory,
    observed::Observed,
    outcome::{Outcome, Reason},
    plan::{Goal, Plan, Planner, Settings},
    run::{Run, Stage, Teardown},
};

/// What happens to one request for an object.
#[derive(Clone, Debug)]
pub(super) enum Fate {
    Served,
    Refused(Failure),
    /// It takes effect, and its reply is lost.
    Unanswered,
    /// It takes effect, and the controller dies.
    Crash,
}

pub(super) struct World {
    pub(super) cluster: Model,
    /// The fates of the next requests. All later ones are served.
    pub(super) fates: VecDeque<Fate>,
    /// The requests, in the groups that went out together.
    pub(super) requests: Vec<Vec<(Verb, String)>>,
    pub(super) stored: Progress,
    pub(super) pre_delete: Vec<Step>,
    pub(super) goal: Goal,
    pub(super) is_owner_current: bool,
    pub(super) is_suspended: bool,
    pub(super) revision: Option<String>,
    pub(super) already_run: Vec<String>,
    pub(super) settings: Settings,
    owner: Value,
    steps: Vec<Step>,
    retries: u32,
    pub(super) memory: Memory,
    now: Timestamp,
}

impl World {
    pub(super) fn new(steps: impl IntoIterator<Item = Value>) -> Self {
        let mut world = Self {
            cluster: Model::default(),
            fates: VecDeque::new(),
            requests: Vec::new(),
            stored: Progress::default(),
            pre_delete: Vec::new(),
            goal: Goal::Converge,
            is_owner_current: true,
            is_suspended: false,
            revision: None,
            already_run: Vec::new(),
            settings: Settings {
                marks: marks(),
                namespaces: Namespaces::default(),
                witness_namespace: None,
            },
            owner: json!({ "metadata": { "namespace": "shop", "name": "app", "uid": "owner", "generation": 0 } }),
            steps: Vec::new(),
            retries: 0,
            memory: Memory::default(),
            now: Timestamp::constant(1_800_000_000, 0),
        };
        world.change(steps);
        world
    }

    /// A new generation, with these steps.
    pub(super) fn change(&mut self, steps: impl IntoIterator<Item = Value>) -> &mut Self {
        self.steps = from_value(steps.into_iter().collect()).unwrap();
        let generation = &mut self.owner["metadata"]["generation"];
        *generation = (generation.as_i64().unwrap() + 1).into();
        self
    }

    pub(super) fn retry(&mut self) -> &mut Self {
        self.retries += 1;
        self
    }

    pub(super) fn annotate(&mut self, key: &str, value: &str) -> &mut Self {
        self.owner["metadata"]["annotations"][key] = value.into();
        self
    }

    pub(super) fn delete(&mut self, pre_delete: impl IntoIterator<Item = Value>) -> &mut Self {
        self.pre_delete = from_value(pre_delete.into_iter().collect()).unwrap();
        self.goal = Goal::TearDown(Teardown::Full);
        self
    }

    pub(super) fn wait(&mut self, seconds: u64) -> &mut Self {
        self.now += Duration::from_secs(seconds);
        self
    }

    pub(super) fn restart(&mut self) -> &mut Self {
        self.memory = Memory::default();
        self.cluster.deliver();
        self
    }

    /// Someone else's merge patch.
    pub(super) fn edit(&mut self, name: &str, patch: &Value) -> &mut Self {
        self.cluster.edit(name, patch);
        self
    }

    /// Stores the objects of these steps in the ConfigMap that a [`set`] of this name reads.
    pub(super) fn publish(&mut self, name: &str, steps: &[Value]) -> &mut Self {
        let text: String = steps
            .iter()
            .map(|step| step["object"].to_string())
            .collect();
        let source = format!("{name}-source");
        let holder = self.cluster.objects.get(&source).cloned();
        let holder = holder.unwrap_or_else(|| map(&source)["object"].take());
        self.cluster.put(with(holder, "data.all", text));
        self
    }

    /// The names of the objects that requests with this verb were for, since the last time.
    pub(super) fn sent(&mut self, verb: Verb) -> Vec<String> {
        let requests = std::mem::take(&mut self.requests).into_iter().flatten();
        requests
            .filter(|(own, _)| *own == verb)
            .map(|(_, name)| name)
            .collect()
    }

    /// The controller of a [`widget`] reports on it.
    pub(super) fn report(&mut self, name: &str, ready: &str) -> &mut Self {
        let conditions = json!([{ "type": "Ready", "status": ready, "message": "as reported" }]);
        self.edit(name, &json!({ "status": { "conditions": conditions } }))
    }

    /// Gives the Jobs that run the condition `Complete` or `Failed`.
    pub(super) fn end_jobs(&mut self, condition: &str) -> &mut Self {
        for name in self.cluster.names_of("Job") {
            if self.cluster.objects[&name]["status"].is_null() {
                let conditions = json!([{ "type": condition, "status": "True" }]);
                self.edit(&name, &json!({ "status": { "conditions": conditions } }));
            }
        }
        self
    }

    /// The images of the Jobs that were ever started.
    pub(super) fn runs(&self) -> Vec<&str> {
        let image = "/spec/template/spec/containers/0/image";
        let created = self.cluster.created.iter();
        created
            .filter_map(|object| object.pointer(image)?.as_str())
            .collect()
    }

    pub(super) fn maps(&self) -> Vec<String> {
        let mut names = self.cluster.names_of("ConfigMap");
        names.retain(|name| !name.ends_with("-source"));
        names
    }

    /// One call of the executor, whose progress isn't stored. `None` if the controller died.
    pub(super) fn call(&mut self) -> Option<Outcome> {
        self.now += Duration::from_millis(1);
        let (steps, pre_delete) = (self.steps.clone(), self.pre_delete.clone());
        let already_run = self.already_run.clone();
        let mut run = Run::new(&from_value::<ConfigMap>(self.owner.clone()).unwrap())
            .stage(Stage::new("install", steps))
            .pre_delete(Stage::new("preDelete", pre_delete))
            .suspend(self.is_suspended)
            .retry(self.retries.to_string());
        (run.revision, run.already_run) = (self.revision.clone(), &already_run);
        let (settings, mut observed) = (self.settings.clone(), Observed::default());
        let mut planner = Planner::new(&settings, &run, &self.stored, self.goal, self.now);
        for _ in 0..10_000 {
            let actions = match planner.next(&observed, &mut self.memory) {
                Plan::Perform(actions) => actions,
                Plan::Finish(outcome) => return Some(*outcome),
            };
            self.requests.push(Vec::new());
            for action in actions {
                let request = match self.cluster.look(action, self.is_owner_current) {
                    Ok(answer) => {
                        observed.absorb(answer);
                        continue;
                    }
                    Err(request) => request,
                };
                (self.requests.last_mut()?).push((request.verb, request.target.key.name.clone()));
                let reply = match self.fates.pop_front().unwrap_or(Fate::Served) {
                    Fate::Served => (self.cluster.serve(&request))
                        .map(|object| self.cluster.receive(&request, object)),
                    Fate::Refused(failure) => Err(failure),
                    Fate::Unanswered => self
                        .cluster
                        .serve(&request)
                        .map_or_else(Err, |_| Err(refusal(504, "Timeout"))),
                    Fate::Crash => {
                        let _ = self.cluster.serve(&request);
                        self.restart();
                        return None;
                    }
                };
                observed.absorb(Answer::Reply(request, reply));
            }
            self.requests.retain(|group| !group.is_empty());
        }
        unreachable!("the planner never finishes")
    }

    /// Reconciles until nothing changes any more, while no time passes and no Job ends.
    pub(super) fn settle(&mut self) -> Rc<Outcome> {
        for _ in 0..100 {
            self.cluster.collect();
            self.cluster.deliver();
            let before = (self.stored.clone(), self.cluster.objects.clone());
            let Some(outcome) = self.call() else { continue };
            self.stored = outcome.progress.clone();
            if before == (self.stored.clone(), self.cluster.objects.clone())
                && outcome.recheck_after != Some(Duration::ZERO)
            {
                return outcome.into();
            }
        }
        unreachable!("it never settles")
    }

    /// Settles, and checks the reason and a part of the message of `Ready`.
    #[track_caller]
    pub(super) fn says(&mut self, reason: Reason, text: &str) -> Rc<Outcome> {
        let outcome = self.settle();
        let message = outcome.summary().message;
        assert!(
            outcome.reason == reason && message.contains(text),
            "{:?}: {message}",
            outcome.reason
        );
        outcome
    }
}

/// `value` with the field at a path such as `object.spec.size` replaced.
pub(super) fn with(mut value: Value, path: &str, field: impl Into<Value>) -> Value {
    *path.split('.').fold(&mut value, |own, key| &mut own[key]) = field.into();
    value
}

pub(super) fn object(api_version: &str, kind: &str, name: &str) -> Value {
    let object = json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name }, "spec": { "size": 1 } });
    json!({ "name": name, "object": object })
}

/// It is ready once it exists.
pub(super) fn map(name: &str) -> Value {
    object("v1", "ConfigMap", name)
}

/// It is ready once it is [reported](World::report) so.
pub(super) fn widget(name: &str) -> Value {
    object("example.com/v1", "Widget", name)
}

/// Its objects are those that are [published](World::publish) under its name.
pub(super) fn set(name: &str) -> Value {
    json!({ "name": name, "manifestsFrom": [{ "configMapRef": { "name": format!("{name}-source") } }] })
}

pub(super) fn job(name: &str, image: &str) -> Value {
    let pod = json!({ "spec": { "containers": [{ "name": "main", "image": image }] } });
    json!({ "name": name, "jobTemplate": { "spec": { "template": pod } } })
}

pub(super) fn job_object(name: &str, image: &str) -> Value {
    let spec = job(name, image)["jobTemplate"]["spec"].take();
    with(object("batch/v1", "Job", name), "object.spec", spec)
}

/// The step, with a Job too.
pub(super) fn and_job(step: Value, image: &str) -> Value {
    with(step, "jobTemplate", job("", image)["jobTemplate"].take())
}
