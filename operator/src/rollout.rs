use windlass_cli::rollout;

use crate::{cluster_args::ClusterArgs, process::print};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Start no other node, and hold a running one before its afterDrain Job.
    Pause(Rollout),
    /// Go on after a pause.
    Resume(Rollout),
    /// Delete the rollout, and reopen its unfinished nodes. A running Job finishes first.
    Abort(Rollout),
    /// Try a failed node again.
    Retry(Node),
    /// Go on without a node.
    Skip(Node),
}

#[derive(clap::Args)]
pub(crate) struct Rollout {
    /// The NodeRollout
    name: String,

    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
pub(crate) struct Node {
    #[command(flatten)]
    rollout: Rollout,

    /// One of its nodes
    node: String,
}

pub(crate) async fn run(command: Command) -> anyhow::Result<()> {
    let (Command::Pause(Rollout { name, cluster })
    | Command::Resume(Rollout { name, cluster })
    | Command::Abort(Rollout { name, cluster })
    | Command::Retry(Node {
        rollout: Rollout { name, cluster },
        ..
    })
    | Command::Skip(Node {
        rollout: Rollout { name, cluster },
        ..
    })) = &command;
    let client = cluster.connect().await?.client();
    let outcome = match &command {
        Command::Pause(_) => rollout::pause(&client, name, true).await?,
        Command::Resume(_) => rollout::pause(&client, name, false).await?,
        Command::Abort(_) => rollout::abort(&client, name).await?,
        Command::Retry(Node { node, .. }) => rollout::retry(&client, name, node).await?,
        Command::Skip(Node { node, .. }) => rollout::skip(&client, name, node).await?,
    };
    print(&format!("{outcome}\n"))
}
