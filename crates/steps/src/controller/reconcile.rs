//! The reconciler of all three kinds: [`Owners`], and the conditions of their stages.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use windlass_api::paralus::PRUNED;
use windlass_conditions::StandardStatus;
use windlass_runtime::{Key, Next};

use super::{
    kind::{Kind, Parts},
    pace::Pace,
    report, tasklet,
};
use crate::{outcome::Reason, owners::Owners};

pub(super) struct Reconciler<K: Kind> {
    pub(super) owners: Owners<K>,
    pub(super) default_account: String,
    pub(super) pace: Pace,
}

impl<K: Kind> Reconciler<K> {
    pub(super) async fn reconcile(self: Arc<Self>, key: Key) -> kube::Result<Next> {
        let Some(resource) = self.owners.hold(&key).await? else {
            return Ok(Next::OnChange);
        };
        let (stored, mut run) = (resource.stored(), resource.run(Some(&self.default_account)));
        if stored.record.resumed == run.attempt() {
            tasklet::leave_retry_request(&mut run);
        }
        let Some(outcome) = self.owners.drive(&resource, &run, &stored).await? else {
            return Ok(Next::OnChange);
        };

        let is_relaying = run.tasklet_stage().is_some() && outcome.reason == Reason::Progressing;
        if is_relaying && let Some(delay) = self.pace.delay(&key, &stored, &outcome.progress) {
            return Ok(Next::After(
                outcome.recheck_after.unwrap_or(delay).min(delay),
            ));
        }
        let storing = self.owners.store(&resource, &run, &outcome, |status| {
            status.set_progress(outcome.progress.clone());
            report::write_stages::<K::Stage>(&outcome, status.conditions_mut(), Timestamp::now());
        });
        let Some(written) = storing.await? else {
            return Ok(Next::OnChange);
        };
        if written.resource_version() != resource.resource_version() {
            self.pace.note_write(key, is_relaying);
        }
        let pruned = &outcome.progress.record.pruned;
        if !pruned.is_empty() && written.meta().deletion_timestamp.is_none() {
            let note = |own: &mut K| {
                own.annotations_mut()
                    .insert(PRUNED.into(), json!(pruned).to_string());
            };
            self.owners.cache().patch(&written, note).await?;
        }
        Ok(outcome.recheck_after.into())
    }
}
