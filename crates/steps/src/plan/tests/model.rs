//! What the planner relies on in an API server: versions, preconditions, finalizers, managed fields
//! and a watch that lags.

use std::{collections::BTreeMap, sync::Arc};

use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject},
};
use serde_json::{Value, from_value, json};

use crate::{
    action::{Action, Answer, Propagation, Reply, Request, Survey, Verb, Version},
    cached::note_fields,
    failure::{Class, Failure},
    marks::Marks,
    source::Source,
    target::{Object, Served, Target},
};

const FOREGROUND: &str = "foregroundDeletion";

pub(super) fn marks() -> Marks {
    Marks::new("example.com", "us")
}

/// A refusal with that code and reason. A 422 is about a field.
pub(super) fn refusal(code: u16, reason: &str) -> Failure {
    let causes = [json!({ "reason": "FieldValueInvalid", "field": "spec" })];
    let status = json!({ "code": code, "reason": reason, "message": format!("refused with {code}"), "details": { "causes": causes } });
    kube::Error::Api(from_value(status).unwrap()).into()
}

/// All objects are in one namespace, and their names are unique across kinds.
#[derive(Default)]
pub(super) struct Model {
    pub(super) objects: BTreeMap<String, Value>,
    /// What the watches have delivered, with the replies to our own requests.
    watched: BTreeMap<String, Value>,
    version: u64,
    /// Every object that a request created, and every one that a request deleted.
    pub(super) created: Vec<Value>,
    pub(super) deleted: Vec<String>,
}

impl Model {
    /// Lets the watches catch up.
    pub(super) fn deliver(&mut self) {
        self.watched.clone_from(&self.objects);
    }

    /// Stores a new version of an object, or removes it if nothing holds it any more.
    pub(super) fn put(&mut self, mut object: Value) -> Value {
        self.version += 1;
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = self.version.to_string().into();
        if metadata["uid"].is_null() {
            metadata["uid"] = format!("uid-{}", self.version).into();
        }
        let name = metadata["name"].as_str().unwrap().to_owned();
        if metadata["deletionTimestamp"].is_string() && finalizers(&object).is_empty() {
            self.objects.remove(&name);
        } else {
            self.objects.insert(name, object.clone());
        }
        object
    }

    /// Someone else's merge patch. An edit of the spec takes it out of our managed fields.
    pub(super) fn edit(&mut self, name: &str, patch: &Value) {
        if let Some(mut object) = self.objects.get(name).cloned() {
            json_patch::merge(&mut object, patch);
            if let Some(ours) = object.pointer_mut("/metadata/managedFields/0/fieldsV1")
                && !patch["spec"].is_null()
            {
                *ours = json!({});
            }
            self.put(object);
        }
    }

    pub(super) fn delete(&mut self, name: &str) {
        let metadata =
            json!({ "deletionTimestamp": "2030-01-01T00:00:00Z", "deletionGracePeriodSeconds": 0 });
        self.edit(name, &json!({ "metadata": metadata }));
    }

    /// The garbage collector ends the foreground deletions.
    pub(super) fn collect(&mut self) {
        for (name, object) in self.objects.clone() {
            let mut left = finalizers(&object);
            if left.extract_if(.., |own| own == FOREGROUND).count() > 0 {
                self.edit(&name, &json!({ "metadata": { "finalizers": left } }));
            }
        }
    }

    pub(super) fn names_of(&self, kind: &str) -> Vec<String> {
        let of_kind = self
            .objects
            .iter()
            .filter(|(_, object)| object["kind"] == kind);
        of_kind.map(|(name, _)| name.clone()).collect()
    }

