//! Builds the operator as it is shipped, and hands it to the benchmarks in bench/.

use std::{ffi::OsString, process::Command};

use anyhow::{Context, ensure};

use crate::image::{self, Profile};

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Args {
    /// Passed on. Try --help.
    #[arg(allow_hyphen_values = true)]
    rest: Vec<OsString>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let status = Command::new(crate::cargo::build_benchmarks()?)
        .env("WINDLASS_BENCH_OPERATOR", image::build(Profile::Release)?)
        .args(&args.rest)
        .status()
        .context("can't start the benchmarks")?;
    ensure!(status.success(), "the benchmarks failed");
    Ok(())
}
