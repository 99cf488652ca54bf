//! The arguments, the runtime and the standard output of the process.

use std::{
    env,
    ffi::OsString,
    io::{self, ErrorKind, Write},
    path::Path,
};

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
