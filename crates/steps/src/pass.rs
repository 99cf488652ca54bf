//! One call of the executor.

mod apply;
mod desired;
mod health;
mod job_object;
mod jobs;
mod ownership;
mod ready;
mod recreate;
mod removal;
mod stage;
mod target;
mod teardown;
mod witness;

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::{Api, Client, Resource, api::DynamicObject, core::GroupVersionKind};
use parking_lot::Mutex;
use serde_json::json;
use windlass_api::steps::Progress;
use windlass_conditions::Phase;

use crate::{
    Executor, Outcome, Run, StageOutcome, Verdict, align,
    executor::Shared,
    failure::{Class, Failure},
    kinds::found,
    memory::Memory,
    outcome::NOT_STARTED,
    resume::Lineage,
    size, wanted,
    workload::workload_key,
};

pub(crate) struct Pass<'a> {
    shared: &'a Shared,
    run: &'a Run<'a>,
    lineage: Lineage,
    now: Timestamp,
    memory: Arc<Mutex<Memory>>,
    account: OnceLock<Result<Client, Failure>>,
    notes: Mutex<Notes>,
}

/// What concurrent steps report to the pass.
#[derive(Default)]
struct Notes {
    recheck_after: Option<Duration>,
    warnings: Vec<String>,
    /// The first object that has stayed unready after it was ready, and why.
    degraded: Option<String>,
    kinds: HashSet<GroupVersionKind>,
    job_count: u32,
}

impl<'a> Pass<'a> {
    pub(crate) fn new(executor: &'a Executor, run: &'a Run<'a>) -> Self {
        executor.0.waker.ignore_pods(&run.owner);
        Self::aside(executor, run)
    }

    /// A pass that leaves in force what the last one waits for.
    pub(crate) fn aside(executor: &'a Executor, run: &'a Run<'a>) -> Self {
        let memory = executor.memory(&run.owner);
        memory.lock().begin(run.attempt());
        Self {
            shared: &executor.0,
            run,
            lineage: Lineage::of(run, &executor.0.marks),
            now: Timestamp::now(),
            memory,
            account: OnceLock::new(),
            notes: Mutex::default(),
        }
    }

    /// Takes the progress of a restored owner from its annotation, and returns whether it did.
    fn resume(&self, progress: &mut Progress) -> Result<bool, String> {
        let resumed = self.lineage.resume(self.run, progress).map_err(|error| {
            let key = &self.shared.marks.resume_annotation;
            format!("the annotation {key} is damaged ({error}); without it, every Job runs again")
        })?;
        Ok(resumed.map(|resumed| *progress = resumed).is_some())
    }

    pub(crate) async fn observe(self, mut progress: Progress) -> Outcome {
        if let Err(why) = self.resume(&mut progress) {
            return self.finish(progress, Verdict::Failed(why), Vec::new());
        }
        self.settle_jobs(&mut progress).await;
        self.ensure_witness().await;
        self.finish(progress, Verdict::Waiting("paused".into()), Vec::new())
    }

    pub(crate) async fn advance(self, mut progress: Progress) -> Outcome {
        let run = self.run;
        let has_resumed = match self.resume(&mut progress) {
            Ok(has_resumed) => has_resumed,
            Err(why) => return self.finish(progress, Verdict::Failed(why), Vec::new()),
        };
        self.settle_jobs(&mut progress).await;
        let mut verdict = self.ensure_witness().await;
        let mut aligned = progress.clone();
        let checked = wanted::compile(&run.stages, run, &self.shared.marks).and_then(|stages| {
            let has_new_object = align::align(&mut aligned, &stages);
            let steps = run
                .stages
                .iter()
                .chain(&run.pre_delete)
                .flat_map(|stage| stage.steps.iter());
            size::check(
                run.owner_bytes,
                steps,
                json!(aligned.record).to_string().len(),
            )?;
            Ok((stages, has_new_object))
        });
        let (stages, has_new_object) = match checked {
            Ok(checked) => checked,
            Err(why) => {
                progress.record.attempt = run.attempt();
                return self.finish(progress, Verdict::Failed(why), Vec::new());
            }
        };
        progress = aligned;
        self.begin_attempt(&mut progress);

        if has_new_object || has_resumed {
            verdict = self.store_first("recording the steps");
        }
        let mut reports = Vec::new();
        for stage in &stages {
            let (mut phase, mut reason) = (Phase::Pending, NOT_STARTED.to_owned());
            if verdict == Verdict::Done {
                let statuses = progress
                    .stages
                    .get_mut(stage.name)
                    .map_or(&mut [][..], Vec::as_mut_slice);
                (phase, verdict) = self.run_stage(stage, statuses).await;
                reason = stage::reason(&verdict);
            }
            reports.push(StageOutcome {
                name: stage.name.into(),
                phase,
                reason,
            });
        }
        if verdict == Verdict::Done {
            verdict = self.prune(&mut progress).await;
        }
        if verdict == Verdict::Done {
            let notes = self.notes.lock();
            self.memory
                .lock()
                .watches
                .retain(|gvk, _| notes.kinds.contains(gvk));
        }
        let degraded = self.notes.lock().degraded.take();
        match degraded.filter(|_| verdict == Verdict::Done) {
            Some(why) => Outcome {
                is_degraded: true,
                ..self.finish(progress, Verdict::Waiting(why), reports)
            },
            None => self.finish(progress, verdict, reports),
        }
    }

