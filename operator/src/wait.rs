//! The flags of `wait`, and how the commands that wait end.

use std::{io, process::ExitCode, time::Duration};

use anyhow::Context;
use windlass_cli::{
    conventions::{FOUND, INTERRUPTED, duration},
    status::Query,
    wait::{Ending, wait},
};

use crate::{cluster_args::NamespacedArgs, process::print};

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 once it is Ready, with 3 as soon as it is Stalled, and with 1 if the time is up."
)]
pub(crate) struct Args {
    /// One of the operator's resources, such as tasklet/shop or pool/cache
    #[arg(value_name = "KIND/NAME")]
    target: String,

    /// The name, if it isn't given with the kind
    name: Option<String>,

    /// How long to wait, such as 90s or 15m [default: no limit]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,

    #[command(flatten)]
    cluster: NamespacedArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let query = Query::parse(Some(&args.target), args.name.as_deref())?;
    let (connection, namespace) = args.cluster.connect().await?;
    let (kind, key) = query
        .within(Some(namespace))?
        .object()
        .context("expected KIND/NAME")?;
    let waiting = async {
        let ending = wait(
            &connection.client(),
            kind,
            &key,
            args.timeout,
            &mut io::stdout(),
        )
        .await?;
        if let Ending::Ready(message) = &ending {
            print(&format!(
                "{} {key} is ready: {message}\n",
                kind.resource().kind
            ))?;
        }
        Ok(ending)
    };
    exit_code(waiting, 1).await
}

pub(crate) async fn exit_code(
    waiting: impl Future<Output = anyhow::Result<Ending>>,
    on_timeout: u8,
) -> anyhow::Result<ExitCode> {
    let (code, why) = tokio::select! {
        ending = Box::pin(waiting) => match ending? {
            Ending::Stalled(why) => (FOUND, why),
            Ending::TimedOut(why) => (on_timeout, format!("timed out: {why}")),
            _ => return Ok(ExitCode::SUCCESS),
        },
        _ = tokio::signal::ctrl_c() => (INTERRUPTED, "stopped watching. The operator goes on with what is stored".into()),
    };
    eprintln!("windlass: {why}");
    Ok(code.into())
}
