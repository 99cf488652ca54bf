//! Which run it was, and how it went.

use std::{
    fmt,
    fs::File,
    io::{self, Write as _},
    path::Path,
    str::FromStr,
};

use serde::Serialize;
use serde_json::json;

use crate::{CrashPoint, Error};

pub(super) const REPLAY: &str = "WINDLASS_SWEEP_REPLAY";

/// What goes wrong in one run of a [`Sweep`](crate::Sweep).
///
/// As text: `clean`, `before-write-3`, `after-write-3`, `lost-reply-3` or `stale-pods`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trial {
    /// Nothing.
    Clean,
    /// The controller dies, and a fresh one takes over.
    Crash(CrashPoint),
    /// The server handles this write, and the connection breaks before the reply. The controller lives on.
    LostReply(usize),
    /// The controller's watches on this resource lag.
    Stale(String),
}

impl Trial {
    /// The number of the write that it strikes, from 1.
    pub(super) fn write(&self) -> Option<usize> {
        match self {
            Self::Crash(CrashPoint::BeforeWrite(nth) | CrashPoint::AfterWrite(nth))
            | Self::LostReply(nth) => Some(*nth),
            Self::Clean | Self::Stale(_) => None,
        }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Clean => write!(f, "clean"),
            Self::Crash(CrashPoint::BeforeWrite(nth)) => write!(f, "before-write-{nth}"),
            Self::Crash(CrashPoint::AfterWrite(nth)) => write!(f, "after-write-{nth}"),
            Self::LostReply(nth) => write!(f, "lost-reply-{nth}"),
            Self::Stale(resource) => write!(f, "stale-{resource}"),
        }
    }
}

impl FromStr for Trial {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let numbered = (text.rsplit_once('-'))
            .and_then(|(kind, nth)| Some((kind, nth.parse().ok().filter(|nth| *nth > 0)?)));
        match (text, numbered, text.strip_prefix("stale-")) {
            ("clean", ..) => Ok(Self::Clean),
            (_, Some(("before-write", nth)), _) => Ok(Self::Crash(CrashPoint::BeforeWrite(nth))),
            (_, Some(("after-write", nth)), _) => Ok(Self::Crash(CrashPoint::AfterWrite(nth))),
            (_, Some(("lost-reply", nth)), _) => Ok(Self::LostReply(nth)),
            (.., Some(resource)) if !resource.is_empty() => Ok(Self::Stale(resource.to_owned())),
            _ => Err(Error::Invalid(format!(
                "{text:?} is not clean, before-write-N, after-write-N, lost-reply-N or stale-RESOURCE"
            ))),
        }
    }
}

/// How one run went.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Verdict<'a> {
    /// It passed, with its fault.
    Passed,
    /// It passed without meeting its fault.
    Unreached,
    /// It failed.
    Failed(&'a SweepFailure),
}

/// What a sweep has covered.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SweepReport {
    /// How many writes the clean run made. A replay has no clean run.
    pub writes: Option<usize>,
    /// The runs that passed with their fault, in order.
    pub passed: Vec<Trial>,
    /// The runs that passed without meeting their fault, as when they made fewer writes.
    pub unreached: Vec<Trial>,
    /// The runs that failed. Only a [survey](crate::Sweep::survey) reports them here.
    pub failures: Vec<SweepFailure>,
}

impl SweepReport {
    pub(super) fn append_to(&self, log: &Path, sweep: &str) -> io::Result<()> {
        let count = |is_counted: fn(&&Trial) -> bool| self.passed.iter().filter(is_counted).count();
        let line = json!({
            "sweep": sweep,
            "crashPoints": count(|trial| matches!(trial, Trial::Crash(_))),
            "staleWatches": count(|trial| matches!(trial, Trial::Stale(_))),
            "unreached": self.unreached.len(),
        });
        let mut file = File::options().append(true).create(true).open(log)?;
        // In one write, since other sweeps share the file.
        file.write_all(format!("{line}\n").as_bytes())
    }
}

/// Which demand a run failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Violation {
    /// The run could not be set up or cleaned up.
    Setup,
    /// The controller returned or panicked.
    ControllerEnded,
    /// An [`Invariant`](crate::Invariant) was broken.
    Invariant,
    /// The final state was not reached, or did not last.
    Convergence,
    /// The controller kept making requests.
    Silence,
    /// A [`Program`](crate::Program) ended with other objects than in the clean run.
    Difference,
    /// It created more Jobs than in the clean run.
    ExtraJobs,
    /// It left objects behind after the deletion.
    Leftovers,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Setup => "the run could not be set up or cleaned up",
            Self::ControllerEnded => "the controller ended",
            Self::Invariant => "an invariant was broken",
            Self::Convergence => "the cluster did not converge",
            Self::Silence => "the controller did not fall silent",
            Self::Difference => "the objects differ from those of the clean run",
            Self::ExtraJobs => "more Jobs were created than in the clean run",
            Self::Leftovers => "objects were left behind after the deletion",
        })
    }
}

/// What is wrong with a run.
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub(super) struct Finding {
    pub(super) violation: Violation,
    pub(super) detail: String,
}

impl Finding {
    pub(super) fn new(violation: Violation, detail: String) -> Self {
        Self { violation, detail }
    }

    #[expect(clippy::needless_pass_by_value, reason = "it is given to `map_err`")]
    pub(super) fn setup(error: impl ToString) -> Self {
        Self::new(Violation::Setup, error.to_string())
    }
}

/// A run of a sweep that failed. `Debug` prints the same report as `Display`.
#[derive(Clone)]
#[non_exhaustive]
pub struct SweepFailure {
    /// The sweep's name.
    pub sweep: String,
    /// The run.
    pub trial: Trial,
    /// Which demand it failed.
    pub violation: Violation,
    /// What was seen.
    pub detail: String,
    /// The write that the fault struck.
    pub write: Option<String>,
    /// The end of what the controller [printed](crate::Scenario::output).
    pub output: String,
    /// The [trace](crate::Faults::trace) of each controller in turn.
    pub traces: Vec<String>,
}

impl fmt::Display for SweepFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            sweep,
            trial,
            violation,
            detail,
            write,
            output,
            traces,
        } = self;
        writeln!(
            f,
            "sweep {sweep} failed at {trial}, because {violation}: {detail}"
        )?;
        if let Some(write) = write {
            writeln!(f, "the write: {write}")?;
        }
        if !output.is_empty() {
            writeln!(f, "its output ends:\n{output}")?;
        }
        for (number, trace) in (1..).zip(traces) {
            writeln!(f, "requests of controller {number}:\n{trace}")?;
        }
        write!(
            f,
            "to replay it, run this test with {REPLAY}={sweep}:{trial}"
        )
    }
}

impl fmt::Debug for SweepFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for SweepFailure {}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_trial_is_read_as_it_is_printed(text in r"clean|(before-write|after-write|lost-reply)-[1-9][0-9]{0,8}|stale-\PC{1,20}") {
            prop_assert_eq!(text.parse::<Trial>()?.to_string(), text);
        }
    }

    #[test]
    fn other_text_is_no_trial() {
        for text in ["", "after-write-0", "before-write-x", "stale-"] {
            assert!(text.parse::<Trial>().is_err(), "{text}");
        }
    }
}
