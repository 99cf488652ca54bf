//! Runs the pre-delete stage, and then removes everything in reverse.

use std::collections::{HashMap, HashSet};

use k8s_openapi::{api::core::v1::ObjectReference, jiff::SignedDuration};
use windlass_api::steps::{JobState, Progress, StepState, StepStatus};
use windlass_conditions::Phase;

use super::{
    Pass,
    removal::{PATIENCE, note},
    stage,
    target::name_of,
};
use crate::{
    Outcome, Stage, StageOutcome, Teardown, Verdict,
    align::{self, same_object},
    failure::Failure,
    size, wanted,
};

/// How long anything may take while a namespace waits for us: a pod's usual grace period, and a bit.
const HASTE: SignedDuration = SignedDuration::from_secs(40);

impl Pass<'_> {
    pub(crate) async fn tear_down(self, mut progress: Progress, mode: Teardown) -> Outcome {
        let mode = if self.run.is_orphaning {
            Teardown::Orphan
        } else {
            mode
        };
        let was_over = progress.record.removing && progress.record.retired.is_empty();
        if let Err(why) = self.resume(&mut progress) {
            tracing::warn!(why, "tearing down without knowing the objects");
        }
        self.settle_jobs(&mut progress).await;
        let name = self.run.pre_delete.as_ref().map_or("", |stage| &stage.name);
        let report = |phase, reason: &str| {
            vec![StageOutcome {
                name: name.into(),
                phase,
                reason: reason.into(),
            }]
        };
        if !progress.record.removing {
            let stage = self
                .run
                .pre_delete
                .as_ref()
                .filter(|stage| !stage.steps.is_empty());
            if let Some(stage) =
                stage.filter(|_| matches!(mode, Teardown::Full | Teardown::BestEffort))
            {
                match self.pre_delete(stage, &mut progress, mode).await {
                    (_, Verdict::Done) => {}
                    (_, Verdict::Failed(why)) if mode == Teardown::BestEffort => {
                        tracing::warn!(why, "skipping the pre-delete steps");
                    }
                    (phase, verdict) => {
                        let stages = report(phase, verdict.text());
                        return self.finish(progress, verdict, stages);
                    }
                }
            }
            self.retire_everything(&mut progress, name);
            // Or a restart would run the pre-delete steps again, with half of the objects gone.
            if stage.is_some() {
                let verdict = self.store_first("removing the objects");
                return self.finish(progress, verdict, report(Phase::Complete, "ended"));
            }
        }
        self.follow_keep(&mut progress.record.retired);
        let mut verdict = self.remove_everything(&mut progress, mode).await;
        if mode == Teardown::Orphan && verdict == Verdict::Done {
            verdict = self.dismiss_witness(was_over).await;
        }
        let reason = if self
            .run
            .pre_delete
            .iter()
            .all(|stage| stage.steps.is_empty())
        {
            stage::reason(&Verdict::Done)
        } else {
            "ended".into()
        };
        self.finish(progress, verdict, report(Phase::Complete, &reason))
    }

    async fn pre_delete(
        &self,
        stage: &Stage<'_>,
        progress: &mut Progress,
        mode: Teardown,
    ) -> (Phase, Verdict) {
        let stages = std::slice::from_ref(stage);
        let compiled = size::check(self.run.owner_bytes, stage.steps.iter(), 0)
            .and_then(|()| wanted::compile(stages, self.run, &self.shared.marks));
        let mut compiled = match compiled {
            Ok(compiled) => compiled,
            Err(why) => return (Phase::Failed, Verdict::Failed(why)),
        };
        if mode == Teardown::BestEffort {
            let limit = u32::try_from(HASTE.as_secs()).ok();
            compiled
                .iter_mut()
                .flat_map(|stage| &mut stage.steps)
                .for_each(|step| step.timeout_seconds = step.timeout_seconds.min(limit));
        }
        if let Some(verdict) = self.stop_running_jobs(progress, &stage.name, mode).await {
            return (
                if matches!(verdict, Verdict::Failed(_)) {
                    Phase::Failed
                } else {
                    Phase::InProgress
                },
                verdict,
            );
        }

        // Aligned on their own, so that they take nothing over from the steps that they follow.
        let mut own = Progress::default();
        own.stages.extend(progress.stages.remove_entry(&stage.name));
        (own.record.attempt, own.record.job_count) =
            (progress.record.attempt.clone(), progress.record.job_count);
        let has_new_object = align::align(&mut own, &compiled);
        self.begin_attempt(&mut own);
        let mut statuses = own.stages.remove(&stage.name).unwrap_or_default();
        let outcome = if has_new_object {
            (Phase::InProgress, self.store_first("recording the steps"))
        } else {
            self.run_stage(&compiled[0], &mut statuses).await
        };
        progress.stages.insert(stage.name.clone(), statuses);
        progress.record.retired.extend(own.record.retired);
        progress.record.attempt = own.record.attempt;
        outcome
    }

    /// A Job of the installation must not run beside the steps that wind it up.
    async fn stop_running_jobs(
        &self,
        progress: &mut Progress,
        pre_delete: &str,
        mode: Teardown,
    ) -> Option<Verdict> {
        let stages = progress
            .stages
            .iter_mut()
            .filter(|(name, _)| *name != pre_delete);
        let statuses = stages
            .flat_map(|(_, statuses)| statuses)
            .chain(&mut progress.record.retired);
        for status in statuses
            .filter(|status| status.job_state != JobState::Complete && mode == Teardown::Full)
        {
            let Some(name) = status.job_ref.as_ref().map(name_of) else {
                continue;
            };
            match self
                .paced(&format!("delete {name}"), "", self.remove_job(status))
                .await
            {
                Ok(true) => (status.job_ref, status.waiting_since) = (None, None),
                Ok(false) => {
                    if status.state != StepState::NotExecuted {
                        *status = align::retire(status.clone());
                    }
                    let why = format!("{name} is being deleted");
                    return Some(if self.has_waited(status, PATIENCE) {
                        Verdict::Failed(format!("after {PATIENCE:#}, {why}"))
                    } else {
                        Verdict::Waiting(why)
                    });
                }
                Err(failure) => {
                    return Some(failure.verdict().about(&format!("can't delete {name}")));
                }
            }
        }
        None
    }

    fn retire_everything(&self, progress: &mut Progress, pre_delete: &str) {
        let order = self
            .run
            .stages
            .iter()
            .map(|stage| stage.name.as_str())
            .chain([pre_delete]);
        for (stage, mut status) in align::take_stages(progress, order) {
            let is_same = |other: &ObjectReference| {
                status
                    .object_ref
                    .as_ref()
                    .is_some_and(|own| same_object(own, other))
            };
            // An object that a pre-delete step only changed goes in its own turn.
            if stage == pre_delete
                && progress
                    .record
                    .retired
                    .iter()
                    .any(|other| other.object_ref.as_ref().is_some_and(is_same))
            {
                status.object_ref = None;
            }
            progress.record.retired.push(align::retire(status));
        }
        progress.record.removing = true;
    }

    /// The last word on `keep` is the spec's, which may change with the deletion and during it.
    fn follow_keep(&self, retired: &mut [StepStatus]) {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        // Step by step, so that a mistake in one doesn't cost another its object.
        for stage in &self.run.stages {
            for step in stage.steps.iter() {
                if let Some((intent, keep)) = wanted::keeping(step, stage, &self.run.owner) {
                    by_name
                        .entry(intent.name.clone())
                        .or_default()
                        .push((intent, keep));
                }
            }
        }
        for status in retired {
            if let Some(own) = &status.object_ref
                && let Some(namesakes) = by_name.get(&own.name)
                && let Some((_, keep)) = namesakes
                    .iter()
                    .find(|(intent, _)| same_object(own, intent))
            {
                status.keep = *keep;
            }
        }
    }

    async fn remove_everything(&self, progress: &mut Progress, mode: Teardown) -> Verdict {
        let record = &mut progress.record;
        while let Some(status) = record.retired.last_mut() {
            let mut is_orphaned = mode == Teardown::Orphan;
            if mode == Teardown::BestEffort
                && let Err(failure) = self.leave_to_namespace(status).await
            {
                return Verdict::Waiting(failure.message);
            }
            if !is_orphaned {
                let patience = if mode == Teardown::BestEffort {
                    HASTE
                } else {
                    PATIENCE
                };
                match self
                    .remove(status, &HashSet::new(), patience, &mut record.kept)
                    .await
                {
                    Verdict::Done => {}
                    Verdict::Failed(_) if mode == Teardown::BestEffort => is_orphaned = true,
                    verdict => return verdict,
                }
            }
            if is_orphaned && let Err(failure) = self.orphan(status, &mut record.orphaned).await {
                return Verdict::Waiting(failure.message);
            }
            record.retired.pop();
        }
        Verdict::Done
    }

    /// Forgets what is in the owner's namespace, since that goes with it.
    async fn leave_to_namespace(&self, status: &mut StepStatus) -> Result<(), Failure> {
        let is_inside = |reference: &ObjectReference| {
            reference.namespace.is_some() && reference.namespace == self.run.owner.namespace
        };
        if status.job_ref.as_ref().is_some_and(is_inside) {
            self.paced("release a Job", "", self.release_job(status))
                .await?;
            status.job_ref = None;
        }
        if status.object_ref.as_ref().is_some_and(is_inside) {
            self.paced("release a Job", "", self.release_job_object(status))
                .await?;
            status.object_ref = None;
        }
        Ok(())
    }

    async fn orphan(&self, status: &StepStatus, orphaned: &mut Vec<String>) -> Result<(), Failure> {
        self.paced("release a Job", "", self.release_job_object(status))
            .await?;
        let job = self
            .paced("release a Job", "", self.release_job(status))
            .await?
            .and(status.job_ref.as_ref());

        // Without a UID it was never applied, as far as anyone knows.
        for reference in job.into_iter().chain(
            status
                .object_ref
                .iter()
                .filter(|object| object.uid.is_some()),
        ) {
            tracing::warn!(
                object = name_of(reference),
                why = status.reason,
                "leaving an orphan"
            );
            note(orphaned, name_of(reference));
        }
        Ok(())
    }
}
