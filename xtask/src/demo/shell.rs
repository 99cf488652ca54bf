use std::process::Stdio;

use anyhow::{Context, ensure};
use windlass_testkit::Cluster;

pub(super) fn heading(text: &str) {
    println!("\n== {text}");
}

/// Runs kubectl on the demo's cluster, from the root of the checkout.
pub(super) struct Shell<'a> {
    cluster: &'a Cluster,
}

impl<'a> Shell<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        Self { cluster }
    }

    /// Shows the command and its output.
    pub(super) fn show(&self, args: &str) -> anyhow::Result<()> {
        println!("$ kubectl {args}");
        self.run(args, Stdio::inherit()).map(drop)
    }

    /// Returns the output, and shows nothing.
    pub(super) fn read(&self, args: &str) -> anyhow::Result<String> {
        self.run(args, Stdio::piped())
    }

    fn run(&self, args: &str, stdout: Stdio) -> anyhow::Result<String> {
        let output = (self.cluster.kubectl())
            .context("the demo needs kubectl, in WINDLASS_K8S_BIN or on PATH")?
            .args(args.split_whitespace())
            .current_dir(crate::checkout::root())
            .stdout(stdout)
            .output()
            .context("can't start kubectl")?;
        ensure!(
            output.status.success(),
            "kubectl {args}: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}
