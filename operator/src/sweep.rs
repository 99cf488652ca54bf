//! Hands `sweep` over to a program of its own, so that this one doesn't carry the testkit.

use std::{
    env,
    ffi::OsString,
    io::ErrorKind,
    os::unix::process::CommandExt as _,
    process::{Command, ExitCode},
};

use anyhow::{Context, bail};

const PROGRAM: &str = "windlass-sweep";

/// It prefers the program beside this one to any on `PATH`, and returns only if neither starts.
pub(crate) fn run(arguments: &[OsString]) -> anyhow::Result<ExitCode> {
    let beside = env::current_exe()?.with_file_name(PROGRAM);
    let program = if beside.exists() {
        beside
    } else {
        PROGRAM.into()
    };
    let error = Command::new(&program).args(arguments).exec();
    if error.kind() == ErrorKind::NotFound {
        bail!(
            "sweep needs the program {PROGRAM}. In a checkout of Windlass, run: cargo install --locked --path sweep"
        );
    }
    Err(error).with_context(|| format!("can't start {}", program.display()))
}
