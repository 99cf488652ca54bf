//! The runtime and the standard output of the process.

use std::io::{self, ErrorKind, Write};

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
