//! The reconciler of all three kinds: [`Owners`], and the conditions of their stages.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use windlass_api::{paralus::PRUNED, steps::Progress};
use windlass_conditions::{READY, StandardStatus, get};
use windlass_health::meta::uid;
use windlass_runtime::{Key, Next};

use super::{
    kind::{Kind, Parts},
    relay::{Held, Relays},
    report, tasklet,
};
use crate::{outcome::Reason, owners::Owners};

pub(super) struct Reconciler<K: Kind> {
    pub(super) owners: Owners<K>,
    pub(super) default_account: String,
    pub(super) relays: Relays,
}

impl<K: Kind> Reconciler<K> {
    pub(super) async fn reconcile(self: Arc<Self>, key: Key) -> kube::Result<Next> {
        let held = self.relays.take(&key);
        let has_begun = |resource: &K| resource.stored() != Progress::default();
        let Some(resource) = self.owners.hold_if(&key, has_begun).await? else {
            return Ok(Next::OnChange);
        };
        let (stored, mut run) = (resource.stored(), resource.run(Some(&self.default_account)));
        if stored.record.resumed == run.attempt() {
            tasklet::leave_retry_request(&mut run);
        }
        let held = held.filter(|held| held.uid == uid(&*resource) && held.stored == stored);
        let latest = held.as_ref().map_or(&stored, |held| &held.next);
        let Some(outcome) = self.owners.drive(&resource, &run, latest).await? else {
            return Ok(Next::OnChange);
        };

        if run.tasklet_stage().is_some()
            && outcome.reason == Reason::Progressing
            && is_undecided(&*resource)
        {
            let held = Held {
                uid: uid(&*resource).into(),
                next: outcome.progress.clone(),
                stored,
            };
            if let Some(delay) = self.relays.hold(&key, held, outcome.verdict.text()) {
                return Ok(Next::After(
                    outcome.recheck_after.unwrap_or(delay).min(delay),
                ));
            }
        }
        let storing = self.owners.store(&resource, &run, &outcome, |status| {
            status.set_progress(outcome.progress.clone());
            report::write_stages::<K::Stage>(&outcome, status.conditions_mut(), Timestamp::now());
        });
        let Some(written) = storing.await? else {
            return Ok(Next::OnChange);
        };
        self.relays.settle(&key);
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

/// Whether the stored status is out of date or says `Progressing`. Only then may the next one be held back.
fn is_undecided<K: Kind>(resource: &K) -> bool {
    get(resource.stage_conditions(), READY).is_some_and(|ready| {
        ready.observed_generation != resource.meta().generation || ready.reason == "Progressing"
    })
}
