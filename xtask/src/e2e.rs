use std::{env, path::PathBuf, process::Command};

use anyhow::{Context, ensure};

use crate::image::{self, Profile};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Use this cluster instead of starting one, which needs Linux, root and micromamba.
    ///
    /// It must be disposable: the tests install Windlass, and drain every node.
    /// It needs three nodes and a default storage class, and kubectl must be on PATH.
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The operator's image in that cluster. Load or push what `cargo xtask image` writes.
    #[arg(long, default_value = image::TAG, requires = "kubeconfig")]
    image: String,
    /// Test the optimised operator, which takes much longer to build.
    #[arg(long, conflicts_with = "kubeconfig")]
    release: bool,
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

    let scratch = tempfile::tempdir()?;
    let mut command;
    if let Some(kubeconfig) = kubeconfig {
        command = Command::new(tests);
        command.env("WINDLASS_E2E_KUBECONFIG", kubeconfig);
    } else {
        let archive = scratch.path().join("image.tar");
        let profile = if args.release {
            Profile::Release
        } else {
            Profile::Dev
        };
        image::write(&archive, profile)?;
        command = Command::new(crate::checkout::root().join("xtask/realcluster"));
        command
            .arg("--image")
            .arg(archive)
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
    command.env("WINDLASS_E2E_IMAGE", &args.image);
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
