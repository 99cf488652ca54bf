//! `restartOn`: a workload's pods carry a fingerprint of other steps' objects.
//!
//! Whoever can read the pods could test guesses at a Secret against it, so it includes the Secret's
//! UID, which they can't read.

use std::borrow::Cow;

use kube::api::DynamicObject;
use serde_json::{Value, json};
use windlass_api::{fingerprint, steps::StepStatus};

use super::context::Context;
use crate::wanted::{Restart, WantedObject, WantedStep};

pub(super) fn digest<'a>(
    applied: impl Iterator<Item = (&'a WantedObject, &'a StepStatus)>,
) -> String {
    let part = |(object, status): (&WantedObject, &StepStatus)| {
        let reference = status.object_ref.as_ref().filter(|_| object.has_secret);
        json!([object.hash, reference.map(|own| &own.uid)])
    };
    fingerprint(applied.map(part).collect())
}

pub(super) fn digest_of_foreign(object: &DynamicObject) -> String {
    let mut content = object.data.clone();
    content
        .as_object_mut()
        .map(|fields| fields.remove("status"));
    fingerprint(json!([object.metadata.uid, content]))
}

/// The object with the fingerprint that its pods are to have, as far as that is known.
pub(super) fn resolve<'a>(
    cx: &Context<'_>,
    step: &WantedStep<'_>,
    object: &'a WantedObject,
) -> Cow<'a, WantedObject> {
    let digests = step
        .restart_on
        .iter()
        .map(|id| cx.notes.digests.get(id).map(String::as_str));
    match (&object.restart, digests.collect::<Option<Value>>()) {
        (Restart::Unknown, Some(digests)) => Cow::Owned(WantedObject {
            restart: Restart::On(fingerprint(digests)[..16].into()),
            ..object.clone()
        }),
        _ => Cow::Borrowed(object),
    }
}
