//! A scenario that needs no code: any program, judged by its own clean runs.

mod compare;
mod objects;
mod process;
mod proxy;
mod until;

use std::{
    collections::HashSet,
    ffi::OsString,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use kube::{ResourceExt as _, api::DynamicObject};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tower::BoxError;
use windlass_health::name::is_built_in_group;

pub use self::until::Until;
use self::{
    compare::{Reference, title},
    objects::{Interest, Kinds, note_writes},
    process::Supervisor,
};
use super::{
    invariant::Invariant,
    outcome::{Finding, Trial, Violation},
    scenario::{Launch, Scenario},
};
use crate::{Cluster, TestNamespace, wait::RETRY};

/// More lines of a finding are only counted.
const SHOWN: usize = 20;

/// A [`Scenario`] for an operator in any language, which gets a `KUBECONFIG` that leads through the faults.
///
/// Each run applies the manifests in the namespace `default`, waits for the [`Until`]s and for
/// silence, and deletes what it applied. It must make the same objects as the clean runs and no more
/// Jobs, and leave nothing behind. It needs a cluster to itself.
///
/// ```no_run
/// use windlass_testkit::{BoxError, Cluster, Program, Sweep};
///
/// # async fn example(crds: &str, widget: &str) -> Result<(), BoxError> {
/// let cluster = Cluster::builder().manifests(crds).start().await?;
/// let operator = Program::new(&cluster, ["./operator", "--verbose"])
///     .apply(widget)
///     .until("widget/first=Ready".parse()?);
/// Sweep::new("widget").run(&cluster, &operator).await?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Program<'a> {
    cluster: &'a Cluster,
    supervisor: Arc<Supervisor>,
    manifests: Vec<String>,
    goals: Vec<Until>,
    ignored: Vec<String>,
    kept: Vec<String>,
    limit: Duration,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// Of the run that is under way, or was last.
    launch: Option<Launch>,
    /// The UIDs of what existed before that run applied anything.
    earlier: Option<Arc<HashSet<String>>>,
    interest: Interest,
    first_clean: Option<Vec<Value>>,
    reference: Option<Arc<Reference>>,
    clean_jobs: usize,
}

impl<'a> Program<'a> {
    /// The program and its arguments.
    pub fn new(cluster: &'a Cluster, command: impl IntoIterator<Item: Into<OsString>>) -> Self {
        let command = command.into_iter().map(Into::into).collect();
        Self {
            cluster,
            supervisor: Arc::new(Supervisor::new(cluster, command)),
            manifests: Vec::new(),
            goals: Vec::new(),
            ignored: Vec::new(),
            kept: Vec::new(),
            limit: Duration::from_mins(1),
            memory: Mutex::default(),
        }
    }

    /// Adds YAML documents that each run applies, and then deletes in reverse.
    pub fn apply(mut self, yaml: impl Into<String>) -> Self {
        self.manifests.push(yaml.into());
        self
    }

    /// Adds a state that the program must bring about.
    pub fn until(mut self, goal: Until) -> Self {
        self.goals.push(goal);
        self
    }

    /// Leaves a field out of the comparison, such as `status.attempts`, with all that is in it.
    pub fn ignore(mut self, path: &str) -> Self {
        self.ignored.push(path.trim_start_matches('.').into());
        self
    }

    /// Lets objects of this kind stay after the deletion, as claims often should.
    pub fn may_keep(mut self, kind: impl Into<String>) -> Self {
        self.kept.push(kind.into());
        self
    }

