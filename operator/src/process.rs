//! The arguments, the runtime and the standard output of the process.

use std::{
    env,
    ffi::OsString,
    io::{self, ErrorKind, Write},
    path::Path,
    time::Duration,
};

use k8s_openapi::jiff::SignedDuration;

/// The command line. As kubectl's plugin, the program has the name that its user types.
pub(crate) fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = env::args_os().collect();
    if let Some(program) = arguments.first_mut()
        && Path::new(program).ends_with("kubectl-windlass")
    {
        *program = "kubectl windlass".into();
    }
    arguments
}

/// The exit code of a command that has worked, and found a failure or a difference.
pub(crate) const FOUND: u8 = 3;

/// What a shell reports after Ctrl-C.
pub(crate) const INTERRUPTED: u8 = 130;

/// Returns once every task has ended, so that none can log after the last line.
pub(crate) fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Runtime::new()?.block_on(work)
}

pub(crate) fn print(text: &str) -> anyhow::Result<()> {
    unless_pipe_closed(io::stdout().write_all(text.as_bytes()).map_err(Into::into))
}

/// It is no error that a reader such as `head` has seen enough.
pub(crate) fn unless_pipe_closed(outcome: anyhow::Result<()>) -> anyhow::Result<()> {
    match outcome {
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => {
            Ok(())
        }
        outcome => outcome,
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let signed = if text == "0" {
        Some(SignedDuration::ZERO)
    } else {
        text.parse().ok()
    };
    (signed.and_then(|signed| signed.try_into().ok()))
        .ok_or("expected a duration such as 90s, 5m or 1h30m")
}