    /// The answer to anything but a request for an object.
    pub(super) fn look(
        &self,
        action: Action,
        is_owner_current: bool,
    ) -> Result<Answer, Box<Request>> {
        Ok(match action {
            Action::Discover(gvk, versions) => {
                let served = Served {
                    resource: ApiResource::from_gvk(&gvk),
                    is_namespaced: true,
                    is_watchable: gvk.kind != "Binding",
                    has_status: gvk.kind != "ConfigMap",
                };
                Answer::Kind(gvk, versions, Ok(Some(served.into())))
            }
            Action::Look(target) => {
                let object = self
                    .watched
                    .get(&target.key.name)
                    .map(|own| as_cached(own, &target));
                let labelled = object.filter(|own| own.labels().contains_key(&marks().owner_label));
                Answer::Cached(target, Ok(labelled))
            }
            Action::LookAtPods(key) => Answer::Pods(key, Ok(Vec::new())),
            Action::LookAtEvents(key) => Answer::Events(key, Ok(Vec::new())),
            Action::Peek(target) => {
                let object = self
                    .watched
                    .get(&target.key.name)
                    .map(|own| as_cached(own, &target));
                Answer::Peeked(target, Ok(object.map(|own| Version::of(&*own))))
            }
            Action::Load(name, allowed) => {
                let holder = self
                    .objects
                    .get(&name.key.name)
                    .ok_or_else(|| refusal(403, "Forbidden"));
                let source = holder.and_then(|holder| {
                    let (holder, namespace) = (
                        from_value(holder.clone()).unwrap(),
                        name.default_namespace.as_deref(),
                    );
                    let source = Source::parse(&holder, namespace, allowed, &marks());
                    source.map_err(|why| Failure::new(Class::Invalid, why))
                });
                Answer::Loaded(name, source.map(Arc::new))
            }
            Action::Survey(kind) => {
                let survey = Survey {
                    definition: None,
                    objects: Vec::new(),
                };
                Answer::Survey(kind, Ok(survey.into()))
            }
            Action::FindHeir(target) => Answer::Heir(target, Ok(None)),
            Action::LookAtStorageClass(name) => Answer::StorageClass(name, Ok(None)),
            Action::ConfirmOwner => Answer::OwnerIsCurrent(Ok(is_owner_current)),
            Action::Send(request) => return Err(request),
        })
    }

    /// Takes a reply in, as the performer does.
    pub(super) fn receive(&mut self, request: &Request, object: Option<Value>) -> Option<Reply> {
        let name = &request.target.key.name;
        match self.objects.get(name) {
            _ if request.verb.is_dry_run() => return None,
            Some(live) => self.watched.insert(name.clone(), live.clone()),
            None => self.watched.remove(name),
        };
        let cached = as_cached(object.as_ref()?, &request.target);
        Reply::new(from_value(object?).unwrap(), Some(cached), &marks())
    }

    pub(super) fn serve(&mut self, request: &Request) -> Result<Option<Value>, Failure> {
        let (name, mut body) = (&request.target.key.name, request.body.clone());
        let live = self.objects.get(name).cloned();
        let expected = (request.precondition.as_ref()).map(|own| json!(own.resource_version));
        let is_expected = expected.as_ref()
            == live
                .as_ref()
                .map(|live| &live["metadata"]["resourceVersion"]);
        match (request.verb, live) {
            (Verb::Get, live) => Ok(live),
            // As the server does for a value of the wrong type.
            (Verb::Apply | Verb::DryRunApply, _) if body["spec"]["mistyped"] == true => {
                Err(refusal(500, ""))
            }
            (Verb::DryRunCreate, _) if body["spec"]["mistyped"] == true => {
                Err(refusal(400, "BadRequest"))
            }
            (Verb::Create | Verb::DryRunCreate, Some(_)) => Err(refusal(409, "AlreadyExists")),
            (Verb::DryRunCreate | Verb::Patch | Verb::Delete(_), None) => Ok(None),
            _ if !is_expected => Err(refusal(409, "Conflict")),
            (Verb::Apply | Verb::DryRunApply, Some(live))
                if live["spec"]["immutable"] != body["spec"]["immutable"] =>
            {
                Err(refusal(422, "Invalid"))
            }
            (Verb::DryRunApply, _) => Ok(None),
            (Verb::Apply | Verb::Create, live) => {
                if request.verb == Verb::Apply {
                    body["metadata"]["managedFields"] = json!([{ "manager": "us", "operation": "Apply", "fieldsV1": { "f:spec": {} } }]);
                }
                match live {
                    Some(live) => body["status"] = live["status"].clone(),
                    None => self.created.push(body.clone()),
                }
                Ok(Some(self.put(body)))
            }
            (Verb::Patch, Some(mut live)) => {
                json_patch::merge(&mut live, &body);
                Ok(Some(self.put(live)))
            }
            (Verb::Delete(propagation), Some(live)) => {
                let mut held = finalizers(&live);
                held.extend((propagation == Propagation::Foreground).then(|| FOREGROUND.into()));
                self.edit(name, &json!({ "metadata": { "finalizers": held } }));
                self.delete(name);
                self.deleted.push(name.clone());
                Ok(self.objects.get(name).cloned())
            }
        }
    }
}

pub(super) fn finalizers(object: &Value) -> Vec<String> {
    from_value(object["metadata"]["finalizers"].clone()).unwrap_or_default()
}

fn as_cached(object: &Value, target: &Target) -> Object {
    let mut object: DynamicObject = from_value(object.clone()).unwrap();
    note_fields(&mut object.metadata, &marks());
    object.metadata.managed_fields = None;
    if !target.is_cached_whole() {
        object.data = json!({});
    }
    Arc::new(object)
}
