use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{Instant, sleep};

use crate::{Error, Result, error::Context as _};

const EXIT_LIMIT: Duration = Duration::from_mins(1);

/// A program started by [`Cluster::spawn_process`](crate::Cluster::spawn_process).
/// Dropping this kills it.
#[derive(Debug)]
#[must_use = "dropping a process kills it"]
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub(super) fn spawn(command: &mut Command, log: PathBuf) -> Result<Self> {
        let action = format!("start {}", command.get_program().display());
        let child = File::options()
            .append(true)
            .create(true)
            .open(&log)
            .and_then(|file| command.stdout(file.try_clone()?).stderr(file).spawn())
            .while_trying_to(action)?;
        Ok(Self { child, log })
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The file that takes the program's standard output and error.
    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// What the program has printed so far, on standard output and error.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// How the program ended, or `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Waits for the program to end.
    ///
    /// # Errors
    ///
    /// After 60 s, with the end of its output.
    pub async fn wait(&mut self) -> Result<ExitStatus> {
        let deadline = Instant::now() + EXIT_LIMIT;
        while Instant::now() < deadline {
            if let Some(status) = self.exit_status() {
                return Ok(status);
            }
            sleep(Duration::from_millis(10)).await;
        }
        let what = format!("process {} to end", self.id());
        Err(Error::Timeout {
            what,
            after: EXIT_LIMIT,
            report: self.tail(),
        })
    }

    /// Sends `SIGTERM` and waits for the program to end.
    ///
    /// # Errors
    ///
    /// After 60 s, with the end of its output.
    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        // Once its status is collected, the id may be another process's.
        if self.exit_status().is_none() {
            kill_process(Pid::from_child(&self.child), Signal::TERM)
                .while_trying_to("send SIGTERM")?;
        }
        self.wait().await
    }

    /// Sends `SIGKILL` and waits for the program to end.
    pub fn kill(&mut self) {
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }

    pub(crate) fn tail(&self) -> String {
        let output = self.output();
        let lines: Vec<_> = output.lines().collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
