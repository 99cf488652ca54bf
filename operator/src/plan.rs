use std::process::ExitCode;

use crate::cluster_args::ClusterArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.cluster.connect().await?;
    Ok(ExitCode::FAILURE)
}
