//! Runs the benchmarks, and prints their figures.

mod report;
mod suite;

use std::{fs, path::PathBuf};

use anyhow::Result;
use clap::{Parser, ValueEnum};

use self::{report::Report, suite::Group};

/// Measures the operator against its peers and a bare client.
#[derive(Parser)]
#[command(name = "cargo xtask bench")]
struct Args {
    /// The groups to run [default: all, which takes over an hour]
    groups: Vec<Group>,
    /// How often each side takes its turn [default: 5; 3 for drains; 1 for what takes minutes]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: Option<u8>,
    /// Print JSON, with every sample, and not a table
    #[arg(long)]
    json: bool,
    /// The operator's binary
    #[arg(long, env = "WINDLASS_BENCH_OPERATOR", value_name = "FILE")]
    operator: PathBuf,
    /// Be a child of the benchmark, and write the samples to `--out`
    #[arg(long, hide = true)]
    child: Option<Child>,
    #[arg(long, hide = true, default_value = "-")]
    out: PathBuf,
}

/// What needs a process of its own.
#[derive(Clone, Copy, ValueEnum)]
enum Child {
    /// For its memory to be measured.
    Reflectors,
    /// To be inside the network of the cluster.
    Containers,
    /// For the same reason.
    Outage,
    /// Because criterion prints to standard output.
    Ledger,
}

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
