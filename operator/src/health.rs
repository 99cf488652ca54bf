use std::process::ExitCode;

use k8s_openapi::jiff::Timestamp;
use windlass_cli::{Format, health::Report};

use crate::{file_args::FileArgs, process::print};

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if every object is ready, with 3 if any is not, and with 1 if the input can't be read.\n\n\
        Example: kubectl get deploy,certificates -o yaml | windlass health -f -"
)]
pub(crate) struct Args {
    #[command(flatten)]
    files: FileArgs,

    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let report = Report::of(args.files.paths(), args.files.recursive, Timestamp::now())?;
    print(&args.output.render(&report)?)?;
    Ok(if report.is_ready() { 0 } else { 3 }.into())
}
