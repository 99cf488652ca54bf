//! Deletes what retired steps made, newest first, each really gone before the next.

use std::collections::HashSet;

use k8s_openapi::{api::core::v1::ObjectReference, jiff::SignedDuration};
use kube::{ResourceExt, api::PropagationPolicy};
use windlass_api::steps::{Progress, StepState, StepStatus};
use windlass_runtime::ErrorExt;

use super::{Pass, target::name_of};
use crate::{
    Verdict,
    failure::{Class, Failure},
};

/// How long a deletion may take before it counts as stuck.
pub(super) const PATIENCE: SignedDuration = SignedDuration::from_mins(5);

/// The most names in each list of the record.
const MAX_NOTED: usize = 100;

pub(super) fn note(list: &mut Vec<String>, name: String) {
    list.retain(|other| *other != name);
    list.push(name);
    list.drain(..list.len().saturating_sub(MAX_NOTED));
}

enum Removal {
    Gone,
    Kept,
    Going(Vec<String>),
}

impl Pass<'_> {
    /// Runs once every step has succeeded. What can't be deleted stays tracked, and holds up nothing.
    pub(super) async fn prune(&self, progress: &mut Progress) -> Verdict {
        let statuses = || progress.stages.values().flatten();
        let objects = || statuses().filter_map(|status| status.object_ref.as_ref());
        let in_use: HashSet<_> = objects()
            .filter_map(|reference| reference.uid.clone())
            .collect();
        if !progress.record.kept.is_empty() {
            let names: HashSet<_> = objects().map(name_of).collect();
            progress.record.kept.retain(|kept| !names.contains(kept));
        }
        let record = &mut progress.record;
        if !record.retired.is_empty()
            && progress
                .stages
                .values()
                .flatten()
                .any(|status| status.state != StepState::Complete)
        {
            self.notes
                .lock()
                .warnings
                .push("nothing is pruned until every step has succeeded".into());
            return Verdict::Done;
        }
        for index in (0..record.retired.len()).rev() {
            match self
                .remove(
                    &mut record.retired[index],
                    &in_use,
                    PATIENCE,
                    &mut record.kept,
                )
                .await
                .about("pruning")
            {
                Verdict::Done => note(&mut record.pruned, record.retired.remove(index).name),
                Verdict::Failed(why) => self.notes.lock().warnings.push(why),
                waiting @ Verdict::Waiting(_) => return waiting,
            }
        }
        Verdict::Done
    }

    /// Removes a step's Job, and then its object.
    pub(super) async fn remove(
        &self,
        status: &mut StepStatus,
        in_use: &HashSet<String>,
        patience: SignedDuration,
        kept: &mut Vec<String>,
    ) -> Verdict {
        let mut verdict = self.remove_parts(status, in_use, kept).await;
        if let Verdict::Waiting(why) = &verdict
            && self.has_waited(status, patience)
        {
            verdict = Verdict::Failed(format!("after {patience:#}, {why}"));
        }
        status.state = if matches!(verdict, Verdict::Failed(_)) {
            StepState::Failed
        } else {
            StepState::Executed
        };
        status.reason = verdict.text().into();
        verdict
    }

    async fn remove_parts(
        &self,
        status: &mut StepStatus,
        in_use: &HashSet<String>,
        kept: &mut Vec<String>,
    ) -> Verdict {
        let cannot =
            |name: &str, failure: Failure| failure.verdict().about(&format!("can't delete {name}"));
        if let Some(name) = status.job_ref.as_ref().map(name_of) {
            match self
                .paced(&format!("delete {name}"), "", self.remove_job(status))
                .await
            {
                Ok(true) => status.job_ref = None,
                Ok(false) => return Verdict::Waiting(format!("{name} is being deleted")),
                Err(failure) => return cannot(&name, failure),
            }
        }
        let Some(reference) = &status.object_ref else {
            return Verdict::Done;
        };
        let name = name_of(reference);
        let removal = async {
            self.release_job_object(status).await?;
            match (status.keep, &reference.uid) {
                (true, Some(_)) => Ok(Removal::Kept),
                (true, None) => Ok(Removal::Gone),
                (false, _) => self.remove_object(reference, in_use).await,
            }
        };
        match self.paced(&format!("delete {name}"), "", removal).await {
            Ok(Removal::Gone) => {}
            Ok(Removal::Kept) => note(kept, name),
            Ok(Removal::Going(finalizers)) if finalizers.is_empty() => {
                return Verdict::Waiting(format!("{name} is being deleted"));
            }
            Ok(Removal::Going(finalizers)) => {
                return Verdict::Waiting(format!(
                    "{name} is being deleted, and is held by {}",
                    finalizers.join(", ")
                ));
            }
            Err(failure) => return cannot(&name, failure),
        }
        Verdict::Done
    }

    async fn remove_object(
        &self,
        reference: &ObjectReference,
        in_use: &HashSet<String>,
    ) -> Result<Removal, Failure> {
        let Some(target) = self.stored_target(reference).await? else {
            return Ok(Removal::Gone);
        };
        let client = self.client_for(&target)?;
        let live = match target.cached() {
            Some(cached) => Some(cached),
            None => match target.read(client.clone()).await {
                // The watch shows nothing of ours there, and the account couldn't delete it anyway.
                Err(error) if error.code() == Some(403) => None,
                live => live?,
            },
        };
        // The status can be forged or out of date. Only the object itself says whose it is.
        let live = live.filter(|live| {
            self.owns(&**live) && !live.uid().is_some_and(|uid| in_use.contains(&uid))
        });
        let Some(live) = live else {
            return Ok(Removal::Gone);
        };
        let resource = &target.served.resource;
        if (resource.group.as_str(), resource.kind.as_str()) == ("", "Namespace")
            && live
                .annotations()
                .contains_key(&self.shared.marks.adopted_annotation)
        {
            return Ok(Removal::Kept);
        }
        // A forged restore could name a namesake's Tasklet, whose teardown acts as another account.
        let client = if self.is_marked(&*live) {
            client
        } else {
            self.account()?
        };
        // In the foreground, its absence proves that of its pods. Plain data has none to wait for.
        let propagation = if target.is_cached_whole() {
            PropagationPolicy::Foreground
        } else {
            PropagationPolicy::Background
        };
        if live.metadata.deletion_timestamp.is_none()
            && target.delete(client, &live, propagation).await?
        {
            return Ok(Removal::Gone);
        }
        match target.cached() {
            Some(going) => Ok(Removal::Going(going.finalizers().to_vec())),
            // Its label was taken off, so no watch will tell us when it has gone.
            None => Err(Failure::new(Class::Transient, "it is still there")),
        }
    }
}
