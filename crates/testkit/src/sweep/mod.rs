//! Runs a scenario once for each way in which its controller could be interrupted.

mod invariant;
mod layers;
mod outcome;
mod program;
mod run;
mod scenario;

use std::{collections::BTreeSet, env, ops::ControlFlow, time::Duration};

use rand::{RngExt as _, SeedableRng as _, rngs::StdRng};

pub use self::{
    invariant::Invariant,
    outcome::{SweepFailure, SweepReport, Trial, Verdict, Violation},
    program::{Program, Until},
    scenario::{Launch, Scenario},
};
use self::{
    layers::Timing,
    outcome::{Finding, REPLAY},
    run::{Passed, Run},
};
use crate::{Cluster, CrashPoint, Error, Faults};

const EXTENT: &str = "WINDLASS_SWEEP";
const LOG: &str = "WINDLASS_SWEEP_LOG";

/// Runs a [`Scenario`] cleanly to learn its writes, then with a crash before and after each of
/// them, and then with each of the controller's watches lagging.
///
/// Every run must keep the invariants throughout, converge, and end in silence.
///
/// ```no_run
/// use windlass_testkit::{Cluster, Scenario, Sweep, SweepFailure};
///
/// # async fn example(cluster: &Cluster, fill: impl Scenario) -> Result<(), SweepFailure> {
/// let report = Sweep::new("fill").sample(8, 42).run(cluster, &fill).await?;
/// println!("{} runs passed", report.passed.len());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Sweep {
    name: String,
    only: Option<Trial>,
    sample: Option<(usize, u64)>,
    loses_replies: bool,
    timing: Timing,
}

impl Sweep {
    /// A full sweep. `WINDLASS_SWEEP_REPLAY=NAME:TRIAL` narrows the sweep of that name to one [`Trial`].
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            only: None,
            sample: None,
            loses_replies: false,
            timing: Timing {
                quiet: Duration::from_millis(500),
                lag: Duration::from_millis(500),
                limit: Duration::from_mins(3),
                silence_limit: Duration::from_secs(30),
            },
        }
    }

    /// Makes only this run.
    pub fn only(self, trial: Trial) -> Self {
        Self {
            only: Some(trial),
            ..self
        }
    }

    /// After the clean run, makes only `count` of the others, spread from the first write to the
    /// stale watches and chosen by `seed`. `WINDLASS_SWEEP=all` overrides this.
    pub fn sample(self, count: usize, seed: u64) -> Self {
        Self {
            sample: Some((count, seed)),
            ..self
        }
    }

    /// Also makes a run for each write in which its reply is lost, and the controller lives on.
    pub fn losing_replies(mut self) -> Self {
        self.loses_replies = true;
        self
    }

    /// Silence is `period` without a request (500 ms by default), which must begin within `limit`
    /// (30 s). A loop that is slower than `period` goes unnoticed.
    pub fn silence(mut self, period: Duration, limit: Duration) -> Self {
        (self.timing.quiet, self.timing.silence_limit) = (period, limit);
        self
    }

    /// How far a stale watch lags. The default is 500 ms.
    pub fn lag(mut self, lag: Duration) -> Self {
        self.timing.lag = lag;
        self
    }

    /// How long each of the scenario's steps may take. The default is three minutes, so that a
    /// wait inside it fails first, and says more.
    pub fn step_limit(mut self, limit: Duration) -> Self {
        self.timing.limit = limit;
        self
    }

    /// Makes the runs, one after another. If they pass, and `WINDLASS_SWEEP_LOG` names a file, their
    /// counts are appended to it as a line of JSON.
    ///
    /// # Errors
    ///
    /// At the first run that fails, with its requests and how to replay it.
    pub async fn run(
        &self,
        cluster: &Cluster,
        scenario: &impl Scenario,
    ) -> Result<SweepReport, SweepFailure> {
        let stop_at_a_failure = |_: &_, verdict: Verdict<'_>, _| match verdict {
            Verdict::Failed(_) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        let mut report = self.survey(cluster, scenario, stop_at_a_failure).await?;
        if let Some(failure) = report.failures.pop() {
            return Err(failure);
        }
        if let Some(log) = env::var_os(LOG) {
            report
                .append_to(log.as_ref(), &self.name)
                .map_err(|error| {
                    self.unusable(format!("the file in {LOG} can't be written: {error}"))
                })?;
        }
        Ok(report)
    }

    /// Like [`run`](Self::run), but it goes on after a run that fails, unless that is a clean one.
    ///
    /// `progress` hears of each run, and of how many are left once that is known. It may end the sweep.
    ///
    /// # Errors
    ///
    /// If there is nothing to sweep, or a variable of the environment is malformed.
    pub async fn survey<S: Scenario>(
        &self,
        cluster: &Cluster,
        scenario: &S,
        mut progress: impl FnMut(&Trial, Verdict<'_>, Option<usize>) -> ControlFlow<()>,
    ) -> Result<SweepReport, SweepFailure> {
        let sample = self.extent().map_err(|why| self.unusable(why))?;
        let replay = self.replay().map_err(|why| self.unusable(why))?;
        let only = replay.or_else(|| self.only.clone());
        let mut report = SweepReport::default();
        let mut trials: Vec<_> = only.iter().cloned().collect();
        let clean_runs = if S::COMPARES {
            trials.retain(|trial| *trial != Trial::Clean);
            2
        } else {
            usize::from(only.is_none())
        };
        for _ in 0..clean_runs {
            let outcome = self.attempt(cluster, scenario, &Trial::Clean).await;
            if let Ok(clean) = &outcome {
                if clean.writes == 0 {
                    let detail = "the controller made no write, so there is nothing to sweep";
                    return Err(self.unusable(detail.to_owned()));
                }
                if only.is_none() && report.writes < Some(clean.writes) {
                    report.writes = Some(clean.writes);
                    let loses_replies = self.loses_replies || S::COMPARES;
                    trials = choose(every(clean.writes, &clean.watched, loses_replies), sample);
                }
            }
            let verdict = record(&mut report, &Trial::Clean, outcome);
            if progress(&Trial::Clean, verdict, None).is_break() || !report.failures.is_empty() {
                return Ok(report);
            }
        }
        for (done, trial) in (1..).zip(&trials) {
            let outcome = self.attempt(cluster, scenario, trial).await;
            let verdict = record(&mut report, trial, outcome);
            if progress(trial, verdict, Some(trials.len() - done)).is_break() {
                break;
            }
        }
        Ok(report)
    }

    fn extent(&self) -> Result<Option<(usize, u64)>, String> {
        match env::var(EXTENT).unwrap_or_default().as_str() {
            "" => Ok(self.sample),
            "all" => Ok(None),
            other => Err(format!("{EXTENT} is {other:?}, and can only be all")),
        }
    }

    fn replay(&self) -> Result<Option<Trial>, String> {
        let wanted = env::var(REPLAY).unwrap_or_default();
        let trial = match wanted.rsplit_once(':') {
            Some((name, trial)) if name == self.name => trial.parse().map(Some),
            None if !wanted.is_empty() => {
                Err(Error::Invalid(format!("{wanted:?} is not NAME:TRIAL")))
            }
            _ => Ok(None),
        };
        trial.map_err(|error| format!("in {REPLAY}, {error}"))
    }

    fn unusable(&self, detail: String) -> SweepFailure {
        self.failure(&Trial::Clean, Finding::setup(detail))
    }

    async fn attempt(
        &self,
        cluster: &Cluster,
        scenario: &impl Scenario,
        trial: &Trial,
    ) -> Result<Passed, SweepFailure> {
        let run = Run::new(self.timing, cluster, scenario, trial);
        Box::pin(run.execute()).await.map_err(|finding| {
            let (layers, writes) = (run.layers.each(), run.layers.writes());
            let write = trial.write().and_then(|nth| writes.get(nth - 1));
            SweepFailure {
                write: write.map(ToString::to_string),
                output: scenario.output(),
                traces: layers.iter().map(Faults::trace).collect(),
                ..self.failure(trial, finding)
            }
        })
    }

    fn failure(&self, trial: &Trial, finding: Finding) -> SweepFailure {
        SweepFailure {
            sweep: self.name.clone(),
            trial: trial.clone(),
            violation: finding.violation,
            detail: finding.detail,
            write: None,
            output: String::new(),
            traces: Vec::new(),
        }
    }
}

