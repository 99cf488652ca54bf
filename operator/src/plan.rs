use std::{path::PathBuf, process::ExitCode};

use windlass_cli::{Format, conventions::FOUND, plan};

use crate::{cluster_args::ClusterArgs, process::print};

#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("rollout").required(true)),
    after_help = "Exits with 0 if nothing would block the rollout, 3 if something would, and 1 on an error."
)]
pub(crate) struct Args {
    /// A file or folder with one node rollout or schedule, or - for standard input
    #[arg(short, long, value_name = "FILE", group = "rollout")]
    filename: Option<PathBuf>,

    /// A node to drain with the default settings. Repeat it for several
    #[arg(long, value_name = "NAME", group = "rollout")]
    node: Vec<String>,

    /// Also exit with 3 if a workload or Service would have an outage, or a Job would fail for good
    #[arg(long)]
    strict: bool,

    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let spec = match &args.filename {
        Some(path) => plan::read(path)?,
        None => plan::of_nodes(&args.node),
    };
    let preview = plan::preview(&args.cluster.connect().await?.client(), &spec).await?;
    print(&args.output.render(&preview)?)?;
    Ok(
        if preview.would_block || (args.strict && preview.would_disrupt) {
            FOUND.into()
        } else {
            ExitCode::SUCCESS
        },
    )
}
