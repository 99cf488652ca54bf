//! One call of the executor.

mod apply;
mod desired;
mod jobs;
mod ownership;
mod ready;
mod removal;
mod stage;
mod target;
mod teardown;

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::{Client, Resource, core::GroupVersionKind};
use parking_lot::Mutex;
use serde_json::json;
use windlass_api::steps::Progress;
use windlass_conditions::Phase;

use crate::{
    Executor, Outcome, Run, StageOutcome, Verdict, align,
    executor::Shared,
    failure::{Class, Failure},
    memory::Memory,
    outcome::NOT_STARTED,
    size, wanted,
    workload::workload_key,
};

pub(crate) struct Pass<'a> {
    shared: &'a Shared,
    run: &'a Run<'a>,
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
            now: Timestamp::now(),
            memory,
            account: OnceLock::new(),
            notes: Mutex::default(),
        }
    }

    pub(crate) async fn observe(self, mut progress: Progress) -> Outcome {
        self.settle_jobs(&mut progress).await;
        self.finish(progress, Verdict::Waiting("paused".into()), Vec::new())
    }

    pub(crate) async fn advance(self, mut progress: Progress) -> Outcome {
        let run = self.run;
        self.settle_jobs(&mut progress).await;
        let mut aligned = progress.clone();
        let checked =
            wanted::compile(&run.stages, &run.owner, &self.shared.marks).and_then(|stages| {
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

        let mut verdict = if has_new_object {
            self.store_first("recording the steps")
        } else {
            Verdict::Done
        };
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
        self.finish(progress, verdict, reports)
    }

    fn begin_attempt(&self, progress: &mut Progress) {
        if progress.record.attempt != self.run.attempt() {
            progress.record.attempt = self.run.attempt();
            align::restart(progress);
            if !progress.record.retired.is_empty() {
                progress.record.pruned.clear();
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

    fn owns(&self, object: &impl Resource) -> bool {
        self.shared
            .marks
            .owner_of(object)
            .is_some_and(|owner| owner.uid == self.run.owner.uid)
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
