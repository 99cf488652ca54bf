//! One run of a scenario.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use tokio::{task::JoinHandle, time::timeout};
use tower::BoxError;

use super::{
    invariant::Invariant,
    layers::{Layers, Timing},
    outcome::{Finding, Trial, Violation},
    scenario::{Launch, Scenario},
};
use crate::{Cluster, Faults, Injection, TestNamespace, background::Background};

pub(super) struct Passed {
    /// How many writes the first controller made, from the action to the silence.
    pub(super) writes: usize,
    pub(super) watched: BTreeSet<String>,
    pub(super) met_fault: bool,
}

pub(super) struct Run<'a, S> {
    timing: Timing,
    cluster: &'a Cluster,
    scenario: &'a S,
    trial: &'a Trial,
    pub(super) layers: Layers,
}

impl<'a, S: Scenario> Run<'a, S> {
    pub(super) fn new(
        timing: Timing,
        cluster: &'a Cluster,
        scenario: &'a S,
        trial: &'a Trial,
    ) -> Self {
        Self {
            timing,
            cluster,
            scenario,
            trial,
            layers: Layers::new(timing, matches!(trial, Trial::Stale(_))),
        }
    }

    pub(super) async fn execute(&self) -> Result<Passed, Finding> {
        self.step(Violation::Setup, self.scenario.reset()).await?;
        let namespace = TestNamespace::create(self.cluster.client(), "sweep")
            .await
            .map_err(Finding::setup)?;
        let first = self.layers.add();
        tokio::select! {
            failure = self.supervise(first.clone(), &namespace) => failure,
            outcome = self.steps(&first, &namespace) => outcome,
        }
    }

    async fn steps(&self, first: &Faults, namespace: &TestNamespace) -> Result<Passed, Finding> {
        self.step(Violation::Setup, self.scenario.prepare(namespace))
            .await?;
        self.layers.silence_for(self.timing.quiet).await?;
        let mut invariants = self.scenario.invariants(namespace);
        let synced = try_join_all(
            invariants
                .iter_mut()
                .map(|invariant| invariant.monitor().check_next()),
        );
        timeout(self.timing.limit, synced)
            .await
            .map_err(|_| Finding::setup("an invariant's objects could not be listed"))?
            .map_err(broken)?;

        first.clear();
        let injection = match self.trial {
            Trial::Clean => None,
            Trial::Crash(point) => {
                first.stop_at(*point);
                None
            }
            Trial::LostReply(nth) => Some(first.lose_reply_to(*nth)),
            Trial::Stale(resource) => Some(first.delay_watch(resource, self.timing.lag)),
        };
        let settle = async {
            self.step(Violation::Convergence, self.scenario.act(namespace))
                .await?;
            self.step(Violation::Convergence, self.scenario.converge(namespace))
                .await?;
            self.layers.silence().await?;
            self.step(Violation::Convergence, self.scenario.converge(namespace))
                .await
        };
        let settled = tokio::select! {
            Err(detail) = try_join_all(invariants.iter_mut().map(check_forever)) => return Err(broken(detail)),
            settled = settle => settled,
        };
        // Before `settled`: a broken invariant is the likelier cause of a failure to converge.
        try_join_all(
            invariants
                .iter_mut()
                .map(|invariant| invariant.monitor().check_present()),
        )
        .await
        .map_err(broken)?;
        settled?;

        let met_fault = *self.trial == Trial::Clean
            || first.is_stopped()
            || injection.as_ref().map_or(0, Injection::hits) > 0;
        let passed = Passed {
            writes: first.writes().len(),
            watched: first.watched(),
            met_fault,
        };
        drop(injection);
        first.disarm();
        self.step(Violation::Setup, self.scenario.clean_up(namespace))
            .await?;
        Ok(passed)
    }

    async fn step(
        &self,
        violation: Violation,
        step: impl Future<Output = Result<(), BoxError>>,
    ) -> Result<(), Finding> {
        let limit = self.timing.limit;
        match timeout(limit, step).await {
            Ok(outcome) => outcome.map_err(|error| match error.downcast::<Finding>() {
                Ok(finding) => *finding,
                Err(error) => Finding::new(violation, format!("{error:?}")),
            }),
            Err(_) => Err(Finding::new(
                violation,
                format!("a step took more than {limit:?}"),
            )),
        }
    }

    /// Keeps a controller running, and replaces it when it is stopped.
    async fn supervise(
        &self,
        mut faults: Faults,
        namespace: &TestNamespace,
    ) -> Result<Passed, Finding> {
        loop {
            let runtime = Background::start().map_err(Finding::setup)?;
            let controller = self.launch(&runtime, &faults, namespace);
            tokio::select! {
                () = faults.until_stopped() => {}
                outcome = controller => {
                    let how = outcome.map_or_else(|error| error.to_string(), |()| "it returned".to_owned());
                    return Err(Finding::new(Violation::ControllerEnded, how));
                }
            }
            faults = self.layers.add();
        }
    }

    fn launch(
        &self,
        runtime: &Background,
        faults: &Faults,
        namespace: &TestNamespace,
    ) -> JoinHandle<()> {
        let _entered = runtime.handle().enter();
        let launch = Launch {
            config: self.cluster.config(),
            faults: faults.clone(),
            namespace: namespace.name().to_owned(),
            trial: self.trial.clone(),
            layers: self.layers.clone(),
        };
        tokio::spawn(self.scenario.controller(launch))
    }
}

impl<S> Drop for Run<'_, S> {
    /// A runtime ends in its own time, and its controller must not write into the next run.
    fn drop(&mut self) {
        self.layers.each().iter().for_each(Faults::stop);
    }
}

async fn check_forever(invariant: &mut Invariant) -> Result<(), String> {
    loop {
        invariant.monitor().check_next().await?;
    }
}

fn broken(detail: String) -> Finding {
    Finding::new(Violation::Invariant, detail)
}
