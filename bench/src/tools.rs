use std::{
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use tokio::process::Command;

use crate::Lab;

/// The peers.
pub struct Tools {
    helm: PathBuf,
}

impl Tools {
    /// Uses the Helm on PATH, or else installs one from conda-forge into `prefix`.
    pub async fn find(prefix: &Path) -> Result<Self> {
        for helm in ["helm".into(), prefix.join("bin/helm")] {
            let tools = Self { helm };
            if tools.helm_version().await.is_ok() {
                return Ok(tools);
            }
        }
        let installed = Command::new("micromamba")
            .args(["create", "--yes", "--quiet", "--override-channels"])
            .args(["--channel", "conda-forge", "kubernetes-helm", "--prefix"])
            .arg(prefix)
            .stdout(io::stderr())
            .status()
            .await
            .context("put helm on PATH, or micromamba to install it with")?;
        ensure!(installed.success(), "micromamba couldn't install Helm");
        Ok(Self {
            helm: prefix.join("bin/helm"),
        })
    }

    /// Such as `v4.2.0`.
    pub async fn helm_version(&self) -> Result<String> {
        output(Command::new(&self.helm).args(["version", "--template={{.Version}}"])).await
    }

    pub(crate) async fn helm(&self, lab: &Lab, args: &[&str]) -> Result<()> {
        run(lab, &self.helm, args).await
    }
}

pub(crate) async fn kubectl(lab: &Lab, args: &[&str]) -> Result<()> {
    let kubectl = lab
        .cluster
        .kubectl_path()
        .context("kubectl isn't on PATH")?;
    run(lab, kubectl, args).await
}

pub(crate) async fn windlass(lab: &Lab, args: &[&str]) -> Result<()> {
    run(lab, &lab.binary, args).await
}

/// With a home in the cluster's folder, where its caches last from one round to the next.
async fn run(lab: &Lab, program: impl AsRef<OsStr>, args: &[&str]) -> Result<()> {
    let mut command = Command::new(program);
    command
        .args(args)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("HOME", lab.cluster.dir())
        .env("KUBECONFIG", &lab.kubeconfig);
    output(&mut command).await.map(drop)
}

async fn output(command: &mut Command) -> Result<String> {
    let output = command.kill_on_drop(true).output().await?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{:?}: {complaint}",
        command.as_std()
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// For a cluster that the testkit didn't start.
pub(crate) async fn install_crds(kubeconfig: &Path) -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, windlass_api::bundle().to_yaml())?;
    kubectl_in(kubeconfig, &["apply", "-f", &file.path().to_string_lossy()]).await?;
    kubectl_in(
        kubeconfig,
        &["wait", "--for=condition=Established", "crd", "--all"],
    )
    .await
}

/// The kubectl on PATH, in such a cluster.
pub(crate) async fn kubectl_in(kubeconfig: &Path, args: &[&str]) -> Result<()> {
    output(
        Command::new("kubectl")
            .env("KUBECONFIG", kubeconfig)
            .args(args),
    )
    .await
    .map(drop)
}

/// The way to such a cluster, which no proxy could reach.
pub(crate) async fn config(kubeconfig: &Path) -> Result<Config> {
    let file = Kubeconfig::read_from(kubeconfig)?;
    let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    Ok(config)
}
