use std::{fs::File, io, path::Path, process::Command};

use super::versions::{ETCD, KUBERNETES};
use crate::{Result, error::Context as _};

pub(super) const TOOLS: [&str; 3] = ["micromamba", "mamba", "conda"];

pub(super) fn install(tool: &Path, prefix: &Path, lock: &File) -> Result<()> {
    let run = || {
        let status = Command::new(tool)
            .args([
                "create",
                "--yes",
                "--override-channels",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(prefix)
            .arg(format!("kubernetes-server={KUBERNETES}"))
            .arg(format!("kubernetes-client={KUBERNETES}"))
            .arg(format!("etcd={ETCD}"))
            // The tool shares the lock, so nobody clears the prefix under it if we are killed.
            .stdin(lock.try_clone()?)
            .stdout(io::stderr())
            .status()?;
        if status.success() {
            Ok(())
        } else {
            Err(io::Error::other(format!("it ended with {status}")))
        }
    };
    run().while_trying_to(format!(
        "install with {} (to use binaries of your own, set WINDLASS_K8S_BIN)",
        tool.display()
    ))
}