    fn begin_attempt(&self, progress: &mut Progress) {
        if progress.record.attempt != self.run.attempt() {
            progress.record.attempt = self.run.attempt();
            align::restart(progress);
            if !progress.record.retired.is_empty() {
                progress.record.pruned.clear();
            }
        }
        // An edit can come in the middle of a restore, so only a retry request ends the wait for it.
        let resumed = &mut progress.record.resumed;
        if !resumed.is_empty() && *resumed != self.run.first_attempt() {
            resumed.clear();
            for status in progress.stages.values_mut().flatten() {
                status.awaits_restore = false;
            }
        }
        self.notes.lock().job_count = progress.record.job_count;
    }

    fn finish(
        self,
        mut progress: Progress,
        verdict: Verdict,
        stages: Vec<StageOutcome>,
    ) -> Outcome {
        let notes = self.notes.into_inner();
        progress.record.job_count = progress.record.job_count.max(notes.job_count);
        size::cap_reasons(&mut progress);
        Outcome {
            progress,
            verdict,
            is_degraded: false,
            stages,
            warnings: notes.warnings,
            recheck_after: notes.recheck_after,
        }
    }

    fn recheck(&self, after: Option<Duration>) {
        let mut notes = self.notes.lock();
        notes.recheck_after = notes.recheck_after.into_iter().chain(after).min();
    }

    /// Asks to be called again by then, and returns whether that time has come.
    fn is_past(&self, deadline: Timestamp) -> bool {
        let left = Duration::try_from(deadline.duration_since(self.now))
            .ok()
            .filter(|left| !left.is_zero());
        self.recheck(left);
        left.is_none()
    }

    /// The next side effect rests on the progress being stored.
    fn store_first(&self, what: &str) -> Verdict {
        self.recheck(Some(Duration::ZERO));
        Verdict::Waiting(what.into())
    }

    /// Makes a request, unless it failed lately in the same circumstance. Then it fails the same
    /// way without being sent, however often the owner is reconciled.
    async fn paced<T>(
        &self,
        name: &str,
        circumstance: &str,
        request: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let held = self.memory.lock().held(name, circumstance);
        if let Some((failure, left)) = held {
            self.recheck(left);
            return Err(failure);
        }
        let result = request.await;
        match &result {
            Ok(_) => self.memory.lock().release(name),
            Err(failure) => {
                let delay = self.memory.lock().hold(name, circumstance, failure);
                self.recheck(delay);
            }
        }
        result
    }

    /// The client with the rights that steps have.
    fn account(&self) -> Result<Client, Failure> {
        let connect = || match &self.run.identity {
            Some(identity) => match self.shared.connection.impersonating(identity) {
                Ok(connection) => Ok(connection.client()),
                Err(error) => Err(Failure::new(Class::Invalid, error.to_string())),
            },
            None => Ok(self.shared.connection.client()),
        };
        self.account.get_or_init(connect).clone()
    }

    /// Whether the object names the owner, as it is now or as it was before a restore.
    fn owns(&self, object: &impl Resource) -> bool {
        let owner = self.shared.marks.owner_of(object);
        owner.is_some_and(|owner| self.lineage.includes(&owner))
    }

    /// Whether the object names the owner's present UID.
    fn is_marked(&self, object: &impl Resource) -> bool {
        let owner = self.shared.marks.owner_of(object);
        owner.is_some_and(|owner| owner.uid == self.run.owner.uid)
    }

    /// Fails unless the server has the owner exactly as the run does. On an old view, a Job that has
    /// run and gone would look as if it never started.
    async fn confirm_owner(&self) -> Result<(), Failure> {
        let (run, client) = (self.run, self.shared.connection.client());
        let api: Api<DynamicObject> = match &run.owner.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &run.owner_resource),
            None => Api::all_with(client, &run.owner_resource),
        };
        match found(api.get_metadata(&run.owner.name).await)? {
            Some(live) if live.metadata.resource_version == run.owner_version => Ok(()),
            _ => Err(Failure::new(
                Class::Transient,
                "its owner has changed meanwhile",
            )),
        }
    }

    /// The pods of the workload with this name, and of its namesakes. A change of one wakes the owner.
    async fn pods(
        &self,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<Vec<Arc<Pod>>, Failure> {
        let workload = workload_key(namespace, name.unwrap_or_default());
        self.shared
            .waker
            .watch_pods(&self.run.owner, workload.clone());
        self.paced("pods", "", self.shared.pods.filled(&self.shared.kinds))
            .await?;
        Ok(self.shared.pods_by_workload.get(&workload.to_string()))
    }
}
