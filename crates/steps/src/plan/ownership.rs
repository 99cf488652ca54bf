//! Whose an existing object is, and whether a step may write to it.

use kube::api::DynamicObject;

use super::context::Context;
use crate::{
    failure::{Cause, Class, Failure},
    run::Purpose,
    target::Target,
    wanted::WantedObject,
};

/// `known_uid` is that of the object that the step last applied.
pub(super) fn check(
    cx: &Context<'_>,
    target: &Target,
    wanted: &WantedObject,
    live: &DynamicObject,
    known_uid: Option<&str>,
) -> Result<(), Failure> {
    let was_ours = known_uid.is_some() && known_uid == live.metadata.uid.as_deref();
    let is_shared = wanted.purpose == Purpose::Shared;
    let remedy = || match wanted.purpose {
        Purpose::Plain => "a step with adopt: true takes it over".into(),
        Purpose::Tasklet => "choose another name for the Tasklet".into(),
        Purpose::Shared => format!(
            "if that is gone, remove the annotation {}",
            cx.marks.owner_annotation
        ),
    };
    let conflict = match cx.marks.owner_of(live) {
        Some(owner) if cx.lineage.includes(&owner) => return Ok(()),
        Some(owner) if was_ours => format!("was adopted by {owner}; remove this step"),
        _ if wanted.policy.adopt => return Ok(()),
        Some(owner) if is_shared && owner.is_namesake_of(&cx.run.owner) => return Ok(()),
        Some(owner) => format!("belongs to {owner} (UID {}); {}", owner.uid, remedy()),
        None if was_ours || is_shared => return Ok(()),
        None => format!("exists and isn't ours; {}", remedy()),
    };
    let why = format!("conflict: {target} {conflict}");
    Err(Failure::new(Class::Refused, why).because(Cause::Foreign))
}
