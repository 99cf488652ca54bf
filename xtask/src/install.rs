//! Asks the operator for its manifests.

use std::{path::PathBuf, process::Command};

use anyhow::{Context, ensure};

pub(crate) struct Operator(PathBuf);

impl Operator {
    pub(crate) fn build() -> anyhow::Result<Self> {
        crate::cargo::build_operator().map(Self)
    }

    pub(crate) fn manifests(&self, flags: &[&str]) -> anyhow::Result<String> {
        let output = Command::new(&self.0)
            .env_clear()
            .args(["manifests", "--image", crate::image::TAG])
            .args(flags)
            .output()
            .context("can't start windlass")?;
        ensure!(output.status.success(), "`windlass manifests` failed");
        Ok(String::from_utf8(output.stdout)?)
    }
}
