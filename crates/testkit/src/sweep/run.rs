//! One run of a scenario.

use std::{collections::BTreeSet, time::Duration};

use futures::future::try_join_all;
use tokio::{sync::watch, task::JoinHandle, time::timeout};
use tower::BoxError;

use super::{
    invariant::Invariant,
    outcome::{Trial, Violation},
    scenario::{Launch, Scenario},
};
use crate::{Cluster, Faults, Injection, TestNamespace, background::Background};

pub(super) type Failure = (Violation, String);

/// The periods and time limits of a run. The methods of `Sweep` explain each.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    pub(super) quiet: Duration,
    pub(super) lag: Duration,
    pub(super) limit: Duration,
    pub(super) silence_limit: Duration,
}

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
    /// The layer of each controller so far.
    layers: watch::Sender<Vec<Faults>>,
}

impl<'a, S: Scenario> Run<'a, S> {
    pub(super) fn new(timing: Timing, cluster: &'a Cluster, scenario: &'a S) -> Self {
        Self {
            timing,
            cluster,
            scenario,
            layers: watch::Sender::default(),
        }
    }

    pub(super) fn traces(&self) -> Vec<String> {
        self.layers.borrow().iter().map(Faults::trace).collect()
    }

    pub(super) async fn execute(&self, trial: &Trial) -> Result<Passed, Failure> {
        let namespace = TestNamespace::create(self.cluster.client(), "sweep")
            .await
            .map_err(setup)?;
        let first = self.new_layer();
        tokio::select! {
            failure = self.supervise(first.clone(), &namespace) => failure,
            outcome = self.steps(trial, &first, &namespace) => outcome,
        }
    }

    async fn steps(
        &self,
        trial: &Trial,
        first: &Faults,
        namespace: &TestNamespace,
    ) -> Result<Passed, Failure> {
        self.step(Violation::Setup, self.scenario.prepare(namespace))
            .await?;
        self.silence(self.timing.quiet).await?;
        let mut invariants = self.scenario.invariants(namespace);
        let synced = try_join_all(
            invariants
                .iter_mut()
                .map(|invariant| invariant.monitor().check_next()),
        );
        timeout(self.timing.limit, synced)
            .await
            .map_err(|_| setup("an invariant's objects could not be listed"))?
            .map_err(broken)?;

        first.clear();
        let mut lag = None;
        match trial {
            Trial::Clean => {}
            Trial::Crash(point) => first.stop_at(*point),
            Trial::Stale(resource) => lag = Some(first.delay_watch(resource, self.timing.lag)),
        }
        // Events that are still on their way would make an idle controller look finished.
        let quiet = self.timing.quiet + lag.as_ref().map_or(Duration::ZERO, |_| self.timing.lag);
        let settle = async {
            self.step(Violation::Convergence, self.scenario.act(namespace))
                .await?;
            self.step(Violation::Convergence, self.scenario.converge(namespace))
                .await?;
            self.silence(quiet).await?;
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

        let met_fault = *trial == Trial::Clean
            || first.is_stopped()
            || lag.as_ref().map_or(0, Injection::hits) > 0;
        let passed = Passed {
            writes: first.writes().len(),
            watched: first.watched(),
            met_fault,
        };
        drop(lag);
        first.disarm();
        self.step(Violation::Setup, self.scenario.clean_up(namespace))
            .await?;
        Ok(passed)
    }

    async fn step(
        &self,
        violation: Violation,
        step: impl Future<Output = Result<(), BoxError>>,
    ) -> Result<(), Failure> {
        match timeout(self.timing.limit, step).await {
            Ok(outcome) => outcome.map_err(|error| (violation, format!("{error:?}"))),
            Err(_) => Err((
                violation,
                format!("a step took more than {:?}", self.timing.limit),
            )),
        }
    }

    /// Waits until a live controller has made no request for `period`.
    async fn silence(&self, period: Duration) -> Result<(), Failure> {
        let mut layers = self.layers.subscribe();
        let silent = async {
            loop {
                let current = layers
                    .borrow_and_update()
                    .last()
                    .cloned()
                    .unwrap_or_default();
                // One that is still starting is silent too, but proves nothing.
                current.until_first_request().await;
                current.until_quiet(period).await;
                if !current.is_stopped() {
                    return;
                }
                let _ = layers.changed().await;
            }
        };
        let limit = self.timing.silence_limit + period;
        timeout(limit, silent).await.map_err(|_| {
            if self.layers.borrow().iter().all(Faults::has_been_used) {
                (
                    Violation::Silence,
                    format!("no {period:?} passed without a request, in {limit:?}"),
                )
            } else {
                setup("the controller made no request through the layer in its `Launch`")
            }
        })
    }

    /// Keeps a controller running, and replaces it when it is stopped.
    async fn supervise(
        &self,
        mut faults: Faults,
        namespace: &TestNamespace,
    ) -> Result<Passed, Failure> {
        loop {
            let runtime = Background::start().map_err(setup)?;
            let controller = self.launch(&runtime, &faults, namespace);
            tokio::select! {
                () = faults.until_stopped() => {}
                outcome = controller => {
                    let how = outcome.map_or_else(|error| error.to_string(), |()| "it returned".to_owned());
                    return Err((Violation::ControllerEnded, how));
                }
            }
            faults = self.new_layer();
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
        };
        tokio::spawn(self.scenario.controller(launch))
    }

    fn new_layer(&self) -> Faults {
        let faults = Faults::new();
        self.layers
            .send_modify(|layers| layers.push(faults.clone()));
        faults
    }
}

impl<S> Drop for Run<'_, S> {
    /// A runtime ends in its own time, and its controller must not write into the next run.
    fn drop(&mut self) {
        self.layers.borrow().iter().for_each(Faults::stop);
    }
}

async fn check_forever(invariant: &mut Invariant) -> Result<(), String> {
    loop {
        invariant.monitor().check_next().await?;
    }
}

fn broken(detail: String) -> Failure {
    (Violation::Invariant, detail)
}

#[expect(clippy::needless_pass_by_value, reason = "it is given to `map_err`")]
fn setup(error: impl ToString) -> Failure {
    (Violation::Setup, error.to_string())
}
