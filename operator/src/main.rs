//! The Windlass operator: flags and wiring. The logic is in the crates.

mod cluster_args;
mod completions;
mod controllers;
mod crd;
mod drain;
mod election;
mod endpoints;
mod file_args;
mod health;
mod heap;
mod install;
mod logging;
mod plan;
mod process;
mod release;
mod rollout;
mod run;
mod status;
mod sweep;
mod validate;
mod wait;

use std::{ffi::OsString, process::ExitCode};

use clap::{CommandFactory, Parser};

use self::process::{block_on, print, unless_pipe_closed};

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
    /// Drain nodes as kubectl does, but without an outage. Needs nothing in the cluster.
    Drain(drain::Args),
    /// Pause, resume or abort a node rollout, or retry or skip one of its nodes.
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// Install or upgrade rendered manifests as a Tasklet, and wait for it.
    Apply(release::ApplyArgs),
    /// Show what apply would create, change, run and prune. Changes nothing.
    Diff(release::DiffArgs),
    /// List the last ten revisions of a release, with their outcomes.
    History(release::HistoryArgs),
    /// Go back to an earlier revision of a release.
    Rollback(release::RollbackArgs),
    /// Wait until one of the operator's resources is ready, or has failed.
    Wait(wait::Args),
    /// Show what a node rollout would do, and what would block it. Changes nothing.
    Plan(plan::Args),
    /// Show stages and steps, spares and waiting checkouts, or a rollout's nodes, and what blocks each.
    Status(status::Args),
    /// Say which of any objects are unready, and why, without a cluster.
    Health(health::Args),
    /// Check manifests as the API server would, without a cluster.
    Validate(validate::Args),
    /// Check any project's CRDs for breaking changes, without a cluster.
    #[command(subcommand)]
    Crd(crd::Command),
    /// Crash any operator at each of its writes, on a local control plane, and see whether it recovers.
    #[command(disable_help_flag = true, disable_version_flag = true)]
    Sweep {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Print a script that completes these commands and their flags in a shell.
    Completions(completions::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse_from(process::arguments()) {
        Command::Apply(args) => block_on(release::apply(args)),
        Command::Diff(args) => block_on(release::diff(args)),
        Command::History(args) => block_on(release::history(args)),
        Command::Rollback(args) => block_on(release::rollback(args)),
        Command::Wait(args) => block_on(wait::run(args)),
        Command::Completions(args) => {
            print(&completions::script(&args, Command::command())).map(|()| ExitCode::SUCCESS)
        }
        Command::Crd(command) => crd::run(&command),
        Command::Crds => print(&windlass_api::bundle().to_yaml()).map(|()| ExitCode::SUCCESS),
        Command::Drain(args) => block_on(drain::run(args)),
        Command::Rollout(command) => block_on(rollout::run(command)).map(|()| ExitCode::SUCCESS),
        Command::Health(args) => health::run(&args),
        Command::Plan(args) => block_on(plan::run(args)),
        Command::Manifests(args) => print(&install::to_yaml(&args)).map(|()| ExitCode::SUCCESS),
        Command::Run(args) => run::run(&args),
        Command::Status(args) => {
            unless_pipe_closed(block_on(status::run(args))).map(|()| ExitCode::SUCCESS)
        }
        Command::Sweep { arguments } => sweep::run(&arguments),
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
