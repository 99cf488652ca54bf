//! Is this object ready? The rules are those of kstatus, with a stricter mode on top.

mod answer;
mod builtin;
mod general;
mod kinds;
mod object;
mod options;
mod reason;
mod table;
mod workloads;

use serde::Serialize;

pub use answer::{Basis, Error, Readiness, Status};
pub use kinds::{needs_more_than_metadata, never_gets_status};
use object::Object;
pub use object::is_outdated;
pub use options::Options;
pub use reason::{PodCount, Reason, Reported};

/// Judges any object: a k8s-openapi type, a custom resource, a `DynamicObject` or plain JSON.
///
/// The first of these that applies decides:
///
/// 1. a deletion timestamp;
/// 2. a `status.observedGeneration` that differs from the generation;
/// 3. the condition `Stalled`, then `Reconciling`;
/// 4. the rules of a built-in kind;
/// 5. the condition `Ready`. [Strict mode](Options::strict) has a table of well-known kinds in its
///    place, and general rules for all others.
///
/// An object to which none applies is current. The answer's [`Basis`] tells knowledge from a guess.
///
/// # Errors
///
/// If the object's kind is unknown, or it is a built-in kind with a field of the wrong type.
/// A custom resource's status may have any shape.
pub fn readiness(object: &impl Serialize, options: &Options) -> Result<Readiness, Error> {
    let json = serde_json::to_value(object).map_err(Error::Malformed)?;
    let object = Object::new(&json);
    let (group, kind) = options
        .group_and_kind()
        .or_else(|| object.group_and_kind())
        .ok_or(Error::UnknownKind)?;

    if object.is_deleted() {
        return Ok(Status::Terminating.because(Reason::Deleting));
    }
    if !needs_more_than_metadata(group, kind) {
        return Ok(Status::Current.because(Reason::Exists));
    }
    if options.strict && never_gets_status(group, kind) && !object.has_status() {
        return Ok(Status::Current.because(Reason::Exists));
    }
    if let Some(rule) = built_in_rule(group, kind) {
        return by_convention(object, options).map_or_else(|| rule(object, options), Ok);
    }
    let rule = table::Rule::of(group, kind, object).filter(|_| options.strict);
    let is_status_due = options.strict && options.status_subresource && !object.has_status();
    let no_status = is_status_due.then(|| Status::InProgress.because(Reason::NoStatus));
    let conventional = by_convention(object, options);
    if let Some(rule) = rule {
        return Ok(conventional
            .or(no_status)
            .unwrap_or_else(|| rule.judge(object)));
    }
    let guess = conventional.or_else(|| {
        if options.strict {
            general::judge(object, kind)
        } else {
            by_ready_condition(object)
        }
    });
    Ok(match guess {
        Some(guess) => guess.resting_on(Basis::GeneralRule),
        None => (no_status.unwrap_or(Status::Current.because(Reason::Exists)))
            .resting_on(Basis::NoSignal),
    })
}

type BuiltInRule = fn(Object<'_>, &Options) -> Result<Readiness, Error>;

fn built_in_rule(group: &str, kind: &str) -> Option<BuiltInRule> {
    Some(match (group, kind) {
        ("apps", "Deployment") => |object, _| workloads::deployment(object),
        ("apps", "StatefulSet") => workloads::stateful_set,
        ("apps", "DaemonSet") => |object, _| workloads::daemon_set(object),
        ("apps", "ReplicaSet") => |object, _| workloads::replica_set(object),
        ("batch", "Job") => |object, options| Ok(builtin::job(&object.parse()?, options)),
        ("", "Pod") => |object, options| Ok(builtin::pod(&object.parse()?, options)),
        ("", "PersistentVolumeClaim") => {
            |object, options| Ok(builtin::claim(&object.parse()?, options))
        }
        ("", "Service") => |object, _| Ok(builtin::service(&object.parse()?)),
        // A budget that allows no disruption is doing its job, so being observed is all it takes.
        ("policy", "PodDisruptionBudget") => |_, _| Ok(Status::Current.because(Reason::Ready)),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            |object, _| Ok(builtin::definition(object))
        }
        _ => return None,
    })
}

fn by_convention(object: Object<'_>, options: &Options) -> Option<Readiness> {
    if let Some(generation) = object.generation()
        && is_outdated(object.status, generation)
        && !(options.strict && object.observes_by_hash())
    {
        return Some(Status::InProgress.because(Reason::GenerationNotObserved { generation }));
    }
    if let Some(stalled) = object.condition("Stalled").filter(|c| c.is_true()) {
        let stale = staleness(object, stalled, options);
        return stale.or_else(|| Some(Status::Failed.because(Reason::Stalled(stalled.reported()))));
    }
    let reconciling = object.condition("Reconciling").filter(|c| c.is_true())?;
    Some(Status::InProgress.because(Reason::Reconciling(reconciling.reported())))
}

fn by_ready_condition(object: Object<'_>) -> Option<Readiness> {
    let ready = object.condition("Ready")?;
    Some(if ready.is_true() {
        Status::Current.because(Reason::Ready)
    } else {
        Status::InProgress.because(ready.as_reason())
    })
}

/// In strict mode, a condition about an earlier spec says nothing about this one.
fn staleness(
    object: Object<'_>,
    condition: object::Condition<'_>,
    options: &Options,
) -> Option<Readiness> {
    let generation = object.generation()?;
    (options.strict && condition.is_outdated(generation))
        .then(|| Status::InProgress.because(Reason::GenerationNotObserved { generation }))
}
