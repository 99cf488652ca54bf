use std::process::ExitCode;

use windlass_cli::{Format, validate::Report};

use crate::{file_args::FileArgs, process::print};

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if the server and the operator would accept the operator's kinds in these files, and with 1 if not."
)]
pub(crate) struct Args {
    #[command(flatten)]
    files: FileArgs,

    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let report = Report::of(args.files.paths(), args.files.recursive)?;
    print(&args.output.render(&report)?)?;
    Ok(u8::from(!report.is_valid()).into())
}
