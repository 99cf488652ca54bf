//! The Windlass operator: flags and wiring. The logic is in the crates.

mod cluster_args;
mod controllers;
mod election;
mod endpoints;
mod fit;
mod input;
mod install;
mod kind;
mod logging;
mod output;
mod plan;
mod run;
mod status;
mod validate;

use std::{
    io::{self, ErrorKind, Write},
    process::ExitCode,
};

use clap::Parser;

/// The Windlass operator for Kubernetes.
#[derive(Parser)]
#[command(name = "windlass", version, propagate_version = true)]
enum Command {
    /// Print the CustomResourceDefinitions and admission policies, for `kubectl apply -f -`.
    Crds,
    /// Print the whole install, for `kubectl apply -f -`.
    Manifests(install::Args),
    /// Run the controllers until SIGTERM or Ctrl-C.
    Run(run::Args),
    /// Show what a node rollout would do, and what would block it. Changes nothing.
    Plan(plan::Args),
    /// Show stages and steps, spares and waiting checkouts, or a rollout's nodes, and what blocks each.
    Status(status::Args),
    /// Check manifests as the API server would, without a cluster.
    Validate(validate::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Crds => print(&windlass_api::bundle().to_yaml()).map(|()| ExitCode::SUCCESS),
        Command::Plan(args) => block_on(plan::run(args)),
        Command::Manifests(args) => print(&install::to_yaml(&args)).map(|()| ExitCode::SUCCESS),
        Command::Run(args) => run::run(&args),
        Command::Status(args) => block_on(status::run(args)).map(|()| ExitCode::SUCCESS),
        Command::Validate(args) => validate::run(&args),
    };
    match outcome {
        Ok(code) => code,
        Err(error) => {
            eprintln!("windlass: {}", windlass_runtime::describe(&*error));
            ExitCode::FAILURE
        }
    }
}

/// Returns once every task has ended, so that none can log after the last line.
fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Runtime::new()?.block_on(work)
}

fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}
