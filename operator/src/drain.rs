use std::{io, process::ExitCode, time::Duration};

use anyhow::ensure;
use clap::{ArgAction, ValueEnum};
use kube::core::Selector;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::oneshot,
};
use windlass_cli::{
    conventions::{FOUND, INTERRUPTED, duration},
    drain::{self, Ending, parse_selector},
};
use windlass_rollout::direct::Options;

use crate::{cluster_args::ClusterArgs, process::print};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum DryRun {
    None,
    Client,
    Server,
}

#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("which").required(true)),
    mut_args(as_in_kubectl),
    after_help = "Exits with 0 once every node is drained, 1 on a failure, and 130 after Ctrl-C. \
                  With --dry-run, it exits with 3 if something would block."
)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(crate) struct Args {
    /// The nodes, which are drained one at a time in this order, and stay cordoned
    #[arg(value_name = "NODE", group = "which")]
    nodes: Vec<String>,

    /// Drain the nodes with these labels, such as pool=old
    #[arg(short = 'l', long, group = "which", value_parser = parse_selector)]
    selector: Option<Selector>,

    /// Drain only the pods with these labels
    #[arg(long, value_name = "SELECTOR", value_parser = parse_selector)]
    pod_selector: Option<Selector>,

    /// Leave the pods of DaemonSets alone. Without this, one stops the drain
    #[arg(long)]
    ignore_daemonsets: bool,

    /// Evict pods with emptyDir volumes, whose data is lost
    #[arg(long, alias = "delete-local-data")]
    delete_emptydir_data: bool,

    /// Evict pods without a controller, which nothing recreates
    #[arg(long)]
    force: bool,

    /// Seconds for each pod to stop. If negative, each has its own grace period
    #[arg(long, value_name = "SECONDS", default_value_t = -1, allow_negative_numbers = true)]
    grace_period: i32,

    /// How long each node's pods have to leave. 0 means for ever
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration)]
    timeout: Duration,

    /// Delete pods in place of evicting them, which bypasses their disruption budgets
    #[arg(long)]
    disable_eviction: bool,

    /// Don't wait for a pod that should have been gone this long ago. 0 waits for all
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    skip_wait_for_delete_timeout: u32,

    /// List the nodes of --selector this many at a time. 0 lists them at once
    #[arg(long, value_name = "COUNT", default_value_t = 500)]
    chunk_size: u32,

    /// Show what would happen, and change nothing. kubectl's two kinds mean the same here
    #[arg(long, value_name = "KIND", num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "none", default_missing_value = "client")]
    dry_run: DryRun,

    /// Only evict, and never replace a Deployment's pod first
    #[arg(long)]
    no_surge: bool,

    /// Evict pods in spite of marks such as karpenter.sh/do-not-disrupt
    #[arg(long)]
    override_marks: bool,

    /// Don't wait for the evicted pods' workloads to recover
    #[arg(long)]
    no_recovery: bool,

    /// How long a new pod must be ready to count as recovered
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    min_healthy: Duration,

    /// How long the workloads have to recover. 0 means for ever
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    recovery_timeout: Duration,

    #[command(flatten)]
    cluster: ClusterArgs,
}

/// A switch also takes `=true` and `=false`.
fn as_in_kubectl(flag: clap::Arg) -> clap::Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    flag.action(ArgAction::Set)
        .value_parser(clap::value_parser!(bool))
        .value_name("BOOL")
        .num_args(0..=1)
        .require_equals(true)
        .required(false)
        .default_value("false")
        .default_missing_value("true")
        .hide_default_value(true)
        .hide_possible_values(true)
}

impl Args {
    fn options(&self) -> anyhow::Result<Options> {
        let or_for_ever = |limit: Duration| {
            if limit.is_zero() {
                Duration::MAX
            } else {
                limit
            }
        };
        let seconds =
            |time: Duration| u32::try_from(time.as_millis().div_ceil(1000)).unwrap_or(u32::MAX);
        let mut options = Options::default();
        let (drain, recovery) = (&mut options.drain, &mut options.recovery);
        drain.only.clone_from(&self.pod_selector);
        drain.ignore_daemon_sets = self.ignore_daemonsets;
        drain.delete_empty_dir_data = self.delete_emptydir_data;
        drain.force = self.force;
        drain.grace_period_seconds = self.grace_period.try_into().ok();
        drain.timeout = or_for_ever(self.timeout);
        drain.disable_eviction = self.disable_eviction;
        drain.skip_wait_for_delete = Some(Duration::from_secs(
            self.skip_wait_for_delete_timeout.into(),
        ))
        .filter(|time| !time.is_zero());
        drain.surge = !self.no_surge;
        drain.override_marks = self.override_marks;
        recovery.disabled = self.no_recovery;
        recovery.min_healthy_seconds = seconds(self.min_healthy);
        recovery.deadline_seconds = seconds(or_for_ever(self.recovery_timeout));
        ensure!(
            recovery.disabled || recovery.min_healthy_seconds < recovery.deadline_seconds,
            "--min-healthy must be less than --recovery-timeout"
        );
        Ok(options)
    }
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (options, connection) = (args.options()?, args.cluster.connect().await?);
    let client = connection.client();
    let nodes = match &args.selector {
        Some(selector) => drain::selected(&client, selector, args.chunk_size).await?,
        None => drain::named(&client, &args.nodes).await?,
    };
    if args.dry_run != DryRun::None {
        let preview = drain::preview(&client, &nodes, &options).await?;
        print(&preview.to_string())?;
        return Ok(if preview.would_block {
            FOUND.into()
        } else {
            ExitCode::SUCCESS
        });
    }
    let (stop, mut out) = (interruption()?, io::stdout());
    Ok(
        match Box::pin(drain::run(&connection, &nodes, &options, stop, &mut out)).await? {
            Ending::Done => ExitCode::SUCCESS,
            _ => INTERRUPTED.into(),
        },
    )
}

/// Ready at Ctrl-C, SIGTERM or the loss of the terminal. Another Ctrl-C then ends the process.
fn interruption() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let (mut terminate, mut hangup) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::hangup())?,
    );
    let (sender, receiver) = oneshot::channel();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
        let _ = sender.send(());
        interrupt.recv().await;
        eprintln!("windlass: stopped without cleaning up. Run this again to go on");
        std::process::exit(INTERRUPTED.into());
    });
    Ok(async move { drop(receiver.await) })
}
