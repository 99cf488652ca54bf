//! Development tasks.

mod bench;
mod cargo;
mod chart;
mod checkout;
mod crdgen;
mod demo;
mod e2e;
mod image;
mod install;
mod kustomize;
mod sweep;

use std::process::ExitCode;

use clap::Parser;

/// Development tasks for Windlass.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Write the manifests, the chart and the API reference, and compare the CRDs with the released ones.
    Crdgen(crdgen::Args),
    /// Write the operator's image, windlass:dev, to an archive.
    Image(image::Args),
    /// Run the examples on a local control plane with simulated nodes.
    Demo(demo::Args),
    /// Run the tests that need real containers.
    E2e(e2e::Args),
    /// Crash the controllers at every write of every scenario, and count the runs.
    Sweep(sweep::Args),
    /// Measure the operator against Helm, kubectl and a bare client.
    Bench(bench::Args),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Crdgen(args) => crdgen::run(&args),
        Task::Image(args) => image::run(&args),
        Task::Demo(args) => demo::run(&args),
        Task::E2e(args) => e2e::run(&args),
        Task::Sweep(args) => sweep::run(&args),
        Task::Bench(args) => bench::run(&args),
    };
    if let Err(error) = &outcome {
        eprintln!("error: {error:#}");
    }
    ExitCode::from(u8::from(outcome.is_err()))
}
