//! What a sweep has found, for people and for programs.

use std::fmt;

use serde::Serialize;
use windlass_cli::one_line;
use windlass_testkit::{SweepFailure, SweepReport, Trial, Violation};

#[derive(Serialize)]
pub(crate) struct Report {
    /// Of a clean run. A replay doesn't count them.
    writes: Option<usize>,
    passed: Vec<String>,
    unreached: Vec<String>,
    failures: Vec<Failure>,
}

#[derive(Serialize)]
pub(crate) struct Failure {
    run: String,
    violation: Violation,
    write: Option<String>,
    details: Vec<String>,
    replay: String,
    /// The last lines that the program printed.
    output: Vec<String>,
    /// Those of each process in turn.
    requests: Vec<Vec<String>>,
    #[serde(skip)]
    is_verbose: bool,
}

impl Report {
    pub(crate) fn new(report: &SweepReport, is_replay: bool) -> Self {
        let names = |trials: &[Trial]| trials.iter().map(Trial::to_string).collect();
        Self {
            writes: report.writes,
            passed: names(&report.passed),
            unreached: names(&report.unreached),
            failures: (report.failures.iter())
                .map(|failure| Failure::new(failure, is_replay))
                .collect(),
        }
    }
}

impl Failure {
    fn new(failure: &SweepFailure, is_replay: bool) -> Self {
        Self {
            run: failure.trial.to_string(),
            violation: failure.violation,
            write: failure.write.as_deref().map(|write| lines(write).concat()),
            details: lines(&failure.detail),
            replay: format!("--replay {}", failure.trial),
            output: lines(&failure.output),
            requests: failure.traces.iter().map(|trace| lines(trace)).collect(),
            is_verbose: is_replay || failure.trial == Trial::Clean,
        }
    }
}

/// Text from the program or the cluster, made unable to steer the terminal.
pub(crate) fn lines(text: &str) -> Vec<String> {
    text.lines().map(one_line).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for failure in &self.failures {
            writeln!(f, "{failure}")?;
        }
        let (passed, failed) = (self.passed.len(), self.failures.len());
        write!(f, "{passed} passed, {failed} failed")?;
        if !self.unreached.is_empty() {
            write!(f, ", {} didn't meet their fault", self.unreached.len())?;
        }
        writeln!(f)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", self.run, self.violation)?;
        let mut section = |title: &str, lines: &[String]| {
            let titles = std::iter::once(title).chain(std::iter::repeat(""));
            (titles.zip(lines)).try_for_each(|(title, line)| writeln!(f, "  {title:<12}{line}"))
        };
        section("write", self.write.as_slice())?;
        section("found", &self.details)?;
        if self.is_verbose {
            for (number, requests) in (1..).zip(&self.requests) {
                section(&format!("process {number}"), requests)?;
            }
        }
        if self.is_verbose || self.violation == Violation::ControllerEnded {
            section("output", &self.output)?;
        }
        section("replay", std::slice::from_ref(&self.replay))
    }
}
