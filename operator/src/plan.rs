use std::{
    fs, io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use k8s_openapi::jiff::Timestamp;
use windlass_api::navarchos::{NodeName, NodeRolloutSpec};
use windlass_rollout::preview::{Snapshot, read_spec};

use crate::cluster_args::ClusterArgs;

/// 1 is an error, and 2 is clap's for a wrong flag.
const WOULD_BLOCK: u8 = 3;

#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("rollout").required(true)),
    after_help = "Exits with 0 if nothing would block the rollout, 3 if something would, and 1 on an error."
)]
pub(crate) struct Args {
    /// A manifest with one node rollout, or - for standard input
    #[arg(short, long, value_name = "FILE", group = "rollout")]
    filename: Option<PathBuf>,

    /// A node to drain with the default settings. Repeat it for several
    #[arg(long, value_name = "NAME", group = "rollout")]
    node: Vec<String>,

    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let spec = if let Some(path) = &args.filename {
        read(path).with_context(|| format!("can't use {}", path.display()))?
    } else {
        let names = args
            .node
            .iter()
            .map(|name| NodeName::builder().name(name).build());
        NodeRolloutSpec::builder()
            .node_names(names.collect::<Vec<_>>())
            .build()
    };
    let snapshot = Snapshot::load(&args.cluster.connect().await?.client()).await?;
    let preview = snapshot.preview(&spec, Timestamp::now())?;
    crate::print(&match args.output {
        Format::Text => preview.to_string(),
        Format::Json => serde_json::to_string_pretty(&preview)? + "\n",
    })?;
    Ok(if preview.would_block {
        WOULD_BLOCK.into()
    } else {
        ExitCode::SUCCESS
    })
}

fn read(path: &Path) -> anyhow::Result<NodeRolloutSpec> {
    let text = if path == "-" {
        io::read_to_string(io::stdin())?
    } else {
        fs::read_to_string(path)?
    };
    Ok(read_spec(&serde_saphyr::from_multiple(&text)?)?)
}
