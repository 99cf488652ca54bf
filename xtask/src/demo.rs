//! Runs the examples as a user would: with the real binary and kubectl.

mod pools;
mod rollouts;
mod shell;
mod steps;

use std::{path::Path, process::Command};

use anyhow::{Context, ensure};
use windlass_testkit::Cluster;

use self::shell::Shell;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Leave the cluster, the operator and the examples running until Ctrl-C.
    #[arg(long)]
    keep: bool,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let operator = crate::cargo::build_operator()?;
    tokio::runtime::Runtime::new()?.block_on(demo(args, &operator))
}

async fn demo(args: &Args, binary: &Path) -> anyhow::Result<()> {
    shell::heading("Starting a local Kubernetes");
    println!("etcd, the API server, the controller manager and the scheduler are real.");
    println!("The three nodes are simulated: pods report success, but no container runs.");
    let cluster = Cluster::builder().nodes(3).start().await?;
    let shell = Shell::new(&cluster);

    shell::heading("Installing the CRDs and starting the operator");
    shell.show("apply -f operator/manifests/crds")?;
    shell.read("wait --for=condition=Established crd --all")?;
    println!("$ windlass run &");
    let mut operator = cluster.spawn_process(
        Command::new(binary)
            .args(["run", "--metrics-addr=0"])
            .arg("--kubeconfig")
            .arg(cluster.kubeconfig_path()),
    )?;
    let with_log = |operator: &windlass_testkit::Process| {
        format!(
            "the operator's log:\n{}\nthe demo failed",
            operator.output()
        )
    };

    for show in [pools::show, steps::show, rollouts::show] {
        show(&shell).with_context(|| with_log(&operator))?;
    }

    if args.keep {
        shell::heading("The cluster stays up until Ctrl-C");
        println!("export KUBECONFIG={}", cluster.kubeconfig_path().display());
        println!("export PATH={}:$PATH", cluster.binaries().dir().display());
        println!("kubectl get windlass");
        println!("tail -f {}", operator.log_path().display());
        tokio::signal::ctrl_c().await?;
        return Ok(());
    }

    shell::heading("Cleaning up");
    for clean_up in [rollouts::clean_up, steps::clean_up, pools::clean_up] {
        clean_up(&shell).with_context(|| with_log(&operator))?;
    }
    ensure!(operator.terminate().await?.success(), with_log(&operator));
    println!("\nThe demo passed.");
    Ok(())
}
