use std::{sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1, jiff::Timestamp};
use kube::{Resource, ResourceExt, api::ObjectMeta};
use serde_json::{Value, json};
use windlass_api::{
    paralus::{PRUNED, TEARDOWN, Task, Tasklet},
    steps::Progress,
};
use windlass_conditions::{READY, STALLED, get, is_true};
use windlass_runtime::{Events, Identity, Key, Next, StatusWriter, Written};

use super::{
    kind::{Kind, Parts},
    pace::Pace,
    report::Report,
    tasklet::{self, Word},
};
use crate::{
    Outcome, Owners, Run, Teardown, Verdict,
    failure::{Class, Failure},
    outcome::DEGRADED,
    owners::Annotated,
    pass::Pass,
    size,
};

/// How soon to try again to pass a pause or a way out on to a Tasklet.
const RELAY_RETRY: Duration = Duration::from_secs(5);

pub(super) struct Reconciler<K: Kind> {
    pub(super) owners: Owners<K>,
    pub(super) events: Events,
    pub(super) default_account: String,
    pub(super) own_namespace: String,
    pub(super) pace: Pace,
}

impl<K: Kind> Reconciler<K> {
    pub(super) async fn reconcile(self: Arc<Self>, key: Key) -> kube::Result<Next> {
        match self.owners.hold(&key).await? {
            Some(resource) if resource.meta().deletion_timestamp.is_some() => {
                self.tear_down(&resource).await
            }
            Some(resource) => self.converge(&resource).await,
            None => Ok(Next::OnChange),
        }
    }

