use std::{env, path::PathBuf, process::Command};

use anyhow::{Context, ensure};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Use this cluster instead of starting one, which needs Linux, root and micromamba.
    ///
    /// It must be disposable: the tests install the CRDs, run an operator for all namespaces, and
    /// drain every node.
    /// It needs three nodes and a default storage class, and kubectl must be on PATH.
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Run only the tests whose name, after `e2e::`, starts with this.
    filter: Option<String>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let absolute = |path: &PathBuf| {
        path.canonicalize()
            .with_context(|| format!("can't find {}", path.display()))
    };
    let kubeconfig = args.kubeconfig.as_ref().map(absolute).transpose()?;
    // First, since nothing can be fetched from inside the cluster's network. For the whole
    // workspace, so that it shares the build of `cargo test --workspace`.
    let tests = crate::cargo::build_operator_target(
        &["test", "--workspace", "--no-run", "--test", "it"],
        "it",
    )?;

    let mut command;
    if let Some(kubeconfig) = kubeconfig {
        command = Command::new(tests);
        command.env("WINDLASS_E2E_KUBECONFIG", kubeconfig);
    } else {
        command = Command::new(crate::root().join("xtask/realcluster"));
        command
            .args([
                "--nodes",
                "3",
                "sh",
                "-c",
                r#"WINDLASS_E2E_KUBECONFIG=$KUBECONFIG exec "$@""#,
                "sh",
            ])
            .arg(tests);
    }
    // One at a time: each test runs an operator of its own.
    command.args(["--ignored", "--test-threads=1"]).arg(format!(
        "e2e::{}",
        args.filter.as_deref().unwrap_or_default()
    ));
    if env::var_os("WINDLASS_OUTSIDE_FIXTURES").is_none() {
        eprintln!(
            "WINDLASS_OUTSIDE_FIXTURES isn't set: leaving out the tests on other projects' manifests"
        );
        command.args(["--skip", "outside::"]);
    }
    ensure!(
        command.status().context("can't start the tests")?.success(),
        "the tests on real containers failed"
    );
    Ok(())
}
