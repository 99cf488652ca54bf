use std::path::PathBuf;

use windlass_runtime::Connection;

/// Which cluster to talk to.
#[derive(clap::Args)]
pub(crate) struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config, or without either the pod's service account]
    #[arg(long, env = "WINDLASS_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context [default: the current one]
    #[arg(long, env = "WINDLASS_CONTEXT", value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArgs {
    pub(crate) async fn connect(&self) -> anyhow::Result<Connection> {
        let config =
            windlass_cli::kubeconfig::load(self.kubeconfig.as_deref(), self.context.as_deref());
        Ok(Connection::new(config.await?)?)
    }
}

/// Which cluster, and which namespace of it.
#[derive(clap::Args)]
pub(crate) struct NamespacedArgs {
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl NamespacedArgs {
    /// The namespace, if the flag names one.
    pub(crate) fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|own| !own.is_empty())
    }

    pub(crate) async fn connect(&self) -> anyhow::Result<(Connection, String)> {
        let connection = self.cluster.connect().await?;
        let namespace = self.namespace().map_or_else(
            || connection.client().default_namespace().into(),
            String::from,
        );
        Ok((connection, namespace))
    }
}
