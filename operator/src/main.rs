//! The Windlass operator: flags and wiring. The logic is in the crates.

mod cluster_args;
mod controllers;
mod election;
mod plan;
mod run;

use std::{
    io::{self, ErrorKind, IsTerminal, Write},
    process::ExitCode,
};

use clap::Parser;
use tracing_subscriber::EnvFilter;

/// The Windlass operator for Kubernetes.
#[derive(Parser)]
#[command(name = "windlass", version)]
enum Command {
    /// Print the CustomResourceDefinitions and admission policies, for `kubectl apply -f -`.
    Crds,
    /// Run the controllers until SIGTERM or Ctrl-C.
    Run(run::Args),
    /// Show what a node rollout would do, and what would block it. Changes nothing.
    Plan(plan::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Crds => print(&windlass_api::bundle().to_yaml()).map(|()| ExitCode::SUCCESS),
        Command::Plan(args) => plan::run(args).await,
        Command::Run(args) => {
            start_logging();
            run::run(args).await.map(|()| ExitCode::SUCCESS)
        }
    };
    match outcome {
        Ok(code) => code,
        Err(error) => {
            eprintln!("windlass: {}", windlass_runtime::describe(&*error));
            ExitCode::FAILURE
        }
    }
}

fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}

fn start_logging() {
    // kube logs each failed request as a debug dump. We report the same failures, with their context.
    let default = || EnvFilter::new("info,kube_client=off,kube_runtime=error");
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| default()))
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .init();
}