    /// How long the program has to reach each state. The default is 60 s. A run waits for up to three in one
    /// step, so a longer time needs a longer [`step_limit`](crate::Sweep::step_limit).
    pub fn within(mut self, limit: Duration) -> Self {
        self.limit = limit;
        self
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn launch(&self) -> Result<Launch, BoxError> {
        let launch = self.memory().launch.clone();
        Ok(launch.ok_or("the program hasn't been started")?)
    }

    async fn kinds(&self) -> crate::Result<Kinds> {
        Kinds::discover(self.cluster.client()).await
    }

    /// Waits until nothing is amiss. A program may be silent for a while before it tries again.
    async fn demand(
        &self,
        violation: Violation,
        amiss: impl AsyncFn() -> Result<Vec<String>, BoxError>,
    ) -> Result<(), BoxError> {
        let deadline = Instant::now() + self.limit;
        loop {
            let lines = amiss().await?;
            if lines.is_empty() {
                return Ok(());
            }
            if Instant::now() >= deadline {
                return Err(finding(violation, lines));
            }
            sleep(RETRY).await;
        }
    }

    async fn unmet(
        &self,
        kinds: &Kinds,
        applied: &[DynamicObject],
    ) -> Result<Vec<String>, BoxError> {
        let mut lines = Vec::new();
        for goal in &self.goals {
            let kind = kinds.named(&goal.kind).map_err(Finding::setup)?;
            // An object that wasn't applied is looked for beside the last that was.
            let is_it = |it: &&DynamicObject| {
                it.name_any() == goal.name && kinds.of(it).is_ok_and(|own| own == kind)
            };
            let nearest = applied.iter().find(is_it).or(applied.last());
            let namespace = nearest.and_then(DynamicObject::namespace);
            let api = kinds.api(kind, Some(namespace.as_deref().unwrap_or("default")));
            let state = match api.get_opt(&goal.name).await? {
                Some(object) => goal.check(&json!(object)),
                None => Err("it doesn't exist".into()),
            };
            lines.extend(state.err().map(|why| format!("{goal}: {why}")));
        }
        Ok(lines)
    }

    /// What the run has made, of the kinds that were applied or that the program has ever written.
    async fn made(&self, kinds: &Kinds) -> Result<Vec<DynamicObject>, BoxError> {
        let writes = self.launch()?.layers.writes();
        let (interest, earlier) = {
            let mut memory = self.memory();
            note_writes(&mut memory.interest, writes);
            (memory.interest.clone(), memory.earlier.clone())
        };
        match earlier {
            Some(earlier) => Ok(kinds.made(&interest, &earlier).await?),
            None => Ok(Vec::new()),
        }
    }

    /// Learns from the first two clean runs, and holds any other run to that.
    async fn compare(&self, kinds: &Kinds) -> Result<(), BoxError> {
        let snapshot = async || -> Result<Vec<Value>, BoxError> {
            Ok(self.made(kinds).await?.iter().map(|it| json!(it)).collect())
        };
        let reference = self.memory().reference.clone();
        if let Some(reference) = reference {
            let differences = async || Ok(reference.differences(&snapshot().await?));
            return self.demand(Violation::Difference, differences).await;
        }
        let (objects, mut memory) = (snapshot().await?, self.memory());
        let Some(first) = &memory.first_clean else {
            memory.first_clean = Some(objects);
            return Ok(());
        };
        let learnt = Reference::learn(first, &objects, &self.ignored);
        memory.reference = Some(Arc::new(
            learnt.map_err(|lines| finding(Violation::Difference, lines))?,
        ));
        Ok(())
    }

    fn count_jobs(&self) -> Result<(), BoxError> {
        let launch = self.launch()?;
        let created = launch.layers.writes().into_iter().filter(|write| {
            (&*write.group, &*write.resource, write.status()) == ("batch", "jobs", Some(201))
        });
        let created: Vec<_> = created.map(|write| write.to_string()).collect();
        let mut memory = self.memory();
        if launch.trial == Trial::Clean {
            memory.clean_jobs = memory.clean_jobs.max(created.len());
        }
        if created.len() <= memory.clean_jobs {
            return Ok(());
        }
        let count = format!("{} in place of {}", created.len(), memory.clean_jobs);
        let lines = [count].into_iter().chain(created).collect();
        Err(finding(Violation::ExtraJobs, lines))
    }
}

impl Scenario for Program<'_> {
    const COMPARES: bool = true;