    fn run<'a>(&self, resource: &'a K) -> (Run<'a>, Progress) {
        let account = resource.account().unwrap_or(&self.default_account);
        let mut run = Run::new(resource)
            .acting_as(Identity::service_account(
                &resource.namespace().unwrap_or_default(),
                account,
            ))
            .retry(tasklet::retry_request(resource))
            .pre_delete(resource.pre_delete());
        run.stages = resource.stages();
        let stored = resource.status().cloned().unwrap_or_default().progress();
        if run.owner.is::<Task>() {
            run.delegate = Some((Tasklet::api_version(&()).into(), Tasklet::kind(&()).into()));
            if stored.record.resumed == run.attempt() {
                tasklet::leave_retry_request(&mut run);
            }
        }
        (run, stored)
    }

    async fn converge(&self, resource: &K) -> kube::Result<Next> {
        let (run, stored) = self.run(resource);
        let mut missed = None;
        let (mut outcome, word) = if resource.is_suspended() {
            self.relay(
                &run,
                &stored,
                Some(json!({ "spec": { "suspend": true } })),
                &mut missed,
            )
            .await;
            (self.owners.executor().observe(&run, &stored).await, None)
        } else {
            let outcome = match check_tasklet_size(&run) {
                Ok(()) => self.owners.executor().advance(&run, &stored).await,
                Err(why) => Outcome {
                    verdict: Verdict::Failed(why),
                    ..self.owners.executor().observe(&run, &stored).await
                },
            };
            let word = self.relay(&run, &outcome.progress, None, &mut missed).await;
            (outcome, word)
        };
        // Before the status, so that a backup of a resource that is Ready has every result.
        let annotated = self
            .owners
            .annotate(resource, &run, &outcome.progress)
            .await?;
        let resource = match &annotated {
            Annotated::Written(None) => return Ok(Next::OnChange),
            Annotated::Written(Some(annotated)) => annotated,
            Annotated::Already => resource,
            Annotated::Refused(warning) => {
                outcome.warnings.push(warning.clone());
                resource
            }
        };
        let report = if resource.is_suspended() {
            Report::suspended()
        } else {
            Report::of_advance(&outcome, word.as_ref())
        };
        let is_relaying = run.delegate.is_some() && report.is_under_way();
        let delay = is_relaying.then(|| {
            self.pace
                .delay(&Key::of(resource), &stored, &outcome.progress)
        });
        if let Some(delay) = delay.flatten() {
            return Ok(Next::After(
                outcome.recheck_after.unwrap_or(delay).min(delay),
            ));
        }
        let Some(written) = self.write(resource, &outcome, &report).await? else {
            return Ok(Next::OnChange);
        };

        let pruned = &outcome.progress.record.pruned;
        if !pruned.is_empty() {
            let note = |resource: &mut K| {
                drop(
                    resource
                        .annotations_mut()
                        .insert(PRUNED.into(), json!(pruned).to_string()),
                );
            };
            self.owners.cache().patch(&written, note).await?;
        }
        Ok(missed
            .map(|_| RELAY_RETRY)
            .into_iter()
            .chain(outcome.recheck_after)
            .min()
            .into())
    }

    async fn tear_down(&self, resource: &K) -> kube::Result<Next> {
        let (run, stored) = self.run(resource);
        let way_out = resource.annotations().get(TEARDOWN).map(String::as_str);
        let mode = match (way_out, self.owners.teardown_of(resource, &run).await?) {
            (Some("orphan"), _) => Teardown::Orphan,
            (Some("skip-pre-delete"), Teardown::Full) => Teardown::SkipPreDelete,
            (_, mode) => mode,
        };
        let is_enclosed = self.owners.is_enclosed(resource);
        let mut missed = None;
        let relayed =
            way_out.map(|way_out| json!({ "metadata": { "annotations": { TEARDOWN: way_out } } }));
        let word = self.relay(&run, &stored, relayed, &mut missed).await;
        let is_removing = stored.record.removing || resource.pre_delete().steps.is_empty();
        if is_removing
            && mode != Teardown::Orphan
            && let Some((reference, patch)) = tasklet::last_wishes(&run, &stored)
        {
            self.amend(&run, reference, Some(patch), &mut missed).await;
        }
        let may_wait = is_removing && matches!(mode, Teardown::Full | Teardown::SkipPreDelete);
        let outcome = match &missed {
            // Deleted without it, the Tasklet would act on an old spec, and not keep what it should.
            Some(failure) if may_wait && failure.class == Class::Transient => Outcome {
                verdict: Verdict::Waiting(format!("updating the Tasklet: {}", failure.message)),
                ..self.owners.executor().observe(&run, &stored).await
            },
            _ => self.owners.executor().tear_down(&run, &stored, mode).await,
        };
        if outcome.verdict != Verdict::Done {
            let word = word.filter(|_| {
                outcome.progress.record.removing
                    && outcome
                        .progress
                        .record
                        .retired
                        .last()
                        .is_some_and(|s| s.name == "tasklet")
            });
            self.write(
                resource,
                &outcome,
                &Report::of_teardown(&outcome, word.as_ref()),
            )
            .await?;
            return Ok(missed
                .map(|_| RELAY_RETRY)
                .into_iter()
                .chain(outcome.recheck_after)
                .min()
                .into());
        }

        self.owners.release(resource).await?;
        let record = &outcome.progress.record;
        for (reason, verb, names) in [
            ("Orphaned", "left behind", &record.orphaned),
            ("Kept", "kept", &record.kept),
        ] {
            let note = format!(
                "{} {} {verb}: {}",
                run.owner.kind,
                run.owner.key(),
                names.join(", ")
            );
            match (names.is_empty(), is_enclosed, reason) {
                (true, ..) => {}
                (_, true, _) => self.events.warning(&self.stand_in(resource), reason, &note),
                (_, _, "Orphaned") => self.events.warning(resource, reason, &note),
                _ => self.events.normal(resource, reason, &note),
            }
        }
        Ok(Next::OnChange)
    }

    /// What an Event is about when the resource's namespace takes none. An Event lives in the
    /// namespace of its subject, and the UID keeps those of two resources from being merged.
    fn stand_in(&self, resource: &K) -> v1::Namespace {
        let metadata = ObjectMeta {
            name: resource.namespace(),
            namespace: Some(self.own_namespace.clone()),
            uid: resource.uid(),
            ..ObjectMeta::default()
        };
        v1::Namespace {
            metadata,
            ..v1::Namespace::default()
        }
    }

    /// Passes a patch on to a Task's Tasklets, and returns the word of the present one. A failure
    /// is left in `missed`.
    async fn relay(
        &self,
        run: &Run<'_>,
        progress: &Progress,
        patch: Option<Value>,
        missed: &mut Option<Failure>,
    ) -> Option<Word> {
        let mut words = Vec::new();
        for reference in tasklet::references(progress).filter(|_| run.delegate.is_some()) {
            words.push(self.amend(run, reference, patch.clone(), missed).await);
        }
        words.into_iter().next().flatten()
    }

    async fn amend(
        &self,
        run: &Run<'_>,
        reference: &v1::ObjectReference,
        patch: Option<Value>,
        missed: &mut Option<Failure>,
    ) -> Option<Word> {
        match Pass::aside(self.owners.executor(), run)
            .amend(reference, patch)
            .await
        {
            Ok(tasklet) => tasklet::word_of(&*tasklet?),
            Err(failure) => {
                tracing::debug!(cause = failure.message, "can't reach the Tasklet");
                *missed = Some(failure);
                None
            }
        }
    }

    /// Stores the progress with its conditions, and returns the resource as it then is.
    async fn write(
        &self,
        resource: &K,
        outcome: &Outcome,
        report: &Report<K::Stage>,
    ) -> kube::Result<Option<Arc<K>>> {
        let generation = resource.meta().generation;
        let edit = |status: &mut K::Status| {
            status.set_progress(outcome.progress.clone());
            let common = status.common();
            *common.observed_generation = generation.unwrap_or_default();
            report.write_to(common.conditions, generation, Timestamp::now());
        };
        let written = match StatusWriter::for_cache(self.owners.cache())
            .compare_and_swap(resource, edit)
            .await?
        {
            Written::Updated(written) => written,
            Written::Unchanged => return Ok(Some(Arc::new(resource.clone()))),
            _ => return Ok(None),
        };
        self.pace
            .note_write(Key::of(resource), report.is_under_way());
        let (before, after, said) = (
            resource.stage_conditions(),
            written.stage_conditions(),
            report.ready.fields(),
        );
        let is_news = |type_| is_true(after, type_) && get(before, type_) != get(after, type_);
        let was_degraded = get(before, READY).is_some_and(|ready| ready.reason == DEGRADED);
        if is_news(STALLED) && !is_true(before, STALLED)
            || (said.reason == DEGRADED && !was_degraded)
            || (is_news(READY) && !outcome.warnings.is_empty())
        {
            self.events.warning(resource, said.reason, said.message);
        } else if is_news(READY) {
            self.events.normal(resource, said.reason, said.message);
        }
        Ok(Some(written))
    }
}

/// The Tasklet would refuse itself, but only after the Task's own steps had had their effects.
fn check_tasklet_size(run: &Run<'_>) -> Result<(), String> {
    let stages = run
        .stages
        .iter()
        .filter(|stage| stage.name == tasklet::STAGE);
    for object in stages
        .flat_map(|stage| stage.steps.iter())
        .filter_map(|step| step.object.as_ref())
    {
        let manifest = json!(object);
        let bytes = manifest.to_string().len();
        if let Ok(Tasklet { spec, .. }) = serde_json::from_value(manifest) {
            let steps = [
                &spec.init,
                &spec.install,
                &spec.post_install,
                &spec.pre_delete,
            ]
            .into_iter()
            .flatten();
            size::check(bytes, steps, 0).map_err(|why| format!("spec.tasklet: {why}"))?;
        }
    }
    Ok(())
}
