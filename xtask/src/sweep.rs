//! Runs the crash sweeps in full, and counts what they covered.

use std::{
    env, fs,
    path::Path,
    process::{self, Command},
    time::Instant,
};

use anyhow::{Context, ensure};
use serde::Deserialize;
use windlass_testkit::Trial;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only this scenario, such as `fill`, or replay one run of it, such as `fill:after-write-3`.
    #[arg(value_name = "SCENARIO[:TRIAL]")]
    only: Option<String>,
}

/// A line of the testkit's log.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Coverage {
    sweep: String,
    crash_points: usize,
    stale_watches: usize,
    unreached: usize,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let only = args.only.as_deref().unwrap_or_default();
    let (scenario, trial) = only.split_once(':').unzip();
    trial.map(str::parse::<Trial>).transpose()?;
    let scenario = scenario.unwrap_or(only);

    let binaries = crate::cargo::build_integration_tests()?;
    let mut names = Vec::new();
    let mut chosen = Vec::new();
    for binary in binaries {
        let mut tests = sweeps_in(&binary)?;
        names.extend(tests.iter().map(|test| scenario_of(test).to_owned()));
        tests.retain(|test| scenario.is_empty() || scenario_of(test) == scenario);
        chosen.extend((!tests.is_empty()).then_some((binary, tests)));
    }
    ensure!(
        !chosen.is_empty(),
        "there is no scenario {scenario:?}; choose from {}",
        names.join(", ")
    );

    let log = env::temp_dir().join(format!("windlass-sweep-{}.jsonl", process::id()));
    fs::write(&log, "").with_context(|| format!("can't create {}", log.display()))?;
    let (began, mut passed) = (Instant::now(), true);
    for (binary, tests) in chosen {
        let status = Command::new(binary)
            .arg("--exact")
            .args(tests)
            .env("WINDLASS_SWEEP", "all")
            .env("WINDLASS_SWEEP_LOG", &log)
            .envs(trial.map(|_| ("WINDLASS_SWEEP_REPLAY", only)))
            .status();
        passed &= status.context("can't start the tests")?.success();
    }
    let lines = fs::read_to_string(&log)?;
    fs::remove_file(&log)?;
    let sweeps: Result<_, _> = lines.lines().map(serde_json::from_str).collect();
    print!("{}", table(sweeps?));
    println!("in {} s", began.elapsed().as_secs());
    ensure!(
        passed,
        "a sweep failed: its report is above, and it isn't counted"
    );
    Ok(())
}

/// By convention, a sweep is a test in a module `crashes`, and is named after its scenario.
fn sweeps_in(binary: &Path) -> anyhow::Result<Vec<String>> {
    let list = Command::new(binary)
        .args(["--list", "crashes::"])
        .output()
        .with_context(|| format!("can't start {}", binary.display()))?;
    let list = String::from_utf8_lossy(&list.stdout);
    let tests = list.lines().filter_map(|line| line.strip_suffix(": test"));
    Ok(tests.map(String::from).collect())
}

fn scenario_of(test: &str) -> &str {
    test.rsplit("::").next().unwrap_or(test)
}

fn table(mut sweeps: Vec<Coverage>) -> String {
    sweeps.sort_by(|a, b| a.sweep.cmp(&b.sweep));
    let sum = |count: fn(&Coverage) -> usize| sweeps.iter().map(count).sum();
    let total = Coverage {
        sweep: format!("scenarios passed: {}", sweeps.len()),
        crash_points: sum(|sweep| sweep.crash_points),
        stale_watches: sum(|sweep| sweep.stale_watches),
        unreached: sum(|sweep| sweep.unreached),
    };
    let rows = sweeps.iter().chain([&total]).map(|row| {
        format!(
            "{:<44}{:>12}{:>15}{:>15}\n",
            row.sweep, row.crash_points, row.stale_watches, row.unreached
        )
    });
    let head = format!("{:<44}crash points  stale watches  fault not met\n", "");
    std::iter::once(head).chain(rows).collect()
}