fn record<'a>(
    report: &'a mut SweepReport,
    trial: &Trial,
    outcome: Result<Passed, SweepFailure>,
) -> Verdict<'a> {
    match outcome {
        Ok(passed) if passed.met_fault => {
            report.passed.push(trial.clone());
            Verdict::Passed
        }
        Ok(_) => {
            report.unreached.push(trial.clone());
            Verdict::Unreached
        }
        Err(failure) => Verdict::Failed(report.failures.push_mut(failure)),
    }
}

fn every(writes: usize, watched: &BTreeSet<String>, loses_replies: bool) -> Vec<Trial> {
    let at = |nth| {
        let crashes = [CrashPoint::BeforeWrite(nth), CrashPoint::AfterWrite(nth)];
        let lost = loses_replies.then_some(Trial::LostReply(nth));
        crashes.map(Trial::Crash).into_iter().chain(lost)
    };
    let stale = watched.iter().cloned().map(Trial::Stale);
    (1..=writes).flat_map(at).chain(stale).collect()
}

fn choose(all: Vec<Trial>, sample: Option<(usize, u64)>) -> Vec<Trial> {
    let Some((count, seed)) = sample else {
        return all;
    };
    let (count, mut rng) = (count.min(all.len()), StdRng::seed_from_u64(seed));
    // One from each stretch. Free draws can all land among the last writes and the stale watches.
    let stretch = |nth: usize| nth * all.len() / count..(nth + 1) * all.len() / count;
    (0..count)
        .map(|nth| all[rng.random_range(stretch(nth))].clone())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_depends_only_on_its_seed() {
        let choose = |count, seed| {
            choose(
                every(20, &["pods".to_owned()].into(), false),
                Some((count, seed)),
            )
        };
        assert_eq!(choose(5, 1).len(), 5);
        assert_eq!(choose(5, 1), choose(5, 1));
        assert_ne!(choose(5, 1), choose(5, 2));
        assert_eq!(choose(100, 1).len(), 41);
    }

    #[test]
    fn every_sample_has_an_early_crash() {
        let is_early = |trial: &Trial| every(5, &BTreeSet::new(), false).contains(trial);
        for seed in 0..100 {
            let sample = choose(
                every(14, &["jobs".into(), "pods".into()].into(), false),
                Some((3, seed)),
            );
            assert!(is_early(&sample[0]), "{sample:?}");
        }
    }
}
