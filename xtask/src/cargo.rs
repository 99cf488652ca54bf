//! Builds other targets of the workspace.

use std::{
    env,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, ensure};
use serde::Deserialize;

#[derive(Deserialize)]
struct Artifact {
    target: Target,
    executable: PathBuf,
    manifest_path: PathBuf,
}

#[derive(Deserialize)]
struct Target {
    name: String,
}

/// Builds the operator for debugging. With xtask selected too, its dependencies are used again.
pub(crate) fn build_operator() -> anyhow::Result<PathBuf> {
    let build = "build --package xtask --package windlass-operator --bin windlass";
    build_operator_target(&build.split(' ').collect::<Vec<_>>(), "windlass")
}

/// Runs cargo, and returns the executable of the operator's target called `name`.
pub(crate) fn build_operator_target(args: &[&str], name: &str) -> anyhow::Result<PathBuf> {
    let artifact = build(args)?
        .into_iter()
        .find(|a| a.target.name == name && a.manifest_path.ends_with("operator/Cargo.toml"));
    Ok(artifact
        .with_context(|| format!("cargo built no executable for {name}"))?
        .executable)
}

/// Optimised, because the bare clients that the operator is compared with run in it.
pub(crate) fn build_benchmarks() -> anyhow::Result<PathBuf> {
    let mut built = build(&["build", "--release", "--package", "windlass-bench"])?;
    Ok(built.pop().context("cargo built no benchmark")?.executable)
}

/// Each crate's integration tests, from the build that `cargo test --workspace` uses.
pub(crate) fn build_integration_tests() -> anyhow::Result<Vec<PathBuf>> {
    let mut built = build(&["test", "--workspace", "--no-run", "--test", "it"])?;
    built.retain(|artifact| artifact.target.name == "it");
    built.sort_by(|a, b| a.manifest_path.cmp(&b.manifest_path));
    Ok(built.into_iter().map(|test| test.executable).collect())
}

fn build(args: &[&str]) -> anyhow::Result<Vec<Artifact>> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` sets these for us. Build scripts watch them, and would take them for a change.
    for (key, _) in env::vars_os() {
        if key
            .to_str()
            .is_some_and(|key| key.starts_with("CARGO_PKG_") || key.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(key);
        }
    }
    // What follows a `--` is for the compiler.
    let (command, flags) = args.split_at(1);
    let output = cargo
        .args(command)
        .arg("--message-format=json-render-diagnostics")
        .args(flags)
        .current_dir(crate::checkout::root())
        .stderr(Stdio::inherit())
        .output()
        .context("can't start cargo")?;
    ensure!(output.status.success(), "cargo {} failed", args.join(" "));

    let messages = String::from_utf8_lossy(&output.stdout);
    let artifacts = messages
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok());
    Ok(artifacts.collect())
}
