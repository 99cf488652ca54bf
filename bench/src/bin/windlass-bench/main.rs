//! Runs the benchmarks, and prints their figures.

mod args;
mod report;
mod suite;

use std::{fs, path::PathBuf};

use anyhow::Result;
use clap::{Parser, ValueEnum};

use self::{
    args::{Args, Child, Group},
    report::Report,
};

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let samples = match args.child {
        None => return report(&args).await,
        Some(Child::Reflectors) => return Box::pin(windlass_bench::memory::reflect()).await,
        Some(Child::Containers) => {
            let kubeconfig = PathBuf::from(std::env::var("KUBECONFIG")?);
            windlass_bench::pools::on_containers(&args.operator, &kubeconfig, 20).await?
        }
        Some(Child::Outage) => {
            let (kubeconfig, rounds) = (
                PathBuf::from(std::env::var("KUBECONFIG")?),
                args.rounds.unwrap_or(3),
            );
            let harms = Box::pin(windlass_bench::outage::compare(
                &args.operator,
                &kubeconfig,
                rounds,
            ))
            .await?;
            return Ok(fs::write(&args.out, serde_json::to_vec(&harms)?)?);
        }
        Some(Child::Ledger) => windlass_bench::ledger::plan_and_build()?.map(|one| vec![one]),
    };
    Ok(fs::write(&args.out, serde_json::to_vec(&samples)?)?)
}

/// A group that fails doesn't cost the figures of the others.
async fn report(args: &Args) -> Result<()> {
    let groups = match &*args.groups {
        [] => Group::value_variants(),
        chosen => chosen,
    };
    let (mut suite, mut failed) = (suite::Suite::new(args).await?, Vec::new());
    for &group in groups {
        eprintln!("==> {group:?}");
        if let Err(error) = suite.run(group).await {
            eprintln!("error: {error:#}");
            failed.push(group);
        }
    }
    let report = Report::new(suite.tools.helm_version().await?, suite.rows);
    if args.json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        print!("{report}");
    }
    anyhow::ensure!(failed.is_empty(), "these groups failed: {failed:?}");
    Ok(())
}
