//! Runs a scenario once for each way in which its controller could be interrupted.

mod invariant;
mod outcome;
mod run;
mod scenario;

use std::{collections::BTreeSet, env, time::Duration};

use rand::{RngExt as _, SeedableRng as _, rngs::StdRng};

pub use self::{
    invariant::Invariant,
    outcome::{SweepFailure, SweepReport, Trial, Violation},
    scenario::{Launch, Scenario},
};
use self::{
    outcome::REPLAY,
    run::{Passed, Run, Timing},
};
use crate::{Cluster, CrashPoint, Error};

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
    timing: Timing,
}

impl Sweep {
    /// A full sweep. `WINDLASS_SWEEP_REPLAY=NAME:TRIAL` narrows the sweep of that name to one [`Trial`].
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            only: None,
            sample: None,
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
        let mut report = SweepReport::default();
        let sample = match env::var(EXTENT).unwrap_or_default().as_str() {
            "" => self.sample,
            "all" => None,
            other => {
                return Err(self.unusable(format!("{EXTENT} is {other:?}, and can only be all")));
            }
        };
        let trials = if let Some(trial) = self.replay()?.or_else(|| self.only.clone()) {
            vec![trial]
        } else {
            let clean = self.attempt(cluster, scenario, &Trial::Clean).await?;
            let writes = clean.writes;
            if writes == 0 {
                let detail = "the controller made no write, so there is nothing to sweep";
                return Err(self.unusable(detail.to_owned()));
            }
            report.writes = Some(writes);
            report.passed.push(Trial::Clean);
            choose(writes, clean.watched, sample)
        };
        for trial in trials {
            let passed = self.attempt(cluster, scenario, &trial).await?;
            if passed.met_fault {
                &mut report.passed
            } else {
                &mut report.unreached
            }
            .push(trial);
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

    fn replay(&self) -> Result<Option<Trial>, SweepFailure> {
        let wanted = env::var(REPLAY).unwrap_or_default();
        let trial = match wanted.rsplit_once(':') {
            Some((name, trial)) if name == self.name => trial.parse().map(Some),
            None if !wanted.is_empty() => {
                Err(Error::Invalid(format!("{wanted:?} is not NAME:TRIAL")))
            }
            _ => Ok(None),
        };
        trial.map_err(|error| self.unusable(format!("in {REPLAY}, {error}")))
    }

    fn unusable(&self, detail: String) -> SweepFailure {
        self.failure(&Trial::Clean, Violation::Setup, detail)
    }

    async fn attempt(
        &self,
        cluster: &Cluster,
        scenario: &impl Scenario,
        trial: &Trial,
    ) -> Result<Passed, SweepFailure> {
        let run = Run::new(self.timing, cluster, scenario);
        Box::pin(run.execute(trial))
            .await
            .map_err(|(violation, detail)| SweepFailure {
                traces: run.traces(),
                ..self.failure(trial, violation, detail)
            })
    }

    fn failure(&self, trial: &Trial, violation: Violation, detail: String) -> SweepFailure {
        SweepFailure {
            sweep: self.name.clone(),
            trial: trial.clone(),
            violation,
            detail,
            traces: Vec::new(),
        }
    }
}

fn choose(writes: usize, watched: BTreeSet<String>, sample: Option<(usize, u64)>) -> Vec<Trial> {
    let crashes =
        (1..=writes).flat_map(|nth| [CrashPoint::BeforeWrite(nth), CrashPoint::AfterWrite(nth)]);
    let all: Vec<_> = crashes
        .map(Trial::Crash)
        .chain(watched.into_iter().map(Trial::Stale))
        .collect();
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
        let choose = |count, seed| choose(20, ["pods".to_owned()].into(), Some((count, seed)));
        assert_eq!(choose(5, 1).len(), 5);
        assert_eq!(choose(5, 1), choose(5, 1));
        assert_ne!(choose(5, 1), choose(5, 2));
        assert_eq!(choose(100, 1).len(), 41);
    }

    #[test]
    fn every_sample_has_an_early_crash() {
        let is_early = |trial: &Trial| choose(5, BTreeSet::new(), None).contains(trial);
        for seed in 0..100 {
            let sample = choose(14, ["jobs".into(), "pods".into()].into(), Some((3, seed)));
            assert!(is_early(&sample[0]), "{sample:?}");
        }
    }
}
