//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

/// Measures the operator against its peers and a bare client.
#[derive(Parser)]
#[command(name = "cargo xtask bench")]
pub(crate) struct Args {
    /// The groups to run [default: all, which takes over an hour]
    pub(crate) groups: Vec<Group>,
    /// How often each side takes its turn [default: 5, or 1 to 3 for what takes minutes]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    pub(crate) rounds: Option<u8>,
    /// Print JSON, with every sample, and not a table
    #[arg(long)]
    pub(crate) json: bool,
    /// The operator's binary
    #[arg(long, env = "WINDLASS_BENCH_OPERATOR", value_name = "FILE")]
    pub(crate) operator: PathBuf,
    /// Be a child of the benchmark, and write the samples to `--out`
    #[arg(long, hide = true)]
    pub(crate) child: Option<Child>,
    #[arg(long, hide = true, default_value = "-")]
    pub(crate) out: PathBuf,
}

/// What needs a process of its own.
#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Child {
    /// For its memory to be measured.
    Reflectors,
    /// To be inside the network of the cluster.
    Containers,
    /// For the same reason.
    Outage,
    /// Because criterion prints to standard output.
    Ledger,
}

/// Rows that share a cluster.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Group {
    /// Single checkouts, and single claims that name a pool
    Checkout,
    /// A checkout against a fresh claim and a Job, on real containers. Needs Linux and root
    Containers,
    /// Filling a pool, and emptying it at once
    Burst,
    /// The same, and then at ten times the size
    LargeBurst,
    /// Checkouts and the burst at the controller manager's default rate limit
    StockLimit,
    /// Tasks of inline steps, against Helm, and ten installs at once
    Install,
    /// `windlass apply`, against Helm
    Apply,
    /// `windlass apply` of kube-prometheus, against kubectl. Needs the folder of other projects' files
    Software,
    /// Draining, against kubectl
    Drain,
    /// A rollout of 5,000 nodes, and what it writes to its own resource
    Fleet,
    /// Outages and evictions in a drain of every node, against kubectl, on real containers. Needs Linux and root
    Outage,
    /// Requests when nothing changes
    Settled,
    /// Memory in a large cluster
    Memory,
    /// A drain plan in memory
    Ledger,
}
