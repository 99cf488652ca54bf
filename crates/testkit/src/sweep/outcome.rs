//! Which run it was, and how it went.

use std::{
    fmt,
    fs::File,
    io::{self, Write as _},
    path::Path,
    str::FromStr,
};

use serde_json::json;

use crate::{CrashPoint, Error};

pub(super) const REPLAY: &str = "WINDLASS_SWEEP_REPLAY";

/// What goes wrong in one run of a [`Sweep`](crate::Sweep).
///
/// As text: `clean`, `before-write-3`, `after-write-3` or `stale-pods`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trial {
    /// Nothing.
    Clean,
    /// The controller dies, and a fresh one takes over.
    Crash(CrashPoint),
    /// The controller's watches on this resource lag.
    Stale(String),
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Clean => write!(f, "clean"),
            Self::Crash(CrashPoint::BeforeWrite(nth)) => write!(f, "before-write-{nth}"),
            Self::Crash(CrashPoint::AfterWrite(nth)) => write!(f, "after-write-{nth}"),
            Self::Stale(resource) => write!(f, "stale-{resource}"),
        }
    }
}

impl FromStr for Trial {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let crash = |prefix, point: fn(usize) -> CrashPoint| {
            let nth = text
                .strip_prefix(prefix)?
                .parse()
                .ok()
                .filter(|nth| *nth > 0)?;
            Some(Self::Crash(point(nth)))
        };
        let stale = text
            .strip_prefix("stale-")
            .filter(|resource| !resource.is_empty());
        (text == "clean")
            .then_some(Self::Clean)
            .or_else(|| crash("before-write-", CrashPoint::BeforeWrite))
            .or_else(|| crash("after-write-", CrashPoint::AfterWrite))
            .or_else(|| stale.map(|resource| Self::Stale(resource.to_owned())))
            .ok_or_else(|| {
                Error::Invalid(format!(
                    "{text:?} is not clean, before-write-N, after-write-N or stale-RESOURCE"
                ))
            })
    }
}

/// What a sweep that passed has covered.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SweepReport {
    /// How many writes the clean run made. A replay has no clean run.
    pub writes: Option<usize>,
    /// The runs that passed with their fault, in order.
    pub passed: Vec<Trial>,
    /// The runs that passed without meeting their fault, as when they made fewer writes.
    pub unreached: Vec<Trial>,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
}

/// The first run of a sweep that failed. `Debug` prints the same report as `Display`.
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
            traces,
        } = self;
        let violation = match violation {
            Violation::Setup => "the run could not be set up or cleaned up",
            Violation::ControllerEnded => "the controller ended",
            Violation::Invariant => "an invariant was broken",
            Violation::Convergence => "the cluster did not converge",
            Violation::Silence => "the controller did not fall silent",
        };
        writeln!(
            f,
            "sweep {sweep} failed at {trial}, because {violation}: {detail}"
        )?;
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
        fn a_trial_is_read_as_it_is_printed(text in r"clean|(before|after)-write-[1-9][0-9]{0,8}|stale-\PC{1,20}") {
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