    async fn reset(&self) -> Result<(), BoxError> {
        self.supervisor.kill();
        self.supervisor.clear_output()?;
        if self.memory().launch.is_none() {
            return Ok(());
        }
        let kinds = self.kinds().await?;
        let remove = async || {
            let left = self.made(&kinds).await?;
            for object in &left {
                kinds.force_away(object).await?;
            }
            let stuck = |object| format!("{} can't be removed", title(&json!(object)));
            Ok(left.iter().map(stuck).collect())
        };
        self.demand(Violation::Setup, remove).await?;
        self.memory().earlier = None;
        Ok(())
    }

    fn controller(&self, launch: Launch) -> impl Future<Output = ()> + Send + 'static {
        self.supervisor.kill();
        self.memory().launch = Some(launch.clone());
        let supervisor = self.supervisor.clone();
        async move { supervisor.run(launch).await }
    }

    fn invariants(&self, _: &TestNamespace) -> Vec<Invariant> {
        Vec::new()
    }

    async fn act(&self, _: &TestNamespace) -> Result<(), BoxError> {
        let (kinds, mut applied) = (self.kinds().await?, Vec::new());
        for kind in &self.kept {
            kinds.named(kind).map_err(Finding::setup)?;
        }
        let earlier = kinds.uids().await?;
        self.memory().earlier = Some(Arc::new(earlier));
        for yaml in &self.manifests {
            let stored = self.cluster.apply(yaml).await;
            applied.extend(stored.map_err(|error| Finding::setup(format!("{error:?}")))?);
        }
        let kinds = self.kinds().await?;
        for object in &applied {
            let kind = kinds.of(object)?;
            // Only a custom resource's status can be the program's without a write of its own.
            let is_custom = !is_built_in_group(&kind.group);
            let key = (kind.group.clone(), kind.plural.clone());
            *self.memory().interest.entry(key).or_default() |= is_custom;
        }

        let unmet = async || self.unmet(&kinds, &applied).await;
        self.demand(Violation::Convergence, unmet).await?;
        self.launch()?.layers.silence().await?;
        self.demand(Violation::Convergence, unmet).await?;
        self.count_jobs()?;
        self.compare(&kinds).await?;

        for object in applied.iter().rev() {
            let stays = async || {
                let line = format!("{} is deleted, but doesn't go", title(&json!(object)));
                Ok(Vec::from_iter(
                    (!kinds.delete(object).await?).then_some(line),
                ))
            };
            self.demand(Violation::Convergence, stays).await?;
        }
        Ok(())
    }

    async fn converge(&self, _: &TestNamespace) -> Result<(), BoxError> {
        let kinds = self.kinds().await?;
        let kept = self.kept.iter().map(|kind| kinds.named(kind));
        let kept = kept.collect::<Result<Vec<_>, _>>()?;
        let left = async || {
            let mut left = self.made(&kinds).await?;
            left.retain(|object| !kinds.of(object).is_ok_and(|kind| kept.contains(&kind)));
            Ok(left.iter().map(|object| title(&json!(object))).collect())
        };
        self.demand(Violation::Leftovers, left).await?;
        self.count_jobs()
    }

    fn output(&self) -> String {
        self.supervisor.output()
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        self.supervisor.kill();
    }
}

impl fmt::Debug for Program<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("goals", &self.goals)
            .finish_non_exhaustive()
    }
}

fn finding(violation: Violation, mut lines: Vec<String>) -> BoxError {
    let hidden = lines.len().saturating_sub(SHOWN);
    lines.truncate(SHOWN);
    lines.extend((hidden > 0).then(|| format!("and {hidden} more")));
    Finding::new(violation, lines.join("\n")).into()
}
