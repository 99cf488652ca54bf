use std::{path::PathBuf, process::ExitCode};

use windlass_cli::{Format, validate::Report};

use crate::process::print;

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if the server would accept the operator's kinds in these files, and with 1 if not."
)]
pub(crate) struct Args {
    /// Manifests in YAML or JSON, folders of them, or - for standard input
    #[arg(value_name = "FILE", required_unless_present = "filename")]
    files: Vec<PathBuf>,

    /// The same, as kubectl spells it
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,

    /// Also read the folders within folders
    #[arg(short = 'R', long)]
    recursive: bool,

    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let report = Report::of(args.files.iter().chain(&args.filename), args.recursive)?;
    print(&args.output.render(&report)?)?;
    Ok(u8::from(!report.is_valid()).into())
}
