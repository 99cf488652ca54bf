use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::Result;
use kube::Client;
use serde_json::json;
use windlass_runtime::Connection;
use windlass_testkit::{Cluster, ClusterBuilder};

use crate::{
    Requests, Sample,
    operator::Operator,
    requests::{self, GROUP},
};

/// A cluster on which the contenders take turns, under one account.
pub struct Lab {
    pub(crate) cluster: Cluster,
    /// The contenders' client, on the same kind of sockets as the operator's. What prepares and observes uses the administrator's, and isn't counted.
    pub(crate) client: Client,
    pub(crate) kubeconfig: PathBuf,
    pub(crate) binary: PathBuf,
}

impl Lab {
    /// Starts the cluster, with the CRDs. `binary` is the operator.
    pub async fn start(builder: ClusterBuilder, binary: &Path) -> Result<Self> {
        const USER: &str = "system:serviceaccount:default:contender";
        let rights = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "contenders"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": GROUP}],
        });
        let cluster = builder
            .manifests(windlass_api::bundle().to_yaml())
            .manifests(rights.to_string())
            .start()
            .await?;
        requests::start_counting(&cluster).await?;
        Ok(Self {
            client: Connection::new(cluster.config_for(USER, &[GROUP]))?.client(),
            kubeconfig: cluster.kubeconfig_for(USER, &[GROUP])?,
            binary: binary.into(),
            cluster,
        })
    }

    /// It runs only during its own turn, so that it takes no time from the others.
    pub(crate) async fn operator(&self, flags: &[&str]) -> Result<Operator> {
        Operator::start(&self.binary, &self.kubeconfig, flags).await
    }

    /// Times the work, and counts its requests.
    pub(crate) async fn measure(&self, work: impl Future<Output = Result<()>>) -> Result<Sample> {
        let (before, start) = (self.requests().await?, Instant::now());
        work.await?;
        let time = start.elapsed();
        Ok(Sample::counted(time, self.requests().await? - before))
    }

    pub(crate) async fn requests(&self) -> Result<Requests> {
        Requests::so_far(&self.cluster.client()).await
    }
}
