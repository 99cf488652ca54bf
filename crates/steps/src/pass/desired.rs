//! The manifest that is sent for a step's object: with our marks, and with its precondition.

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};
use windlass_api::{paralus::FINALIZER, steps::StepObject};

use super::{Pass, target::Target};
use crate::{Accessor, run::Purpose, wanted::WantedObject};

impl Pass<'_> {
    pub(super) fn manifest(
        &self,
        target: &Target,
        wanted: &WantedObject,
        live: Option<&DynamicObject>,
    ) -> Value {
        let (marks, owner) = (&self.shared.marks, &self.run.owner);
        let mut object = wanted.manifest.clone();
        // Leaving an ignored field out would delete it while we are its only manager.
        if let Some(live) = live
            .filter(|_| !wanted.ignored.is_empty())
            .and_then(|live| StepObject::of(live).ok())
        {
            for path in wanted
                .ignored
                .iter()
                .filter(|path| wanted.manifest.get_raw(path).is_some())
            {
                path.put(&mut object.0, live.get_raw(path).cloned());
            }
        }
        let mut manifest = Value::Object(object.0);
        let metadata = &mut manifest["metadata"];
        metadata["labels"][&marks.owner_label] = json!(owner.uid);
        metadata["annotations"][&marks.owner_annotation] = json!(owner).to_string().into();
        metadata["annotations"][&marks.content_annotation] = json!(wanted.content_hash);
        if wanted.purpose == Purpose::Delegate {
            // It would add this first thing, and a write of all its steps is slow.
            metadata["finalizers"] = json!([FINALIZER]);
        }
        if let Some(namespace) = &target.key.namespace {
            metadata["namespace"] = json!(namespace);
        }
        match live {
            Some(live) => {
                (metadata["uid"], metadata["resourceVersion"]) =
                    (json!(live.uid()), json!(live.resource_version()));
                if !self.owns(live) || live.annotations().contains_key(&marks.adopted_annotation) {
                    metadata["annotations"][&marks.adopted_annotation] = "true".into();
                }
            }
            // No object has this version: the apply creates, or else conflicts.
            None => metadata["resourceVersion"] = "1".into(),
        }
        manifest
    }
}

/// Whether `whole` has every value of `part`. Lists must have the same length and order.
pub(super) fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, value)| {
            // Listed objects lack their kind.
            whole.get(key).map_or_else(
                || ["apiVersion", "kind"].contains(&key.as_str()) || contains(&Value::Null, value),
                |own| contains(own, value),
            )
        }),
        (Value::Array(own), Value::Array(items)) => {
            own.len() == items.len() && own.iter().zip(items).all(|(own, item)| contains(own, item))
        }
        _ => whole == part,
    }
}
