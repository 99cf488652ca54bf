use std::{pin::pin, time::Duration};

use anyhow::bail;
use k8s_openapi::jiff::SignedDuration;
use tokio::signal::unix::{SignalKind, signal};
use windlass_runtime::{Connection, Manager, WatchError, check_access};

use crate::{cluster_args::ClusterArgs, controllers::ControllerArgs, election::ElectionArgs};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    controllers: ControllerArgs,
    #[command(flatten)]
    election: ElectionArgs,

    /// How often everything is looked at again although nothing changed, such as 5m or 1h30m
    #[arg(long, env = "WINDLASS_SYNC_PERIOD", value_name = "DURATION", default_value = "10m", value_parser = period)]
    sync_period: Duration,
}

fn period(text: &str) -> Result<Duration, String> {
    let period = text
        .parse::<SignedDuration>()
        .ok()
        .and_then(|period| Duration::try_from(period).ok());
    period
        .filter(|period| period.as_secs() >= 1)
        .ok_or_else(|| "expected at least a second, such as 30s, 5m or 1h30m".into())
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let mut shutdown = pin!(shutdown_signal()?);
    let connection = args.cluster.connect().await?;
    let start = async {
        check_access(&connection, &args.controllers.rules()).await?;
        let Some(election) = args.election.election(&connection) else {
            return Ok(None);
        };
        tracing::info!(
            identity = election.identity(),
            "waiting to become the leader"
        );
        anyhow::Ok(Some(election.win().await?))
    };
    let leadership = tokio::select! {
        () = &mut shutdown => return Ok(()),
        leadership = start => leadership?,
    };

    if let Some(leadership) = leadership {
        // The caches are filled only now, so they show all that the last leader did.
        let outcome = tokio::select! {
            outcome = reconcile(&args, leadership.connection().clone(), shutdown) => outcome,
            () = leadership.lost() => bail!("no longer the leader: the lease couldn't be renewed in time"),
        };
        leadership.resign().await;
        outcome?;
    } else {
        reconcile(&args, connection, shutdown).await?;
    }
    tracing::info!("stopped");
    Ok(())
}

async fn reconcile(
    args: &Args,
    connection: Connection,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let mut manager = Manager::new(connection, "windlass.dev/operator");
    manager.set_resync_period(args.sync_period);
    args.controllers.mount(&mut manager);
    match manager.run(shutdown).await {
        Err(error @ WatchError::NotServed { .. }) => {
            bail!("{error}. Run: windlass crds | kubectl apply -f -")
        }
        outcome => Ok(outcome?),
    }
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
