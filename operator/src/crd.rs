use std::{path::PathBuf, process::ExitCode};

use anyhow::ensure;
use windlass_cli::{Format, conventions::FOUND};
use windlass_crdgen::{compare, read};

use crate::process::print;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Find the changes between two sets of CRDs that break stored objects or clients
    #[command(
        after_help = "Exits with 3 if a change breaks, with 0 if there are at most warnings, and with 1 if the input can't be read.\n\n\
            Example: git show v1.0:deploy/crds.yaml | windlass crd check - deploy/crds.yaml"
    )]
    Check {
        /// The released CRDs: a file, a folder, or - for standard input
        old: PathBuf,
        /// The CRDs that are to replace them, likewise
        new: PathBuf,
        /// The form of the report
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output: Format,
    },
}

pub(crate) fn run(command: &Command) -> anyhow::Result<ExitCode> {
    let Command::Check { old, new, output } = command;
    ensure!(
        old.as_os_str() != "-" || new.as_os_str() != "-",
        "only one of OLD and NEW can be standard input"
    );
    let report = compare(&read(old)?, &read(new)?);
    print(&output.render(&report)?)?;
    Ok(if report.is_breaking() { FOUND } else { 0 }.into())
}
