//! Whose an existing object is, and whether a step may write to it.

use kube::api::DynamicObject;

use super::{Pass, target::Target};
use crate::{
    failure::{Class, Failure},
    run::Purpose,
    wanted::WantedObject,
};

impl Pass<'_> {
    /// `known_uid` is that of the object that the step last applied.
    pub(super) fn check_ownership(
        &self,
        target: &Target,
        wanted: &WantedObject,
        live: &DynamicObject,
        known_uid: Option<&str>,
    ) -> Result<(), Failure> {
        let (marks, us) = (&self.shared.marks, &self.run.owner);
        let was_ours = known_uid.is_some() && known_uid == live.metadata.uid.as_deref();
        let is_shared = wanted.purpose == Purpose::Shared;
        let remedy = || match wanted.purpose {
            Purpose::Plain => "a step with adopt: true takes it over".into(),
            Purpose::Delegate => "choose another name for the Tasklet".into(),
            Purpose::Shared => format!(
                "if that is gone, remove the annotation {}",
                marks.owner_annotation
            ),
        };
        let conflict = match marks.owner_of(live) {
            Some(owner) if self.lineage.includes(&owner) => return Ok(()),
            Some(owner) if was_ours => format!(
                "was adopted by {} {}; remove this step",
                owner.kind,
                owner.key()
            ),
            _ if wanted.policy.adopt => return Ok(()),
            Some(owner) if is_shared && owner.is_namesake_of(us) => return Ok(()),
            Some(owner) => format!(
                "belongs to {} {} (UID {}); {}",
                owner.kind,
                owner.key(),
                owner.uid,
                remedy()
            ),
            None if was_ours || is_shared => return Ok(()),
            None => format!("exists and isn't ours; {}", remedy()),
        };
        Err(Failure::new(
            Class::Refused,
            format!("conflict: {target} {conflict}"),
        ))
    }
}
