use std::path::PathBuf;

use anyhow::{Context, anyhow};
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use windlass_runtime::{Connection, describe};

/// Which cluster to talk to.
#[derive(clap::Args)]
pub(crate) struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then the pod's service account]
    #[arg(long, env = "WINDLASS_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context [default: the current one]
    #[arg(long, env = "WINDLASS_CONTEXT", value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArgs {
    pub(crate) async fn connect(&self) -> anyhow::Result<Connection> {
        Ok(Connection::new(self.config().await?)?)
    }

    async fn config(&self) -> anyhow::Result<Config> {
        let kubeconfig = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path)?,
            None => match Kubeconfig::read() {
                Ok(kubeconfig) => kubeconfig,
                Err(error) if self.context.is_some() => return Err(error.into()),
                Err(error) => {
                    return Config::incluster().map_err(|_| {
                        anyhow!(
                            "not in a pod, and no usable kubeconfig: {}",
                            describe(&error)
                        )
                    });
                }
            },
        };
        let mut options = KubeConfigOptions::default();
        options.context.clone_from(&self.context);
        Config::from_custom_kubeconfig(kubeconfig, &options)
            .await
            .context("can't use the kubeconfig")
    }
}
