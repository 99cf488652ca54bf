use std::{
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, ensure};
use windlass_testkit::Cluster;

pub(super) fn heading(text: &str) {
    println!("\n== {text}");
}

/// Runs kubectl on the demo's cluster, from the root of the checkout.
pub(super) struct Shell<'a> {
    cluster: &'a Cluster,
    kubectl: &'a Path,
}

impl<'a> Shell<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> anyhow::Result<Self> {
        let kubectl = cluster
            .kubectl_path()
            .context("the demo needs kubectl, in WINDLASS_K8S_BIN or on PATH")?;
        Ok(Self { cluster, kubectl })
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
        let output = Command::new(self.kubectl)
            .args(args.split_whitespace())
            .env("KUBECONFIG", self.cluster.kubeconfig_path())
            .env("KUBECACHEDIR", self.cluster.dir().join("kubectl-cache"))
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
