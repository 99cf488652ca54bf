use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, bail};
use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use windlass_api::navarchos::{NodeName, NodeRollout, NodeRolloutSpec};
use windlass_rollout::preview::Snapshot;

use crate::{
    cluster_args::ClusterArgs,
    input,
    output::Format,
    validate::{Admission, Verdict},
};

/// 1 is an error, and 2 is clap's for a wrong flag.
const WOULD_BLOCK: u8 = 3;

#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("rollout").required(true)),
    after_help = "Exits with 0 if nothing would block the rollout, 3 if something would, and 1 on an error."
)]
pub(crate) struct Args {
    /// A file or folder with one node rollout, or - for standard input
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

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let spec = if let Some(path) = &args.filename {
        read(path)?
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

/// The spec of the one rollout in a file or folder. A misspelt field is an error, since the preview
/// would otherwise be of another rollout than the one that was meant.
fn read(path: &Path) -> anyhow::Result<NodeRolloutSpec> {
    let mut rollouts = Vec::new();
    for file in input::files(path, false)? {
        let manifests =
            input::read(&file).with_context(|| format!("can't use {}", file.display()))?;
        let found = manifests
            .into_iter()
            .filter(|manifest| manifest.object["kind"] == "NodeRollout");
        rollouts.extend(found.map(|manifest| (file.clone(), manifest)));
    }
    let [(file, rollout)] = &mut rollouts[..] else {
        bail!(
            "can't use {}: expected one NodeRollout, and found {}",
            path.display(),
            rollouts.len()
        );
    };
    let problems = match Admission::default().review(&mut rollout.object)? {
        Verdict::Accepted => return Ok(serde_json::from_value(rollout.object["spec"].take())?),
        Verdict::Refused(problems) => problems
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join("; "),
        Verdict::Foreign => format!("apiVersion: must be {}", NodeRollout::api_version(&())),
    };
    bail!(
        "can't use {}: {}: {problems}",
        file.display(),
        rollout.place
    )
}
