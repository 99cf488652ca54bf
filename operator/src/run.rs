use std::pin::pin;

use anyhow::bail;
use clap::builder::NonEmptyStringValueParser;
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use tokio::signal::unix::{SignalKind, signal};
use windlass_runtime::{Manager, WatchError, check_access, trim};

use crate::{cluster_args::ClusterArgs, rollouts};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,

    /// The image of the no-op Job that gets a spare provisioned when its storage class waits for a
    /// consumer and its pool has no initJob
    #[arg(
        long,
        env = "WINDLASS_DEFAULT_INIT_IMAGE",
        value_name = "IMAGE",
        default_value = windlass_pvpool::DEFAULT_INIT_IMAGE,
        value_parser = NonEmptyStringValueParser::new()
    )]
    default_init_image: String,

    /// The service account that steps act as, in their resource's namespace, if it names none
    #[arg(long, env = "WINDLASS_DEFAULT_SERVICE_ACCOUNT", value_name = "NAME", default_value = "default", value_parser = NonEmptyStringValueParser::new())]
    default_service_account: String,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let mut shutdown = pin!(shutdown_signal()?);
    let connection = args.cluster.connect().await?;
    let rules = [
        windlass_pvpool::rules(),
        windlass_steps::rules(),
        rollouts::rules(),
    ]
    .concat();
    tokio::select! {
        () = &mut shutdown => return Ok(()),
        allowed = check_access(&connection, &rules) => allowed?,
    }

    let mut manager = Manager::new(connection, "windlass.dev/operator");
    manager.cache::<Pod>().trim(trim::pod);
    manager.cache::<Job>().trim(trim::job);

    let mut pools = windlass_pvpool::Options::default();
    pools.default_init_image = args.default_init_image;
    windlass_pvpool::mount(&mut manager, pools);
    let mut steps = windlass_steps::Options::default();
    steps.default_service_account = args.default_service_account;
    windlass_steps::mount(&mut manager, &steps);
    rollouts::mount(&mut manager);

    match manager.run(shutdown).await {
        Err(error @ WatchError::NotServed { .. }) => {
            bail!("{error}. Run: windlass crds | kubectl apply -f -")
        }
        outcome => outcome?,
    }
    tracing::info!("stopped");
    Ok(())
}

/// Takes over the signals at once, so that one that comes during the start also ends it cleanly.
fn shutdown_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
    })
}
