use std::{pin::pin, process::ExitCode, time::Duration};

use anyhow::bail;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
};
use windlass_cli::{conventions, fit};
use windlass_runtime::{AccessError, Connection, Manager, WatchError, describe};

use crate::{
    cluster_args::ClusterArgs,
    controllers::ControllerArgs,
    election::ElectionArgs,
    endpoints::{self, ListenAddress, Phase},
    logging::LogFormat,
    process::block_on,
};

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

    /// Where to serve /metrics, /healthz and /readyz: HOST:PORT, :PORT, or 0 for nowhere [default: :8080, if it is free]
    #[arg(long, env = "WINDLASS_METRICS_ADDR", value_name = "ADDRESS")]
    metrics_addr: Option<ListenAddress>,

    /// The form of the log, which goes to standard error. RUST_LOG sets its level
    #[arg(
        long,
        env = "WINDLASS_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    log_format: LogFormat,
}

fn period(text: &str) -> Result<Duration, String> {
    (conventions::duration(text).ok())
        .filter(|period| period.as_secs() >= 1)
        .ok_or_else(|| "expected at least a second, such as 30s, 5m or 1h30m".into())
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    crate::heap::share_among_threads();
    args.log_format.start();
    match block_on(operate(args)) {
        Ok(()) => {
            tracing::info!("stopped");
            Ok(ExitCode::SUCCESS)
        }
        Err(error) if args.log_format == LogFormat::Json => {
            tracing::error!("{}", describe(&*error));
            Ok(ExitCode::FAILURE)
        }
        Err(error) => Err(error),
    }
}

async fn operate(args: &Args) -> anyhow::Result<()> {
    let (phase, signal) = (watch::Sender::new(Phase::Starting), shutdown_signal()?);
    let mut shutdown = pin!(async {
        signal.await;
        phase.send_replace(Phase::Stopping);
    });
    let namespaces = args.controllers.selection.namespaces();
    let connection = args.cluster.connect().await?.confined_to(namespaces);
    let listener = endpoints::listen(args.metrics_addr.as_ref()).await?;
    let address = listener.as_ref().map(TcpListener::local_addr).transpose()?;
    if let Some(listener) = listener {
        let metrics = connection.metrics().clone();
        tokio::spawn(endpoints::serve(listener, metrics, phase.subscribe()));
    }
    let start = async {
        let saw_all = check_install(&connection, &args.controllers).await?;
        if let Some(address) = address {
            tracing::info!(%address, "serving metrics and probes");
        }
        if !saw_all {
            tracing::warn!(
                "this account may not list the CRDs and admission policies, so they aren't fully checked"
            );
        }
        let Some(election) = args.election.election(&connection) else {
            return Ok(None);
        };
        phase.send_replace(Phase::Standby);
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
            outcome = reconcile(args, leadership.connection().clone(), &phase, shutdown) => outcome,
            () = leadership.lost() => bail!("no longer the leader: the lease couldn't be renewed in time"),
        };
        leadership.resign().await;
        outcome
    } else {
        reconcile(args, connection, &phase, shutdown).await
    }
}

/// Fails if a right, a CRD or a policy is missing. Returns whether it could see the last two.
async fn check_install(
    connection: &Connection,
    controllers: &ControllerArgs,
) -> anyhow::Result<bool> {
    let selection = &controllers.selection;
    match selection
        .rights(&controllers.rollout_options())
        .check(connection)
        .await
    {
        Err(error @ AccessError::Denied { .. }) => {
            bail!("{error}. Apply this version's roles, which `windlass manifests` prints")
        }
        outcome => outcome?,
    }
    fit::check(&connection.client(), &selection.bundle()).await
}

async fn reconcile(
    args: &Args,
    connection: Connection,
    phase: &watch::Sender<Phase>,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let mut manager = Manager::new(connection, "windlass.dev/operator");
    manager.set_resync_period(args.sync_period);
    args.controllers.mount(&mut manager);
    phase.send_replace(Phase::FillingCaches);
    let (started, mut running) = (manager.started(), pin!(manager.run(shutdown)));
    let outcome = tokio::select! {
        outcome = &mut running => outcome,
        () = started => {
            phase.send_replace(Phase::Working);
            running.await
        }
    };
    match outcome {
        Err(error @ WatchError::NotServed { .. }) => {
            bail!("{error}. {}", fit::REMEDY)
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_period_is_the_sum_of_its_parts(hours in 0..99_999u64, minutes in 0..999u64, seconds in 1..999u64) {
            let (text, sum) = (format!("{hours}h{minutes}m{seconds}s"), (hours * 60 + minutes) * 60 + seconds);
            prop_assert_eq!(period(&text), Ok(Duration::from_secs(sum)));
            let negative = format!("-{text}");
            prop_assert!(period(&negative).is_err());
        }

        #[test]
        fn no_text_gives_less_than_a_second(text in r"-?([0-9]{1,20}(\.[0-9]{1,10})?(ns|ms|s|m|h|d)){0,3}|\PC{0,8}") {
            prop_assert!(period(&text).ok().is_none_or(|period| period >= Duration::from_secs(1)));
        }
    }
}
