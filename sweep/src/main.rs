//! `windlass sweep`. It is a program of its own, so that the operator doesn't carry the testkit.

mod args;
mod report;

use std::{
    io::{self, Write as _},
    ops::ControlFlow,
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context as _, anyhow, bail, ensure};
use clap::Parser as _;
use serde_json::json;
use windlass_cli::conventions::{FOUND, INTERRUPTED};
use windlass_testkit::{Cluster, Program, Sweep, SweepReport, Trial, Verdict, Violation};

use self::{
    args::Args,
    report::{Report, lines},
};

#[tokio::main]
async fn main() -> ExitCode {
    let args = Args::parse();
    let outcome = tokio::select! {
        outcome = Box::pin(run(&args)) => outcome,
        _ = tokio::signal::ctrl_c() => Ok(INTERRUPTED.into()),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("windlass: {}", lines(&format!("{error:#}")).join("\n"));
        ExitCode::FAILURE
    })
}

async fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (setup, apply) = (read(&args.setup)?, read(&args.apply)?);
    eprintln!("starting a control plane");
    let builder = Cluster::builder().nodes(args.nodes.into());
    let cluster = builder.manifests(setup).start().await;
    let cluster = cluster.map_err(|error| anyhow!("{error:?}"))?;

    let found = sweep(args, &cluster, apply).await?;
    let report = Report::new(&found, args.replay.is_some());
    io::stdout().write_all(args.output.render(&report)?.as_bytes())?;
    Ok(if found.failures.is_empty() { 0 } else { FOUND }.into())
}

async fn sweep(args: &Args, cluster: &Cluster, apply: String) -> anyhow::Result<SweepReport> {
    let program = Program::new(cluster, &args.command)
        .apply(apply)
        .within(args.timeout);
    let program = args.until.iter().cloned().fold(program, Program::until);
    let program = (args.ignore.iter().map(String::as_str)).fold(program, Program::ignore);
    let program = args.may_keep.iter().fold(program, Program::may_keep);

    // The program's own waits end first, and say more.
    let mut sweep = Sweep::new("program")
        .silence(args.quiet, args.timeout)
        .lag(args.lag)
        .step_limit((args.timeout + args.quiet + args.lag) * 10);
    if let Some(trial) = &args.replay {
        sweep = sweep.only(trial.clone());
    }
    if let Some(count) = args.sample {
        sweep = sweep.sample(count, 0);
    }
    let report = sweep.survey(cluster, &program, progress).await;
    let report = report.map_err(|failure| anyhow!("{}", failure.detail))?;
    for failure in &report.failures {
        match (&failure.trial, failure.violation) {
            (Trial::Clean, Violation::ControllerEnded) => {
                bail!(
                    "the program doesn't run, even without a fault:\n{}",
                    failure.output
                );
            }
            (Trial::Clean, Violation::Setup) => bail!("{}\n{}", failure.detail, failure.output),
            _ => {}
        }
    }
    Ok(report)
}

fn progress(trial: &Trial, verdict: Verdict<'_>, left: Option<usize>) -> ControlFlow<()> {
    let verdict = match verdict {
        Verdict::Failed(_) => "FAILED",
        Verdict::Unreached => "not reached",
        _ => "ok",
    };
    let left = left.map_or_else(String::new, |left| format!("{left} to go"));
    let line = format!("{:<27} {verdict:<13}{left}", trial.to_string());
    eprintln!("{}", line.trim_end());
    ControlFlow::Continue(())
}

/// The objects in these files and folders, as one List.
fn read(paths: &[PathBuf]) -> anyhow::Result<String> {
    let mut items = Vec::new();
    for path in paths {
        let before = items.len();
        for file in windlass_manifests::files(path, true)? {
            let manifests = windlass_manifests::read(&file);
            let manifests = manifests.with_context(|| file.display().to_string())?;
            items.extend(manifests.into_iter().map(|manifest| manifest.object));
        }
        ensure!(items.len() > before, "{} has no object", path.display());
    }
    Ok(json!({ "kind": "List", "items": items }).to_string())
}
