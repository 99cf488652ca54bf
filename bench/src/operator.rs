use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use kube::{Client, Config};
use serde::Deserialize;
use tempfile::NamedTempFile;
use tokio::process::{Child, Command};
use windlass_testkit::eventually;

use crate::requests;

/// The operator's process, with every controller. It is killed when dropped.
pub(crate) struct Operator {
    pub(crate) process: Child,
    endpoints: Client,
}

impl Operator {
    /// Returns once its caches are filled.
    pub(crate) async fn start(binary: &Path, kubeconfig: &Path, flags: &[&str]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Serving {
            address: String,
        }

        let log = NamedTempFile::new()?;
        let process = Command::new(binary)
            .args(["run", "--metrics-addr=127.0.0.1:0", "--log-format=json"])
            .args(flags)
            .env_clear()
            .env("KUBECONFIG", kubeconfig)
            .stderr(log.reopen()?)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("can't start {}", binary.display()))?;
        let Serving { address } = eventually("the operator's caches", || async {
            let log = fs::read_to_string(&log)?;
            ensure!(log.contains("caches are filled"), "its log says: {log}");
            Ok(serde_json::from_str(
                log.lines().next().unwrap_or_default(),
            )?)
        })
        .await?;
        let endpoints = Config::new(format!("http://{address}").parse()?).try_into()?;
        Ok(Self { process, endpoints })
    }

    /// The sum of one of its metrics, over the series with this label.
    pub(crate) async fn metric(&self, name: &str, label: &str) -> Result<u64> {
        let metrics = requests::scrape(&self.endpoints).await?;
        Ok(requests::sum(&metrics, name, label))
    }
}
